"""Generations whose provider answers at once from within the process, so that only the poller is measured."""

import os
import time
from functools import cache
from typing import Any

from jobseal import App, Context, Pending

POLL_EVERY = 30

app = App("bench")


@cache
def _calls() -> int:
    return os.open(os.environ["BENCH_CALLS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def _note(number: int) -> None:
    """In a file, so that the record adds nothing to the poller's memory."""
    os.write(_calls(), f"{number} {os.getpid()} {time.time()}\n".encode())


@app.generation(name="endless", poll_every=POLL_EVERY)
class Endless:
    async def submit(self, ctx: Context, number: int) -> int:
        _note(number)
        return number

    async def poll(self, ctx: Context, ref: int) -> Pending:
        _note(ref)
        return Pending()

    async def accept(self, ctx: Context, ref: int, output: Any) -> None:
        raise AssertionError("It is never ready")
