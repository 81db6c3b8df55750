"""The jobs of a chaos run, for jobseal and for plain Celery."""

import asyncio
import json
import os
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from celery import Celery
from pydantic import BaseModel

from jobseal import Answers, App, Context, Pending, Ready, Request, Requests, Retry, ToolError
from tests.harness import effects

app = App("chaos")


def work(key: str, seconds: float) -> str:
    effects.record("effect", key)
    time.sleep(seconds)
    effects.record("done", key)
    return key


read = app.tool(effect="read", name="read")(work)
write = app.tool(effect="write", name="write")(work)
cached = app.tool(effect="write", name="cached", cache="1h")(work)


@app.tool(effect="read")
def short(key: str, seconds: float, fatal: bool = False) -> str:
    if fatal:
        os._exit(1)
    return work(key, seconds)


@app.tool(effect="write")
async def write_async(ctx: Context, key: str, seconds: float) -> str:
    effects.record("effect", key)
    ctx.progress(0.5)
    await asyncio.sleep(seconds)
    effects.record("done", key)
    return key


def place_order(ctx: Context, content: str, keys: list[str]) -> None:
    """The order comes first. A kill between the two would otherwise leave an effect that `find` cannot see."""
    with suppress(FileExistsError):
        (effects.folder() / "orders" / ctx.submit_token).symlink_to(content)
    for key in keys:
        effects.record("effect", key)


class Blind:
    """A provider at which a lost submit cannot be looked up."""

    async def submit(self, ctx: Context, key: str, seconds: float) -> dict:
        place_order(ctx, key, [key])
        ref = {"key": key, "ready": time.monotonic() + 1}
        await asyncio.sleep(seconds)
        return ref

    async def poll(self, ctx: Context, ref: dict) -> Pending | Ready:
        return Ready(ref["key"]) if time.monotonic() >= ref["ready"] else Pending()

    def accept(self, ctx: Context, ref: dict, output: str) -> str:
        effects.record("done", output)
        return output


class Findable(Blind):
    async def find(self, ctx: Context) -> dict | None:
        order = effects.folder() / "orders" / ctx.submit_token
        return {"key": str(order.readlink()), "ready": 0} if order.is_symlink() else None


blind = app.generation(poll_every=0.5)(Blind)
findable = app.generation(poll_every=0.5)(Findable)


class Row(BaseModel):
    key: str


def work_on_all(items: list[Row]) -> list[str]:
    return [work(item.key, 0.005) for item in items]


read_packed = app.packed(effect="read", name="read_packed", wait=1)(work_on_all)
write_packed = app.packed(effect="write", name="write_packed", wait=1)(work_on_all)


class BlindPack:
    def request(self, ctx: Context, item: Row) -> Request:
        return Request(json.dumps([ctx.job_id, item.key]).encode(), tokens=1)

    async def submit(self, ctx: Context, requests: Requests, uploaded: None) -> str:
        rows = [json.loads(body) for body in requests]
        place_order(ctx, json.dumps(rows), [key for _, key in rows])
        await asyncio.sleep(0.2)
        return ctx.submit_token

    async def poll(self, ctx: Context, ref: str) -> Ready:
        return Ready()

    async def accept(self, ctx: Context, ref: str, output: None, answers: Answers) -> None:
        for id, key in json.loads(str((effects.folder() / "orders" / ref).readlink())):
            effects.record("done", key)
            await answers.put(id, key)


class FindablePack(BlindPack):
    async def find(self, ctx: Context) -> str | None:
        return ctx.submit_token if (effects.folder() / "orders" / ctx.submit_token).is_symlink() else None


PACKED = {"input": Row, "output": str, "size": 8, "enqueued_tokens": 30, "wait": 1, "poll_every": 0.5}
blind_packed = app.packed_generation(name="blind_packed", **PACKED)(BlindPack)
findable_packed = app.packed_generation(name="findable_packed", **PACKED)(FindablePack)


def act(ctx: Context, key: str, what: str = "refund", seconds: float = 0.02) -> str:
    effects.record(what, key, token=ctx.submit_token)
    time.sleep(seconds)
    return key


def took_effect(folder: Path, token: str) -> bool:
    return token.encode() in (folder / "effects.jsonl").read_bytes()


def find_act(ctx: Context, key: str, *_: object) -> str:
    if not took_effect(effects.folder(), ctx.submit_token):
        raise Retry
    return key


@app.workflow(effect="write")
def order(ctx: Context, key: str, seconds: float, findable: bool) -> str:
    def step(**options):
        return ctx.step(act, effect="write", find=find_act if findable else None, **options)

    step(key="reserve")(key, "reserve", seconds)
    step(key="charge", undo=step())(key, "charge", seconds)
    ctx.child(read).submit(f"{key}-child", seconds).result()
    if not ctx.wait_for("delivered", bool):
        raise ToolError("The parcel came back.")
    ctx.sleep_until(timedelta(seconds=seconds))
    return step(key="mail")(key, "mail", seconds)


def plain_celery(url, late_acks):
    celery = Celery("chaos", broker=url, backend=url, set_as_current=False)
    if late_acks:
        celery.conf.update(task_acks_late=True, task_reject_on_worker_lost=True, worker_prefetch_multiplier=1)
    celery.task(name="work", shared=False)(work)
    return celery


celery = plain_celery(os.environ.get("JOBSEAL_REDIS_URL"), os.environ.get("LATE_ACKS") == "1")
