"""An app that runs on release 0.1 and on today's code. As a program, it submits jobs until it is stopped."""

import itertools
import sys
import time

from jobseal import App, Context, Pending, Ready
from tests.harness import effects

app = App("upgraded")
app.limit("pair", concurrency=2)


def act(key: str, gate: str = "") -> str:
    effects.record("acted", key, python=sys.executable)
    if gate:
        effects.wait_at(gate)
    return key


charge = app.tool(effect="write", name="charge")(act)
limited = app.tool(effect="write", name="limited", limit="pair")(act)
look = app.tool(effect="read", name="look")(act)
later = app.tool(effect="write", name="later", queue="later")(act)
pay = app.tool(effect="write", name="pay", approval="always")(act)


@app.tool(effect="write", idempotent=True)
def parent(ctx: Context, key: str) -> str:
    ctx.child(charge).submit(f"{key}-first").result()
    ctx.child(later).submit(f"{key}-second").result()
    return act(key)


@app.tool(effect="write")
def tick(ctx: Context) -> None:
    effects.record("ticked", round(ctx.scheduled_for.timestamp()))


app.schedule("each-second", tick, every=1, missed="all")


@app.generation(poll_every=0.2)
class Render:
    def submit(self, ctx: Context, key: str, gate: str = "") -> dict:
        return {"key": act(key), "gate": gate}

    def poll(self, ctx: Context, ref: dict) -> Pending | Ready:
        return Pending() if ref["gate"] and not effects.is_open(ref["gate"]) else Ready(ref["key"])

    def accept(self, ctx: Context, ref: dict, output: str) -> str:
        return output


def submit(number):
    """The same number always has the same idempotency key."""
    key, tool = f"job-{number}", (charge, look, limited, Render, look)[number % 5]
    job = tool.options(idempotency_key=key, delay=0.2 * (number % 3 == 0)).submit(key)
    effects.record("accepted", key, id=job.id)


if __name__ == "__main__":
    for number in itertools.count():
        submit(number)
        time.sleep(0.1)
