"""Every adapter, each aimed at the simulator that PROVIDER_URLS names."""

import json
import os

from pydantic import BaseModel

from jobseal import App, Artifact, Context, Unavailable
from jobseal.providers import AnthropicBatches, ComfyUI, Fal, Http, OpenAIBatch, Replicate
from tests.harness import effects

WEBHOOK_SECRET = "whsec_dGhlLXdlYmhvb2stc2VjcmV0LWZvci10ZXN0cw=="
WORKFLOW = {"6": {"class_type": "CLIPTextEncode", "inputs": {"text": ""}}, "7": {"inputs": {"image": "none"}}}


class Picture(BaseModel):
    prompt: str
    steps: int = 4
    start_from: Artifact | None = None


def three_requests(input):
    return {f"row-{number}": {"input": input.prompt} for number in range(3)}


def build(urls, poll_every=0.05, account=None, **settings):
    """An app with one generation for each dialect in `urls`, named after it."""
    app = App("tests", **settings)
    terms = {"input": Picture, "poll_every": poll_every, "backoff": 0.05}
    tools = {}
    for name, url in urls.items():
        own = {"name": name, "base_url": url, "credential": f"{name.upper()}_KEY"} | (account or {})
        if name == "replicate":
            adapter = Replicate(app, webhook_secret="WEBHOOK_SECRET", **own)
            tools[name] = adapter.generation(name, model="acme/paint", unique_inputs=True, **terms)
        elif name == "fal":
            adapter = Fal(app, user_id="user-1", **own)
            tools[name] = adapter.generation(name, model="acme/paint/fast", unique_inputs=True, **terms)
        elif name == "openai":
            adapter = OpenAIBatch(app, webhook_secret="WEBHOOK_SECRET", **own)
            tools[name] = adapter.generation(name, model="gpt", requests=three_requests, **terms)
        elif name == "anthropic":
            tools[name] = AnthropicBatches(app, **own).generation(
                name, model="claude", requests=three_requests, **terms
            )
        elif name == "comfyui":
            fields = {"prompt": "6.text", "start_from": "7.image"}
            tools[name] = ComfyUI(app, **own | {"credential": None}).generation(
                name, workflow=WORKFLOW, fields=fields, **terms
            )
        else:
            tools[name] = Http(app, **own).generation(
                name,
                submit="POST /jobs",
                status="GET /jobs/{id}",
                cancel="DELETE /jobs/{id}",
                find="GET /jobs?token={token}",
                token_field="token",
                done=["done"],
                failed=["failed", "cancelled"],
                working=["working"],
                files_at="file",
                **terms,
            )
    return app, tools


app, _tools = build(
    json.loads(os.environ.get("PROVIDER_URLS", "{}")),
    float(os.environ.get("POLL_EVERY", 0.05)),
    json.loads(os.environ.get("ACCOUNT", "{}")),
)
globals().update(_tools)

llm = app.provider("llm", max_in_flight=3)
app.provider("metered", rate="20/s")


@llm.repair
async def renew(ctx: Context):
    effects.record("renewed", "llm")
    (effects.folder() / "llm-state").write_text("")


@app.tool(effect="write", provider="llm")
def ask(ctx: Context, key: str, gate: str | None = None) -> str:
    state = effects.folder() / "llm-state"
    trouble = state.read_text() if state.exists() else ""
    effects.record(trouble or "asked", key)
    if trouble:
        raise Unavailable("The model said no.", state=trouble, retry_after=1.5 if trouble == "rate_limited" else None)
    if gate:
        effects.wait_at(gate, ctx.sleep)
    return key


@app.tool(effect="read", provider="metered")
def metered(key: str) -> None:
    effects.record("metered", key)


@app.tool(effect="read")
def local() -> str:
    return "unaffected"


@app.around_job
def bookkeeping(ctx: Context):
    yield
    if ctx.role == "submit" and effects.is_open("break-bookkeeping"):
        raise OSError("the spend database is down")
