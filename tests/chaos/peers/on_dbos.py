"""Run as a program, this is the worker."""

import sys
import threading
from contextlib import contextmanager

from dbos import DBOS, SetWorkflowID

from tests.chaos.peers import payments
from tests.chaos.peers.trial import Trial
from tests.harness.postgres_server import PostgresServer

PACKAGE = "dbos"
VARIANTS = ("defaults", "max_recovery_attempts=0", "idempotency key")


def serve(url, variant):
    DBOS(config={"name": "shop", "system_database_url": url})

    @DBOS.step()
    def charge() -> str:
        key = f"{DBOS.workflow_id}-{DBOS.step_id}"
        return payments.charge(idempotency_key=key if variant == "idempotency key" else "")

    @DBOS.workflow(**({"max_recovery_attempts": 0} if variant == "max_recovery_attempts=0" else {}))
    def order() -> str:
        return charge()

    DBOS.launch()  # which recovers what the last worker left
    if not DBOS.get_workflow_status("order"):
        with SetWorkflowID("order"):
            DBOS.start_workflow(order)
    threading.Event().wait()


@contextmanager
def trial(folder, variant):
    def outcome():
        ((status,),) = postgres.query("SELECT status FROM dbos.workflow_status")
        return status not in ("PENDING", "ENQUEUED") and status

    with PostgresServer(fsync="on") as postgres:
        yield Trial([sys.executable, "-m", __name__, postgres.url, variant], {}, outcome)


if __name__ == "__main__":
    serve(*sys.argv[1:])
