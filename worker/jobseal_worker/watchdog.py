"""Enforces the slots' deadlines and memory limits: abort signal, grace, then SIGKILL. It never waits for Redis."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ByteSize

from jobseal.executor.attempt import KILLED, aborted
from jobseal.executor.outcomes import failure
from jobseal.model.responses import AbortReason, Effects
from jobseal.storage.ledger.attempts import Held, Outcome
from jobseal_worker import pool, processes
from jobseal_worker.grace import kill_after
from jobseal_worker.slot import ABORT_SIGNAL, BLOCKED, Worker
from jobseal_worker.slot_state import SUFFIX, AbortRequest, SlotState, Status, parse_token

log = logging.getLogger("jobseal")

TICK = 0.1
SWEEPS = 50  # how many rounds a dead slot's outcome waits for its process tree to die


@dataclass
class _Stopping:
    seq: int
    reason: AbortReason
    since: float


@dataclass
class _Watched:
    state: SlotState
    status: Status = field(default_factory=Status)
    stopping: _Stopping | None = None
    verdict: Outcome | None = None  # why the watchdog killed it
    sweeps: int = 0
    cancelled: set[int] = field(default_factory=set)  # claims whose cancel has yet to be passed on
    # Of the last slice that was broken off: the claims that had not begun, and the outcomes of those that had ended
    unstarted: range = range(0)
    finished: dict[Held, Outcome] = field(default_factory=dict)


@dataclass(frozen=True)
class DeadSlot:
    """A dead slot whose descendants are gone too."""

    last_seq: float  # the slot started no claim with a higher number
    verdict: Outcome
    saved_outcomes: dict[Held, Outcome]
    culprit: str  # the job whose code was running, if it shared the process

    def outcome(self, job: str, token: str) -> Outcome:
        if parse_token(token)[1] > self.last_seq:
            return Outcome("unstarted")
        if (job, token) in self.saved_outcomes:
            return self.saved_outcomes[job, token]
        if self.culprit and job != self.culprit:  # report a shutdown, so that the crash does not count against this job
            return failure("shutdown", "crashed", "The attempt shared its process with a job that brought it down.")
        return self.verdict


class Watchdog:
    """`notify` is called when there are leases to hand back."""

    def __init__(self, worker: Worker, notify: Callable[[], None]) -> None:
        self.dead_slots: dict[str, DeadSlot] = {}
        self._worker = worker
        self._runs_tools = worker.options.kind == "tool"
        self._grace = worker.app.deployment.settings.grace
        self._notify = notify
        self._slots: dict[str, _Watched] = {}
        self._drain_until: float | None = None
        self._lock = threading.Lock()

    @property
    def draining(self) -> bool:
        return self._drain_until is not None

    @property
    def past_shutdown_deadline(self) -> bool:
        """The drain and the grace are over, and Redis has had a few seconds more to take the outcomes."""
        return self._drain_until is not None and time.monotonic() > self._drain_until + self._grace + 5

    def drain(self, seconds: float) -> None:
        """Begin draining. This is safe in a signal handler, because the slots are told only in the next round."""
        self._drain_until = min(time.monotonic() + seconds, self._drain_until or math.inf)

    def check(self) -> dict[str, Status]:
        """Check every slot once, and return the latest status of each live slot."""
        with self._lock:
            self._discover()
            for slot in list(self._slots.values()):
                if slot.state.is_dead():
                    self._reap(slot)
                else:
                    self._enforce_limits(slot)
            return {id: slot.status for id, slot in self._slots.items()}

    def cancel(self, token: str) -> None:
        id, seq = parse_token(token)
        with self._lock:
            if not (self._runs_tools and (slot := self._slots.get(id))):
                return
            slot.cancelled.add(seq)
            with slot.state.locked_status() as status:
                if status:
                    self._pass_on_cancels(slot, status)

    def left_behind(self, job: str, token: str) -> Outcome | None:
        """The outcome for a job whose slice has been broken off, unless it is the one that is running."""
        id, seq = parse_token(token)
        with self._lock:
            if not (slot := self._slots.get(id)):
                return None
            return Outcome("unstarted") if seq in slot.unstarted else slot.finished.get((job, token))

    def kill_stale(self, id: str, seq: int) -> None:
        """Kill an attempt without a grace period: its lease is gone, so another attempt may be running."""
        with self._lock:
            if self._runs_tools and (slot := self._slots.get(id)):
                with slot.state.locked_status() as status:
                    if status and status.running and status.seq == seq and not status.loop_ran_at:
                        self._kill(slot, failure("crashed", "crashed", "The attempt had lost its lease."))

    def _discover(self) -> None:
        known = {slot.state.path.name for slot in self._slots.values()}
        for name in os.listdir(self._worker.folder):  # noqa: PTH208 (ten times a second, so kept cheap)
            if name.endswith(SUFFIX) and name not in known:
                state = SlotState(self._worker.folder / name)
                self._slots[state.id] = _Watched(state)

    def _enforce_limits(self, slot: _Watched) -> None:
        now = time.monotonic()
        if self.draining:
            slot.state.drain()
        excess = self._over_memory(slot)
        with slot.state.locked_status() as status:
            if status is None:
                return
            measured_seq, slot.status = slot.status.seq, status
            if slot.verdict:
                return
            self._pass_on_cancels(slot, status)
            if now >= status.break_off_at and slot.unstarted.stop <= status.slice_end:
                self._break_off(slot, status)
            if now > status.closing_by:
                self._kill(slot, failure("crashed", "crashed", "Its resources took too long to close."))
            elif not status.running:
                # The slot is idle, or holds a result and is waiting for Redis. It is killed only at the end of a
                # shutdown.
                holding = status.oldest_seq <= status.seq and status.seq > 0
                if holding and self.past_shutdown_deadline:
                    self._kill(slot, self._stopped(status, "shutdown"))
            elif excess and measured_seq == status.seq:
                self._kill(slot, excess)
            else:
                self._escalate(slot, status, now)

    def _pass_on_cancels(self, slot: _Watched, status: Status) -> None:
        cancelled, slot.cancelled = slot.cancelled, set()
        if status.loop_ran_at:  # an async executor handles cancels itself, unless its loop is blocked
            if cancelled and time.monotonic() > status.loop_ran_at + BLOCKED:
                self._abort(slot, status.seq, "timeout")
            return
        for seq in cancelled:
            if seq > status.seq:
                slot.state.withdraw(seq)
            elif seq == status.seq:
                self._abort(slot, seq, "cancelled")

    def _break_off(self, slot: _Watched, status: Status) -> None:
        """A job runs long, so the slice's other jobs must not wait for it."""
        slot.state.withdraw(status.slice_end)
        slot.finished = slot.state.kept(status)
        slot.unstarted = range(status.seq + 1, status.slice_end + 1)
        self._notify()

    def _escalate(self, slot: _Watched, status: Status, now: float) -> None:
        if now >= status.deadline:
            self._abort(slot, status.seq, "timeout")
        elif self._drain_until is not None and now >= self._drain_until:
            self._abort(slot, status.seq, "shutdown")
        elif status.loop_ran_at and now < status.loop_ran_at + BLOCKED:
            slot.stopping = None  # a loop that had stalled is running again
        if (stopping := slot.stopping) and stopping.seq == status.seq:
            waited = now - stopping.since
            if waited >= kill_after(self._grace):
                self._kill(slot, self._stopped(status, stopping.reason))
            elif waited >= self._grace / 2:
                self._signal(slot, AbortRequest(stopping.seq, stopping.reason, insist=True))

    def _abort(self, slot: _Watched, seq: int, reason: AbortReason) -> None:
        if slot.stopping is None or slot.stopping.seq < seq:
            slot.stopping = _Stopping(seq, reason, time.monotonic())
            self._signal(slot, AbortRequest(seq, reason, insist=False))

    def _signal(self, slot: _Watched, request: AbortRequest) -> None:
        slot.state.request_abort(request)
        with suppress(ProcessLookupError):
            os.kill(slot.state.pid, ABORT_SIGNAL)

    def _over_memory(self, slot: _Watched) -> Outcome | None:
        limit = slot.status.memory if slot.status.running else 0
        if limit and processes.tree_memory(slot.state.pid) > limit:
            message = f"The attempt went over its memory limit of {ByteSize(limit).human_readable(True, ' ')}."
            return failure("crashed", "out_of_memory", message)
        return None

    def _stopped(self, status: Status, reason: AbortReason) -> Outcome:
        if status.loop_ran_at and reason != "shutdown":
            what = (
                "A job blocked the shared event loop" if self._runs_tools else "A role blocked the poller's event loop"
            )
            return failure("crashed", "crashed", f"{what} for {time.monotonic() - status.loop_ran_at:.0f} s.")
        effects: Effects = "none" if status.read_only else "possible"
        return aborted(reason, effects, status.timeout, KILLED, status.backoff)

    def _kill(self, slot: _Watched, verdict: Outcome) -> None:
        log.warning("Killing slot %d. %s", slot.state.pid, verdict.message)
        slot.verdict = verdict
        processes.kill_tree(slot.state.pid)

    def _reap(self, slot: _Watched) -> None:
        state = slot.state
        slot.sweeps += 1
        if not processes.sweep(state.pid, state.id):
            if slot.sweeps < SWEEPS:
                return
            log.error("Slot %d left processes that cannot be killed", state.pid)
        with state.locked_status() as last:
            status = last or slot.status
        code = pool.exit_code(state.pid)
        verdict = slot.verdict or failure("crashed", "crashed", f"The job's process {processes.describe_exit(code)}.")
        # Memory is the whole process's, so no one job is to blame for it.
        culprit = state.current_job if verdict.code == "crashed" else ""
        # For a poller it does not matter whether a phase call had begun, because the submit marker decides.
        last_seq = status.seq if self._runs_tools else math.inf
        self.dead_slots[state.id] = DeadSlot(last_seq, verdict, state.kept(status) | state.remove(), culprit)
        del self._slots[state.id]
        self._notify()
