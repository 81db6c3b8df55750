"""The plain FastAPI route that calls Celery's `delay()`, in both of the ways that people write it."""

from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks import noop_celery

api = FastAPI()
noop = noop_celery.app.tasks["noop"]


class Input(BaseModel):
    payload: str


class Call(BaseModel):
    tool: str
    input: Input


@api.post("/def", status_code=202)
def in_a_thread(call: Call) -> dict[str, str]:
    return {"id": noop.delay(call.input.payload).id}


@api.post("/async", status_code=202)
async def on_the_loop(call: Call) -> dict[str, str]:
    return {"id": noop.delay(call.input.payload).id}
