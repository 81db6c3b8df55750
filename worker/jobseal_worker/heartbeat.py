"""A worker's heartbeat, which also reconciles the worker's leases in the ledger with what its slots are doing."""

import logging
import os
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import compress

from jobseal.executor.outcomes import failure
from jobseal.services import rotation
from jobseal.storage.ledger import attempts, fleet
from jobseal.storage.ledger.attempts import Finished, Outcome
from jobseal.storage.ledger.fleet import Lease, Offer
from jobseal_worker.intake import Intake
from jobseal_worker.lanes import Lanes
from jobseal_worker.slot import Worker
from jobseal_worker.slot_state import Status, parse_token
from jobseal_worker.watchdog import Watchdog

log = logging.getLogger("jobseal")


class Heartbeat:
    """`slots` gives the size that the pool may have now."""

    def __init__(
        self, worker: Worker, lanes: Lanes, watchdog: Watchdog, slots: Callable[[], int], intake: Intake
    ) -> None:
        deployment = worker.app.deployment
        self.interval = min(1.0, deployment.settings.lease / 7)
        self._worker = worker
        self._ledger = deployment.ledger
        self._lease = deployment.settings.lease
        self._lanes = lanes
        self._watchdog = watchdog
        self._slots = slots
        self._intake = intake
        self._followed = lanes.names
        self._gone: list[str] = []
        self._secrets = deployment.sealer.identities
        self._answered = time.monotonic()  # when the last heartbeat that got through was begun
        self._spared: set[tuple[str, int]] = set()
        self.refusal: str | None = None
        """Why the ledger gives this worker no work."""
        self._about = {
            "name": worker.node,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "release": version("jobseal"),
            "started_at": datetime.now(UTC).isoformat(),
        }

    def beat(self) -> bool:
        """Returns whether another beat should follow at once."""
        began = time.monotonic()
        before, dead_slots = self._watchdog.check(), list(self._watchdog.dead_slots)
        # A worker that is refused must leave the wake-ups to others.
        if (lanes := frozenset() if self.refusal else self._lanes.names) != self._followed:
            self._intake.follow(lanes)
            self._followed = lanes
        about = self._about | {"tools": self._lanes.tools}
        beat = self._ledger.run(
            fleet.heartbeat(self._worker.id, self._offer(), about, self._lease, self._gone, self._secrets)
        )
        self._note_trust(beat.trusted)
        # Read again after the reply: a slot may have finished a job and claimed the next meanwhile.
        after = self._watchdog.check()
        abandoned = []
        for lease in beat.leases:
            if outcome := self._abandoned(lease, after):
                abandoned.append(Finished(lease.job, lease.token, outcome))
            elif lease.cancel_requested:
                self._watchdog.cancel(lease.token)
        self._hand_back(abandoned)
        held = {parse_token(lease.token) for lease in beat.leases}
        self._stop_stale({(slot, status.seq) for slot, status in before.items() if status.running} - held)
        self._answered = began
        self._gone = dead_slots
        for slot in dead_slots:
            del self._watchdog.dead_slots[slot]
        adopted = self._lanes.adopt(beat.lanes)
        for lane in adopted:
            log.info("Also serving %s, whose jobs today's code can run", lane)
        return bool(adopted)

    def leave(self) -> None:
        self.beat()
        self._ledger.run(fleet.leave(self._worker.id))

    def _stop_stale(self, attempts: set[tuple[str, int]]) -> None:
        """Kill attempts that have no lease.

        An attempt is spared if the ledger merely lost its lease in a rewind, because then nobody else has the job.
        """
        self._spared &= attempts
        for slot, seq in attempts - self._spared:
            status = self._watchdog.check().get(slot)
            if not (status and status.running and status.seq == seq and not status.loop_ran_at):
                continue  # it has ended, or runs in an async executor, which checks its own leases
            if (rewind := self._ledger.last_rewind()) and rewind.age <= time.monotonic() - self._answered:
                self._spared.add((slot, seq))
            else:
                self._watchdog.kill_stale(slot, seq)

    def _note_trust(self, trusted: bool) -> None:
        if not trusted and not self.refusal:
            log.error("%s This worker takes no more jobs.", rotation.UNKNOWN)
        self.refusal = None if trusted else rotation.UNKNOWN

    def _hand_back(self, abandoned: list[Finished]) -> None:
        settled = self._ledger.run(attempts.finish_many(abandoned, self._worker.id))
        for each in compress(abandoned, settled):
            if each.outcome.message:
                log.warning("Job %s: %s", each.id, each.outcome.message, extra={"job_id": each.id})

    def _offer(self) -> Offer:
        if self._watchdog.draining:
            return Offer(self._worker.options.kind, 0, [])
        return replace(self._lanes.offer(self._slots()), room=self._worker.options.shared)

    def _abandoned(self, lease: Lease, slots: dict[str, Status]) -> Outcome | None:
        """The outcome for a lease that no slot will finish, or None.

        Recording it has no effect if the lease has been finished in the meantime.
        """
        slot, seq = parse_token(lease.token)
        if dead := self._watchdog.dead_slots.get(slot):
            return dead.outcome(lease.job, lease.token)
        if slot in slots and seq >= slots[slot].oldest_seq:
            return self._watchdog.left_behind(lease.job, lease.token)
        if slot in slots and seq > slots[slot].seq and self._worker.options.kind == "tool":
            return Outcome("unstarted")
        return failure("crashed", "crashed", "The attempt ended, but its outcome is not in Redis.")
