"""A job, a generation and a workflow, each of which ends within a second."""

from datetime import timedelta
from typing import Any

from benchmarks.work import stamp
from jobseal import App, Context, Ready

app = App("bench")


@app.tool(effect="read")
def noop(payload: str) -> str:
    return stamp(payload)


@app.generation(name="brief", poll_every=0.1)
class Brief:
    async def submit(self, ctx: Context, payload: str) -> str:
        return payload

    async def poll(self, ctx: Context, ref: str) -> Ready:
        return Ready(ref)

    async def accept(self, ctx: Context, ref: str, output: Any) -> str:
        return stamp(output)


def reserve(payload: str) -> str:
    return payload


def release(reserved: str) -> None: ...


@app.workflow(effect="write")
def fulfil(ctx: Context, payload: str) -> str:
    reserved = ctx.step(reserve, effect="write", undo=release)(payload)
    ctx.log("Reserved")
    ctx.child(noop, key="label").submit(reserved).result()
    ctx.sleep_until(timedelta(milliseconds=100))
    return ctx.step(stamp, effect="write")(reserved)
