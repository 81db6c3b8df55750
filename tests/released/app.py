"""The app whose jobs are stored in `format-*/`. Its tools' contracts must never change, nor the code of `quote`."""

import json
import os
from datetime import timedelta

import sqlalchemy as sa
from pydantic import BaseModel

from jobseal import Answers, App, Artifact, Context, Debounce, Pending, Ready, Request, Requests, ToolError
from jobseal.contrib.sqlalchemy import Outbox
from tests.harness import effects

TEN_YEARS = timedelta(days=3650)

shop = "RELEASED_SHOP" in os.environ and sa.create_engine(f"sqlite:///{os.environ['RELEASED_SHOP']}")
outbox = Outbox(shop, metadata=sa.MetaData()) if shop else None
app = App("released", outbox=outbox)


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


# Since format 2


def take(ctx: Context, order: str, gate: str = "") -> str:
    effects.record("took", order)
    if gate:
        effects.wait_at(gate)
    return f"receipt for {order}"


def find_taken(ctx: Context, order: str, gate: str = "") -> str:
    return f"found receipt for {order}"


def give_back(receipt: str) -> None:
    effects.record("gave back", receipt)


@app.workflow(effect="write", tags=["order"])
def fulfil(ctx: Context, order: str, then: str) -> str:
    step = ctx.step(take, effect="write", undo=give_back, find=find_taken if then == "find" else None)
    receipt = step(order, "never" if then in ("find", "doubt") else "")
    doubled = ctx.child(double).submit(2).result()
    if then == "sleep":
        ctx.sleep_until(TEN_YEARS)
    if then == "wait":
        doubled += ctx.wait_for("more", int)
    if then == "fail" and not effects.is_open("mended"):
        raise ToolError("The parcel came back.")
    return f"{receipt}: {doubled}"


class Word(BaseModel):
    text: str


@app.packed(effect="read", size=2, wait=60)
def lengths(items: list[Word]) -> list[int]:
    effects.record("measuring", len(items))
    effects.wait_at("measured")
    return [len(item.text) for item in items]


@app.packed_generation(input=Word, output=str, size=2, wait=60, poll_every=0.1, timeout=300)
class Translate:
    def request(self, ctx: Context, item: Word) -> Request:
        return Request(json.dumps([ctx.job_id, item.text]).encode(), tokens=1)

    def submit(self, ctx: Context, requests: Requests, uploaded: None) -> list:
        effects.record("charged", "a pack")
        return [json.loads(body) for body in requests]

    def poll(self, ctx: Context, ref: list) -> Pending | Ready:
        effects.record("polled", "a pack")
        return Ready() if effects.is_open("rendered") else Pending()

    async def accept(self, ctx: Context, ref: list, output: None, answers: Answers) -> None:
        for id, text in ref:
            await answers.put(id, text[::-1])


@app.tool(effect="write", cache=TEN_YEARS)
def quote(item: str) -> str:
    effects.record("quoted", item)
    return f"{item}: 3"


@app.tool(effect="read", tags=["customer"])
def recite(ctx: Context, customer: str) -> Artifact:
    ctx.stream("Dear ")
    ctx.stream({"customer": customer})
    ctx.charge(0.5)
    return ctx.save(customer.encode(), name="letter.txt")


app.limit("account", concurrency=1, per="account", ordered=True)


@app.tool(effect="write", limit="account", queue="later")
def book(account: str, entry: int) -> None:
    effects.record("booked", entry)


@app.tool(effect="read", unique="user", queue="later")
def export(user: str) -> str:
    return user


@app.tool(effect="read", debounce=Debounce(5, per="user"), queue="later")
def reindex(user: str, revision: int) -> int:
    return revision
