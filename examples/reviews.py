"""One paid call for each row of a spreadsheet, at no more than 500 a minute, and then a summary.

jobseal dev examples/reviews.py
jobseal batch submit translate reviews.xlsx --name reviews --budget 100 --output translated.xlsx
jobseal submit summarise --after batch:reviews --wait

ACME_URL and ACME_KEY say where the provider is. reviews_run.py does all this against the simulator.
"""

import os
from collections import Counter

from pydantic import BaseModel

from jobseal import App, Context
from jobseal.providers import Http

app = App("reviews")
app.limit("acme-plan", rate="500/m")
acme = Http(app, name="acme", base_url=os.environ["ACME_URL"], credential="ACME_KEY")


class Review(BaseModel):
    """Translate a customer's review."""

    review_id: str
    language: str
    text: str


def price(text: str) -> float:
    return len(text) * 0.00002


translate = acme.generation(
    "translate",
    input=Review,
    submit="POST /jobs",
    status="GET /jobs/{id}",
    cancel="DELETE /jobs/{id}",
    find="GET /jobs?token={token}",  # after a crash, a call is looked up and never made again
    token_field="token",
    done=["done"],
    failed=["failed", "cancelled"],
    working=["working"],
    limit="acme-plan",
    cost=price,
)


@app.tool(effect="read")
def summarise(ctx: Context) -> dict[str, int]:
    """Count the translated reviews by language."""
    return Counter(job.input["language"] for job in ctx.upstream() if job.input and job.state == "succeeded")
