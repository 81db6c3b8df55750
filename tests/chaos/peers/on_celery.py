"""Run as a program, this is the worker."""

import sys
from contextlib import ExitStack, contextmanager

from celery import Celery

from tests.chaos.peers import payments
from tests.chaos.peers.trial import Trial
from tests.harness.redis_server import RedisServer

PACKAGE = "celery"
VARIANTS = ("defaults", "acks_late", "acks_late, idempotency key")


def shop(url, variant):
    celery = Celery("shop", broker=url, backend=url, set_as_current=False)
    # Otherwise a dead worker's task is redelivered only after an hour.
    celery.conf.broker_transport_options = {"visibility_timeout": 1}

    @celery.task(name="order", bind=True, shared=False, acks_late="acks_late" in variant)
    def order(task):
        return payments.charge(idempotency_key=task.request.id if "idempotency key" in variant else "")

    return celery


@contextmanager
def trial(folder, variant):
    def outcome():
        return order.ready() and f"{order.state}: {order.result}"

    with ExitStack() as stack:
        stack.callback((redis := RedisServer(folder / "redis")).kill)
        order = shop(redis.url, variant).send_task("order")
        stack.callback(order.backend.remove_pending_result, order)
        yield Trial([sys.executable, "-m", __name__, redis.url, variant], {}, outcome)


if __name__ == "__main__":
    shop(*sys.argv[1:]).worker_main(["worker", "--concurrency=1"])
