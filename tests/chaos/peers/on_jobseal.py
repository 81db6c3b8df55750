from contextlib import contextmanager

from jobseal import App, Context
from jobseal.model.kinds import SETTLED
from tests.chaos.peers import payments
from tests.chaos.peers.trial import Trial
from tests.harness.cluster import JOBSEAL, Cluster

PACKAGE = "jobseal"
VARIANTS = ("defaults", "find", "idempotency key")

app = App("shop")


def charge(ctx: Context, variant: str) -> str:
    return payments.charge(ctx.submit_token, ctx.submit_token if variant == "idempotency key" else "")


def find_charge(ctx: Context, variant: str) -> str | None:
    return payments.look_up(ctx.submit_token)


@app.workflow(effect="write")
def order(ctx: Context, variant: str) -> str:
    options = {"find": {"find": find_charge}, "idempotency key": {"idempotent": True}}.get(variant, {})
    return ctx.step(charge, effect="write", **options)(variant)


@contextmanager
def trial(folder, variant):
    def outcome():
        info = job.info()
        return info.state in SETTLED and f"{info.state}: {info.result or info.error.code}"

    with Cluster(folder, __name__) as cluster:
        cluster.start("scheduler")
        job = cluster.tools.order.submit(variant)
        yield Trial([*JOBSEAL, "worker", "--concurrency", "1"], cluster.environment(), outcome)
