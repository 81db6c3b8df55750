"""Shared tools, well and badly behaved."""

import asyncio
import ctypes
import os
import time
from contextlib import suppress

from jobseal import App, Context
from tests.harness import effects

app = App("tests", grace=2)
app.limit("few", concurrency=3)


async def wait(ctx: Context, key: str, gate: str) -> int:
    effects.record("start", key, attempt=ctx.attempt)
    try:
        while not effects.is_open(gate):
            await asyncio.sleep(0.1)
    except asyncio.CancelledError:
        effects.record("noticed", key)
        raise
    ctx.log("through")
    effects.record("end", key)
    return os.getpid()


waiter = app.tool(effect="read", name="waiter", shared=True)(wait)
writer = app.tool(effect="write", name="writer", shared=True)(wait)
hasty = app.tool(effect="read", name="hasty", shared=True, timeout=0.5)(wait)
limited = app.tool(effect="read", name="limited", shared=True, limit="few")(wait)


async def misbehave(key: str, how: str) -> None:
    effects.record("start", key)

    async def segfault():
        ctypes.string_at(0)

    match how:
        case "deaf":
            while True:
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(600)
        case "sleep":
            time.sleep(600)
        case "C call":
            sum(range(10**15))
        case "segfault":
            await asyncio.gather(segfault())
        case "raise":
            raise ValueError("no")
        case "exit":
            raise SystemExit(3)


bad = app.tool(effect="read", name="bad", shared=True)(misbehave)
bad_and_hasty = app.tool(effect="read", name="bad_and_hasty", shared=True, timeout=0.5)(misbehave)


@app.tool(effect="read")
def plain() -> int:
    return os.getpid()


@app.tool(effect="read", shared=True)
async def parent(ctx: Context) -> int:
    return await (await ctx.child(plain).asubmit()).aresult()
