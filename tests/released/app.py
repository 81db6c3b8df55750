"""The app whose jobs are stored in `format-*/`. Its tools' contracts must never change."""

import os

from jobseal import App, Artifact, Context, Pending, Ready, ToolError
from tests.harness import effects

app = App("released")


@app.tool(effect="read", cost=0.25)
def double(n: int, note: str = "ünï") -> int:
    if n < 0:
        raise ToolError("It is negative.", code="negative")
    return 2 * n


@app.tool(effect="read", queue="later")
def later(n: int) -> int:
    return n + 1


@app.tool(effect="read")
def shout(ctx: Context, file: Artifact) -> Artifact:
    ctx.log("shouting")
    return ctx.save(file.read().upper(), name="loud.txt")


@app.tool(effect="write", approval="always", queue="later")
def pay(amount: float) -> float:
    effects.record("paid", amount)
    return amount


@app.tool(effect="write")
def crash() -> None:
    os._exit(7)


@app.tool(effect="read", retries=1)
def resume(ctx: Context) -> int:
    if ctx.restored:
        return ctx.restored["done"]
    ctx.checkpoint({"done": 41})
    effects.record("checkpointed", ctx.job_id)
    ctx.sleep(600)
    return 0


@app.tool(effect="read")
def parent(ctx: Context) -> int:
    return ctx.child(later).submit(6).result()


@app.generation(poll_every=0.1)
class Render:
    def submit(self, ctx: Context, prompt: str) -> dict:
        effects.record("charged", prompt)
        return {"id": prompt}

    def poll(self, ctx: Context, ref: dict) -> Pending | Ready:
        return Ready(ref["id"]) if effects.is_open("rendered") else Pending()

    def accept(self, ctx: Context, ref: dict, output: str) -> str:
        return output.upper()
