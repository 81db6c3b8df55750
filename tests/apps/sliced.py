"""A tool that is short until it is told otherwise."""

import ctypes
import os
import threading
import time

from jobseal import App, Context
from jobseal_worker import runner, slices
from tests.harness import effects

app = App("tests")

if "TEST_FOLDER" in os.environ:  # in a worker: slices must form at once, and however busy the machine is
    slices.PLANNED, slices.SHORT, slices.PROOF = 600, 60, 1
    slices.LONGEST, runner.STINT = float(os.environ["TEST_LONGEST"]), 600
    slices.LATEST = float(os.environ.get("TEST_LATEST", 600))
    if "SENTRY_DSN" in os.environ:
        import sentry_sdk

        sentry_sdk.init(auto_enabling_integrations=False)


@app.tool(effect="read", retries=0)
def brief(ctx: Context, key: str, act: str = "", size: int = 0) -> str:
    effects.record("start", key, attempt=ctx.attempt)
    ctx.progress(1, f"{key} is done")
    if act == "wait":
        effects.wait_at(key, ctx.sleep)
    elif act == "hog":
        ctypes.PyDLL(None).sleep(600)  # it keeps the GIL
    elif act == "crash" and ctx.attempt == 1:
        os._exit(7)
    elif act == "fail":
        raise ValueError("It was told to fail")
    elif act == "leak":
        threading.Thread(target=time.sleep, args=[600]).start()
    return key + "x" * size
