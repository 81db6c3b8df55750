"""Tools for the tests of a deployment."""

import os

from jobseal import App, Artifact, Context
from tests.harness import effects

app = App("tests")
app.provider("acme")


def nothing() -> None:
    pass


paid = app.tool(effect="read", name="paid", provider="acme", cost=1)(nothing)
on_paused = app.tool(effect="read", name="on_paused", queue="paused")(nothing)
on_unserved = app.tool(effect="read", name="on_unserved", queue="unserved")(nothing)


def shout(ctx: Context, key: str, file: Artifact) -> Artifact:
    """Waits at a gate of its key's, or of its machine's, and signs its work."""
    machine, text = os.environ["MACHINE"], file.read().decode()
    effects.record("start", key, machine=machine)
    while not (effects.is_open(key) or effects.is_open(machine)):
        ctx.sleep(0.01)
    return ctx.save(f"{text.upper()} on {machine}".encode(), name="loud.txt")


shout_once = app.tool(effect="write", name="shout_once")(shout)
shout = app.tool(effect="read")(shout)
