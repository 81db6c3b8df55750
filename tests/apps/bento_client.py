"""The declarative adapter, described for a BentoML task."""

import os

from pydantic import BaseModel

from jobseal import App
from jobseal.providers import Http

app = App("tests")


class Words(BaseModel):
    text: str


render = Http(app, name="bento", base_url=os.environ["BENTO_URL"]).generation(
    "render",
    input=Words,
    submit="POST /render/submit",
    status="GET /render/status?task_id={id}",
    result="GET /render/get?task_id={id}",
    id_at="task_id",
    done=["completed"],
    failed=["failed", "canceled"],
    working=["in_progress"],
    poll_every=0.2,
)
