"""The state that a slot and its supervisor share, in a small memory-mapped file.

The locks are POSIX record locks. The kernel drops them when their process dies, and children do not inherit them. So
neither side can leave the other waiting, and a free `_ALIVE` lock proves that the slot is dead.
"""

import fcntl
import json
import math
import mmap
import os
import secrets
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from jobseal.model.responses import AbortReason
from jobseal.storage.ledger.attempts import Finished, Held, Outcome

_STATE, _ALIVE = 0, 1  # which byte each lock is on
_REASONS: tuple[AbortReason, ...] = ("cancelled", "timeout", "shutdown")

_STATUS = struct.Struct("=QQ?dddQ?ddQdQ")
_RUNNING = struct.calcsize("=QQ")
_ABORT_REQUEST = struct.Struct("=QB?")
_SEQ = struct.Struct("=Q")
_WITHDRAWN = _STATUS.size + _ABORT_REQUEST.size
_DRAINING = _WITHDRAWN + _SEQ.size
_CURRENT_JOB = slice(_DRAINING + 1, _DRAINING + 33)
_FINISHED = _CURRENT_JOB.stop  # from here on, a line for each finished job of the slice
_SIZE = 64 * 1024
NO_JOB = bytes(32)
SUFFIX = ".slot"


class Status(NamedTuple):
    """What a slot reports to its supervisor. A slot numbers its claims, and `seq` is that number in a lease's token."""

    oldest_seq: int = 0  # the slot has released every lease with a lower number
    seq: int = 0  # the latest claim that the slot started to run
    running: bool = False
    deadline: float = 0  # as time.monotonic() counts
    timeout: float = 0
    backoff: float = 0  # the pause before a retry, should the attempt be killed
    memory: int = 0
    read_only: bool = False  # the tool's effect is `read`
    closing_by: float = math.inf  # the slot is closing its resources, and must have exited by this time
    loop_ran_at: float = 0  # when the event loop last ran; set only while an async executor is running
    slice_end: int = 0  # the last claim of the slice, if this job is one of several
    break_off_at: float = math.inf  # the slice's other jobs wait no longer than this
    finished_bytes: int = 0  # the size of the outcomes of the slice's earlier jobs


class AbortRequest(NamedTuple):
    """The supervisor's request that a slot stop the attempt with this sequence number."""

    seq: int
    reason: AbortReason
    insist: bool


