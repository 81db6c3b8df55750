"""A stand-in for a paid provider. It knows nothing of jobseal: submit a render, poll it, fetch the file.

python -m jobseal_demo.render_service PORT
"""

import io
import math
import secrets
import sys
import threading
from dataclasses import dataclass, field

import uvicorn
from fastapi import FastAPI, HTTPException, Response
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from pydantic import Base64Bytes, BaseModel

CELL, MARGIN, HEADER = 400, 40, 110
SECONDS = 2.5  # it paces itself, as a real service would, so that there is progress to watch

service = FastAPI()


class Order(BaseModel):
    title: str
    images: list[Base64Bytes]
    label: str = ""


@dataclass
class Render:
    label: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    progress: float = 0
    error: str | None = None
    png: bytes | None = None
    stop: threading.Event = field(default_factory=threading.Event)

    def view(self) -> dict[str, object]:
        status = "done" if self.png else "failed" if self.error else "working"
        file = f"/renders/{self.id}/file" if self.png else None
        return {"id": self.id, "status": status, "progress": self.progress, "error": self.error, "file": file}


renders: dict[str, Render] = {}


@service.post("/renders", status_code=201)
def submit(order: Order) -> dict[str, object]:
    render = Render(order.label)
    renders[render.id] = render
    threading.Thread(target=_work, args=(render, order), daemon=True).start()
    return render.view()


@service.get("/renders")
def search(label: str) -> list[dict[str, object]]:
    return [render.view() for render in list(renders.values()) if render.label == label]


@service.get("/renders/{id}")
def status(id: str) -> dict[str, object]:
    return _render(id).view()


@service.get("/renders/{id}/file")
def file(id: str) -> Response:
    return Response(_render(id).png, media_type="image/png")


@service.delete("/renders/{id}", status_code=204)
def cancel(id: str) -> None:
    _render(id).stop.set()


def _render(id: str) -> Render:
    if id not in renders:
        raise HTTPException(404)
    return renders[id]


def _work(render: Render, order: Order) -> None:
    count = len(order.images)
    columns = count if count <= 4 else math.ceil(math.sqrt(count))
    size = (max(columns, 2) * CELL + 2 * MARGIN, math.ceil(count / columns) * CELL + HEADER + MARGIN)
    poster = ImageOps.colorize(Image.linear_gradient("L").resize(size), "#1d2433", "#3b4a68").convert("RGBA")
    ImageDraw.Draw(poster).text((size[0] / 2, 70), order.title, "#f4f1ea", ImageFont.load_default(44), "mm")
    left = (size[0] - columns * CELL) // 2
    try:
        for index, data in enumerate(order.images):
            if render.stop.wait(SECONDS / count):
                render.error = "The render was cancelled."
                return
            row, column = divmod(index, columns)
            poster.alpha_composite(_print(data, 3 if index % 2 else -3), (left + column * CELL, HEADER + row * CELL))
            render.progress = (index + 1) / count
    except OSError:
        render.error = "One of the files is not an image."
        return
    poster.convert("RGB").save(png := io.BytesIO(), "PNG")
    render.png = png.getvalue()


def _print(data: bytes, tilt: float) -> Image.Image:
    """The image as a bordered print that casts a shadow."""
    picture = ImageOps.contain(Image.open(io.BytesIO(data)).convert("RGBA"), (CELL - 90, CELL - 90))
    paper = Image.new("RGBA", (picture.width + 24, picture.height + 24), "#f4f1ea")
    paper.alpha_composite(picture, (12, 12))
    paper = paper.rotate(tilt, Image.Resampling.BICUBIC, expand=True)
    x, y = (CELL - paper.width) // 2, (CELL - paper.height) // 2
    cell = Image.new("RGBA", (CELL, CELL))
    cell.paste((0, 0, 0, 150), (x + 4, y + 6), paper)
    cell = cell.filter(ImageFilter.GaussianBlur(6))
    cell.alpha_composite(paper, (x, y))
    return cell


if __name__ == "__main__":
    uvicorn.run(service, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
