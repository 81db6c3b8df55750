"""Orders of `examples/fulfilment.py`, on real processes, which a test holds at the points of `apps/trapped.py`."""

import itertools
import sys
from contextlib import contextmanager

import httpx

from jobseal.model.kinds import SETTLED
from tests.harness.cluster import ROOT, answering
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.waiting import until
from tests.ledger import audit

DELIVERED = {"at": "2020-01-05T10:00:00Z"}
FULFILLED = {"charges": 1, "labels": 1, "mails": 1}
UNDONE = {"charges": 1, "labels": 1, "voids": 1, "refunds": 1}
PATIENCE = 60
_numbers = itertools.count(1)


@contextmanager
def payment_service(folder):
    port = free_port()
    process = Process([sys.executable, ROOT / "examples/payment_service.py", str(port)], folder / "payments.log")
    try:
        answering(process, f"http://127.0.0.1:{port}/orders/0")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as client:
            yield client
    finally:
        process.kill()


class Shop:
    def __init__(self, cluster, payments):
        self.cluster, self.payments = cluster, payments

    def worker(self, *options, slots, find=True, app="tests.apps.trapped"):
        env = {"JOBSEAL_APP": f"{app}:app", "PAYMENT_SERVICE": self.payments.base_url, "NO_FIND": "" if find else "1"}
        return self.cluster.worker(*options, slots=slots, **env)

    def order(self, *traps):
        """A trap is a point and what it is of, as in "inside charges"."""
        return Order(self, traps)

    def audit(self):
        audit.check_cluster(self.cluster)


class Order:
    def __init__(self, shop, traps):
        self.number, self.traps, self._shop = next(_numbers), traps, shop
        for trap in traps:
            (shop.cluster.folder / f"trap-{self._name(trap)}").touch()
        self.job = shop.cluster.tools.fulfil.submit(self.number)

    def deliver(self):
        self.job.signal("delivered", DELIVERED, idempotency_key="delivered")
        return self

    def waits(self):
        self._until(lambda: self.job.info().waiting == "signal", "its wait")
        return self

    def held(self, trap=None):
        """The process that has come to the trap."""
        name = self._name(trap or self.traps[0])
        return self._until(lambda: self._shop.cluster.effects("held", name), f"the trap {name}")[0].pid

    def let_go(self, *traps):
        for trap in traps or self.traps:
            self._shop.cluster.effects.open(self._name(trap))

    def settled(self):
        return self._until(lambda: (info := self.job.info()).state in SETTLED and info, "its end")

    def counts(self):
        return self._shop.payments.get(f"/orders/{self.number}").raise_for_status().json()

    def outcome(self):
        return self.settled().state, self.counts()

    def _until(self, condition, what):
        try:
            return until(condition, PATIENCE, what)
        except AssertionError as error:
            error.add_note(f"{self.traps} {self.job.info().waiting} {[each.type for each in self.job.events()]}")
            raise

    def _name(self, trap):
        return "-".join([str(self.number), *trap.split()])
