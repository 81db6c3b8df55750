"""A running job's children, and the jobs that it was submitted after."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, get_args

from jobseal import canonical, limits
from jobseal.batches.exporting import every_row
from jobseal.errors import JobsealError
from jobseal.jobs import admission, operations, steering
from jobseal.jobs.backend import Action
from jobseal.jobs.direct import Direct
from jobseal.jobs.handle import Job
from jobseal.jobs.records import FINAL, Effect, JobInfo, Message
from jobseal.ledger import jobs
from jobseal.ledger.scripts import Flow
from jobseal.ledger.views import integer
from jobseal.running import results
from jobseal.signals import Aborted
from jobseal.snapshots.order import Options, Order

if TYPE_CHECKING:
    from jobseal.deployment import Deployment
    from jobseal.ledger.attempts import Claim
    from jobseal.running.abort import Abort

_EFFECTS = get_args(Effect)
_UNKEYED = "\0"  # stands in for a key, so that the request is digested and a changed one noticed


class Suspended(BaseException):
    """The attempt ends here, to run again once its children have. It passes through `except Exception`."""


class Family(Direct):
    """The backend of children's handles. Waiting on one of those gives the slot up."""

    def __init__(self, deployment: Deployment, claim: Claim, abort: Abort) -> None:
        super().__init__(deployment)
        self.awaited: str | None = None  # what it was suspended for, as the ledger names it; empty for a message
        self._claim = claim
        self._abort = abort
        self._counts = Counter[str]()

    def options(self, given: Options) -> Options:
        """A child is its parent's submitter's, with the same tenant and never a wider mode."""
        record = self._claim.record
        if record["kind"] != "tool":
            raise TypeError("A generation's role cannot submit children. Have a tool submit it and them.")
        return replace(
            given.changed(idempotency_key=given.idempotency_key or _UNKEYED),
            tenant=record["tenant"],
            principal=record["principal"],
            priority=given.priority or integer(record.get("priority")),
        ).narrowed(record.get("mode") or "full")

    def submit(self, order: Order) -> Job[Any]:
        with self._abort.shielded():
            return Job(self, self._deployment.ledger.run(self._admit(order), while_=self._going))

    async def asubmit(self, order: Order) -> Job[Any]:
        return Job(self, await self._deployment.ledger.arun(self._admit(order), while_=self._going))

    def info(self, id: str, wait: float, tenant: str | None = None) -> Action[JobInfo]:
        def read() -> Flow[JobInfo]:
            job = yield from operations.read(id)
            if wait and job.state not in FINAL:
                self._suspend([id])
            return job

        return self._deployment.ledger.action(read(), while_=self._going)

    def wait(self, children: Iterable[Job[Any]] | None) -> None:
        self._must_be_repeatable()
        ledger = self._deployment.ledger
        if children is None:
            if integer(ledger.run(jobs.get(self._claim.id), while_=self._going).record.get("open_children")):
                self._suspend([f"c:{self._claim.id}"])
            return
        pending = []
        for child in children:
            job = ledger.run(operations.read(child.id), while_=self._going)
            if job.parent != self._claim.id:
                raise ValueError(f"Job {job.id} is not a child of this one. Submit it with `ctx.child(tool)`.")
            if job.state not in FINAL:
                pending.append(job.id)
            if len(pending) == limits.UPSTREAM:  # the rest are seen to when it runs again
                break
        if pending:
            self._suspend(pending)

    def find(self, key: str) -> Job[Any] | None:
        id = self._id_for(canonical.digest(key)[:32])
        return Job(self, id) if self._exists(id) else None

    def messages(self) -> list[Message]:
        if not (count := self._claim.count("heard")):
            return []
        return self._deployment.ledger.run(steering.heard(self._deployment, self._claim.id, count), while_=self._going)

    def upstream(self) -> Iterator[JobInfo]:
        for target in filter(None, self._claim.record.get("after", "").split(",")):
            if target.startswith("b:"):
                yield from (row.job for row in every_row(self._deployment, target[2:]) if row.job)
            else:
                job = self._deployment.ledger.run(operations.read(target), while_=self._going)
                yield results.inline(self._deployment, job)

    def adopt(self, order: Order) -> Order:
        """Give the order the id that it has in every attempt: from its key, or else its place among its tool's."""
        record = self._claim.record
        if _EFFECTS.index(order.effect) > _EFFECTS.index(record["effect"]):
            raise TypeError(f"`{order.name}` has the effect `{order.effect}`, so its parent must declare that too.")
        if order.key == canonical.digest(_UNKEYED)[:32]:
            self._counts[order.name] += 1
            order.key = f"{order.name} {self._counts[order.name]}"
        order.id, order.key, order.parent = self._id_for(order.key), None, record["id"]
        return order

    def _id_for(self, key: str | None) -> str:
        return canonical.digest(f"{self._claim.id} {key}")[:32]

    def _exists(self, id: str) -> bool:
        return bool(self._deployment.ledger.run(jobs.glance([id]), while_=self._going)[id])

    def _admit(self, order: Order) -> Flow[str]:
        try:
            return (yield from admission.admit(self._deployment, self.adopt(order), parent_token=self._claim.token))
        except JobsealError as error:
            if error.code == "parent_stopped":
                raise Aborted("cancelled") from None
            if error.code == "steered":
                self._suspend([])
            raise

    def _suspend(self, targets: list[str]) -> NoReturn:
        self._must_be_repeatable()
        self.awaited = ",".join(dict.fromkeys(targets))
        raise Suspended

    def _must_be_repeatable(self) -> None:
        if self._claim.record["repeatable"] != "1":
            raise TypeError("A tool that waits for children runs again from its start, so it must be `idempotent`.")

    def _going(self) -> bool:
        return self._abort.reason is None
