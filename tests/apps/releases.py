"""One app at two releases. RELEASE says which."""

import os

from jobseal import App
from tests.apps import provider
from tests.harness import effects

app = App("tests")


def ran(key, release, **arguments):
    effects.record("ran", key, release=release)
    return {"release": release, **arguments}


if os.environ.get("RELEASE") == "new":

    @app.tool(effect="write")
    def extended(key: str, quality: int = 80) -> dict:
        return ran(key, "new", quality=quality)

    @app.tool(effect="write")
    def retyped(key: str, size: float) -> dict:
        return ran(key, "new", size=size)

    @app.tool(effect="write", version="2")
    def bumped(key: str) -> dict:
        return ran(key, "new")

    app.generation(name="render", version="2")(provider.Complete)

else:
    render = app.generation(name="render", poll_every=0.05)(provider.Complete)

    @app.tool(effect="write")
    def extended(key: str) -> dict:
        return ran(key, "old")

    @app.tool(effect="write")
    def retyped(key: str, size: int) -> dict:
        return ran(key, "old", size=size)

    @app.tool(effect="write")
    def bumped(key: str) -> dict:
        return ran(key, "old")
