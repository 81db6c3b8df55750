"""Tools that hang, crash, spawn and hog."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

from jobseal import Aborted, App, Context
from tests.apps import provider
from tests.harness import effects

app = App("tests")
globals().update(provider.register(app))


def both(function, **options):
    """The function as `NAME` (repeatable) and as `NAME_write` (not)."""
    name = options.pop("name", function.__name__)
    globals()[f"{name}_write"] = app.tool(effect="write", name=f"{name}_write", **options)(function)
    return app.tool(effect="read", name=name, **options)(function)


@both
def quick(key: str, seconds: float = 0) -> int:
    effects.record("start", key)
    time.sleep(seconds)
    effects.record("end", key)
    return os.getpid()


@both
def gated(ctx: Context, key: str) -> int:
    effects.record("start", key, attempt=ctx.attempt, worker=os.getppid())
    try:
        effects.wait_at(f"{key}-{ctx.attempt}", ctx.sleep)
    except Aborted:
        effects.record("noticed", key)
        time.sleep(0.2)
        effects.record("cleaned up", key)
        raise
    effects.record("end", key, attempt=ctx.attempt)
    return ctx.attempt


@app.tool(effect="write")
def hog_the_gil(key: str, seconds: int) -> None:
    effects.record("start", key)
    ctypes.PyDLL(None).sleep(seconds)  # a PyDLL call does not release the GIL
    effects.record("end", key)


def stubborn(ctx: Context, key: str, how: str) -> None:
    effects.record("start", key)
    try:
        match how:
            case "sleep":
                time.sleep(600)
            case "busy loop":
                while True:
                    pass
            case "C call":
                sum(range(10**15))
            case "blocked read":
                os.read(os.pipe()[0], 1)
            case "swallows":
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                while True:
                    try:
                        effects.record("tick", key)
                        time.sleep(0.02)
                    except BaseException:
                        pass
    finally:
        effects.record("finally", key)


async def stubborn_async(key: str, how: str) -> None:
    effects.record("start", key)
    while True:
        try:
            await asyncio.sleep(600)
        except BaseException:
            effects.record("finally", key)
            if how == "await":
                raise


for _function in (stubborn, stubborn_async):
    globals()[f"{_function.__name__}_timed"] = app.tool(effect="read", name=f"{_function.__name__}_timed", timeout=1)(
        _function
    )
    globals()[_function.__name__] = app.tool(effect="write")(_function)


@app.tool(effect="write")
def oblivious(key: str) -> None:
    """It has no context to ask."""
    effects.record("start", key)
    try:
        time.sleep(600)
    finally:
        effects.record("noticed", key)


@both
def suicide(key: str) -> None:
    effects.record("start", key)
    ctypes.string_at(0)


def glutton(key: str, in_child: bool = False) -> None:
    effects.record("start", key)
    eat = "import time; kept = b'x' * 400_000_000; time.sleep(600)"
    subprocess.run([sys.executable, "-c", eat]) if in_child else exec(eat)


unbounded_glutton = app.tool(effect="read", name="unbounded_glutton")(glutton)
glutton = app.tool(effect="read", memory="300MB")(glutton)

_kept = []


@app.tool(effect="read")
def bloat() -> int:
    _kept.append(b"x" * 400_000_000)
    return os.getpid()


def _forked(key):
    effects.record("child", key, child=os.getpid())
    effects.record("child", key, child=subprocess.Popen(["sleep", "600"]).pid)
    time.sleep(600)


def parent(key: str, stay: bool = True) -> None:
    """Starts six descendants: in its group, in a session of their own, orphaned, and forked."""
    pids = [subprocess.Popen(["sleep", "600"]).pid, subprocess.Popen(["sleep", "600"], start_new_session=True).pid]
    for options in ({}, {"start_new_session": True}):
        orphan = subprocess.run(["sh", "-c", "sleep 600 >/dev/null & echo $!"], stdout=subprocess.PIPE, **options)
        pids.append(int(orphan.stdout))
    multiprocessing.get_context("fork").Process(target=_forked, args=(key,)).start()
    for pid in pids:
        effects.record("child", key, child=pid)
    while len(effects.Effects(effects.folder())("child", key)) < 6:
        time.sleep(0.01)
    effects.record("start", key)
    if stay:
        time.sleep(600)


parent_timed = app.tool(effect="write", name="parent_timed", timeout=2)(parent)
parent = app.tool(effect="write")(parent)


@app.tool(effect="read")
def in_parallel(method: str) -> list[int]:
    context = multiprocessing.get_context(method)
    with context.Pool(2) as pool, ProcessPoolExecutor(1, context) as executor:
        echoed = subprocess.run(["echo", "4"], capture_output=True, check=True).stdout
        return [*pool.map(abs, [-1, -2]), executor.submit(abs, -3).result(), int(echoed)]


@app.tool(effect="write")
def leaves_a_thread(key: str) -> int:
    def tick():
        while True:
            effects.record("tick", key)
            time.sleep(0.005)

    threading.Thread(target=tick).start()
    return os.getpid()


@app.tool(effect="read")
def counts(ctx: Context, key: str) -> int:
    """Counts until its gate opens, and checkpoints only when it is asked to stop."""
    count = ctx.restored or 0
    effects.record("start", key, count=count)
    try:
        while not effects.is_open(key):
            ctx.sleep(0.01)
            count += 1
    except Aborted as abort:
        ctx.checkpoint(count)
        effects.record("checkpoint", key, count=count, reason=abort.reason)
        raise
    return count


@app.tool(effect="read")
def padded(key: str, padding: str, result_size: int) -> str:
    effects.wait_at(key)
    return "r" * result_size
