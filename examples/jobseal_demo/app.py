"""A tool and a generation.

python -m jobseal_demo.render_service 8100 &
jobseal dev jobseal_demo.app:app
"""

import base64
import io
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

import httpx
from PIL import Image, ImageOps
from pydantic import Field

from jobseal import App, Artifact, Context, Failed, Pending, Ready, ToolError, Unavailable

app = App("studio")

MOST_IMAGES = 24


class NotAnImage(ToolError):
    """The file cannot be read as an image."""

    next = "Give a PNG, JPEG, GIF, WebP, BMP or TIFF file."


@app.tool(effect="read", timeout=60, errors=[NotAnImage])
def thumbnail(ctx: Context, image: Artifact, size: Annotated[int, Field(ge=16, le=2048)] = 320) -> Artifact:
    """Shrink an image so that it fits a square."""
    ctx.progress(0.1, "reading")
    try:
        with Image.open(image.path) as opened:
            opened.thumbnail((size, size))
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, Image.DecompressionBombError):
        raise NotAnImage(f"`{image.name}` is not an image, or is damaged or too large.") from None
    ctx.progress(0.7, "writing")
    picture.save(png := io.BytesIO(), "PNG")
    return ctx.save(png.getvalue(), name=f"{Path(image.name).stem}-thumb.png")


@app.resource
async def renderer() -> AsyncIterator[httpx.AsyncClient]:
    """One connection pool for each poller process."""
    url = os.environ.get("RENDER_URL", "http://127.0.0.1:8100")
    async with httpx.AsyncClient(base_url=url, timeout=20, trust_env=False) as client:
        yield client


@app.generation(name="poster", provider="local-renderer", timeout=300, poll_every=0.25)
class Poster:
    """Have the render service lay images out as a poster."""

    async def submit(
        self,
        ctx: Context,
        images: Annotated[list[Artifact], Field(min_length=1, max_length=MOST_IMAGES)],
        title: Annotated[str, Field(max_length=60)] = "Made with jobseal",
    ) -> str:
        encoded = [base64.b64encode(image.read()).decode() for image in images]
        client = await ctx.resource(renderer)
        try:
            response = await client.post(
                "/renders", json={"title": title, "images": encoded, "label": ctx.submit_token}
            )
        except httpx.ConnectError:
            raise Unavailable("The render service is not running.") from None  # so surely nothing was sent
        return str(response.raise_for_status().json()["id"])

    async def poll(self, ctx: Context, ref: str) -> Pending | Ready | Failed:
        client = await ctx.resource(renderer)
        render = (await client.get(f"/renders/{ref}")).raise_for_status().json()
        if render["status"] == "done":
            return Ready(render["file"])
        if render["status"] == "working":
            return Pending(render["progress"], "rendering")
        return Failed(render["error"])

    async def accept(self, ctx: Context, ref: str, output: str) -> Artifact:
        client = await ctx.resource(renderer)
        async with client.stream("GET", output) as response:
            return await ctx.asave(response.raise_for_status().aiter_bytes(), name="poster.png")

    async def cancel(self, ctx: Context, ref: str) -> None:
        client = await ctx.resource(renderer)
        (await client.delete(f"/renders/{ref}")).raise_for_status()

    async def find(self, ctx: Context) -> str | None:
        client = await ctx.resource(renderer)
        found = (await client.get("/renders", params={"label": ctx.submit_token})).raise_for_status().json()
        return str(found[0]["id"]) if found else None