class SlotState:
    def __init__(self, path: Path, descriptor: int | None = None) -> None:
        self.path = path
        self.pid, self.id = parse_name(path)
        self._descriptor = os.open(path, os.O_RDWR) if descriptor is None else descriptor
        self._memory = mmap.mmap(self._descriptor, _SIZE)

    @classmethod
    def create(cls, folder: Path) -> "SlotState":
        """Create the calling process's file. The file gets its final name only after it has been locked."""
        path = folder / f"{os.getpid()}-{secrets.token_hex(8)}{SUFFIX}"
        descriptor = os.open(draft := path.with_suffix(".new"), os.O_RDWR | os.O_CREAT, 0o600)
        os.write(descriptor, _STATUS.pack(*Status()).ljust(_SIZE, b"\0"))
        state = cls(path, descriptor)
        fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _ALIVE)
        draft.rename(path)
        return state

    def token(self, seq: int) -> str:
        return f"{self.id}.{seq}"

    # The slot's side

    def publish(self, status: Status) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _STATE)
        _STATUS.pack_into(self._memory, 0, *status)
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _STATE)

    def begin(self, status: Status) -> bool:
        """Publish that a job starts, unless the supervisor has withdrawn it. Returns whether it may start."""
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _STATE)
        if allowed := status.seq > self._withdrawn:
            _STATUS.pack_into(self._memory, 0, *status)
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _STATE)
        return allowed

    def end(self) -> None:
        """Publish that the job's code has stopped. That needs no lock, since it is one byte and starts nothing."""
        self._memory[_RUNNING] = 0

    def keep(self, finished: Finished, after: int) -> int:
        """Put an outcome where the supervisor can read it, should a later job of the slice run long or crash.

        Returns how many bytes it took, or 0 if there is no room.
        """
        start = _FINISHED + after
        if (end := start + len(finished.json) + 1) > _SIZE:
            return 0
        self._memory[start:end] = finished.json + b"\n"
        return end - start

    def wipe_kept(self) -> None:
        """Results must not outlast their jobs here, where no erasure would reach them."""
        if self._memory[_FINISHED]:
            self._memory[_FINISHED:] = bytes(_SIZE - _FINISHED)

    def abort_request(self, seq: int) -> AbortRequest | None:
        """Takes no lock, because a signal handler calls it. The supervisor writes the request before it signals."""
        requested_seq, reason, insist = _ABORT_REQUEST.unpack_from(self._memory, _STATUS.size)
        return AbortRequest(requested_seq, _REASONS[reason], insist) if requested_seq == seq else None

    @property
    def draining(self) -> bool:
        return bool(self._memory[_DRAINING])

    def set_current_job(self, job: bytes) -> None:
        """Record which shared job's code is running now. If the process dies, that job is blamed."""
        self._memory[_CURRENT_JOB] = job

    def save_outcomes(self, outcomes: dict[Held, Outcome]) -> None:
        """Leave jobs' outcomes for the supervisor to record once this process and its children are gone."""
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps([[*held, vars(outcome)] for held, outcome in outcomes.items()]))
        draft.rename(self.path.with_suffix(".outcome"))

    # The supervisor's side

    @contextmanager
    def locked_status(self) -> Iterator[Status | None]:
        """Lock and yield the status, or yield None if the slot is writing it.

        The slot cannot move on while the lock is held, so a kill never hits the next job.
        """
        if not try_lock(self._descriptor, _STATE):
            yield None
            return
        try:
            yield Status(*_STATUS.unpack_from(self._memory))
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _STATE)

    def request_abort(self, request: AbortRequest) -> None:
        _ABORT_REQUEST.pack_into(
            self._memory, _STATUS.size, request.seq, _REASONS.index(request.reason), request.insist
        )

    def withdraw(self, seq: int) -> None:
        """The slot is to begin no more claims up to this number. Call this while the status is locked."""
        _SEQ.pack_into(self._memory, _WITHDRAWN, max(seq, self._withdrawn))

    @property
    def _withdrawn(self) -> int:
        return int(_SEQ.unpack_from(self._memory, _WITHDRAWN)[0])

    def kept(self, status: Status) -> dict[Held, Outcome]:
        """The outcomes of the slice's earlier jobs. They stay as they are until the slot has begun its next slice."""
        lines = self._memory[_FINISHED : _FINISHED + status.finished_bytes].splitlines()
        return {(each.id, each.token): each.outcome for each in map(Finished.read, lines)}

    def drain(self) -> None:
        self._memory[_DRAINING] = 1

    def is_dead(self) -> bool:
        return try_lock(self._descriptor, _ALIVE)

    @property
    def current_job(self) -> str:
        return self._memory[_CURRENT_JOB].strip(b"\0").decode(errors="replace")

    def remove(self) -> dict[Held, Outcome]:
        """Delete the slot's files, and return the outcomes that the slot saved before it exited."""
        saved_file = self.path.with_suffix(".outcome")
        saved_outcomes = json.loads(saved_file.read_text()) if saved_file.exists() else []
        self._memory.close()
        os.close(self._descriptor)
        saved_file.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        return {(job, token): Outcome(**fields) for job, token, fields in saved_outcomes}


def parse_name(path: Path) -> tuple[int, str]:
    pid, _, id = path.stem.partition("-")
    return int(pid), id


def parse_token(token: str) -> tuple[str, int]:
    slot, _, seq = token.rpartition(".")
    return slot, int(seq) if seq.isdecimal() else 0


def try_lock(descriptor: int, byte: int = 0) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True
