"""The mark outside Redis that shows when the ledger has gone back in time.

The ledger counts the starts of unrepeatable work. Before such work begins, its number is left outside Redis as the
name of an empty file, `.ledgers/LEDGER-ADDRESS-NUMBER`. A ledger whose count is below a mark has forgotten work that
may have run.
"""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol, TypeVar

from jobseal.base import canonical
from jobseal.base.errors import JobsealError
from jobseal.base.pooling import PerProcess

T = TypeVar("T")
log = logging.getLogger("jobseal")

FOLDER = ".ledgers"
PATIENCE = 2.0  # seconds that a store may hold up a job
THREAD = "jobseal-marks"
_IDLE_SECONDS = 1.0  # after which the thread that writes marks ends
_NAME = re.compile(r"([0-9a-f]+)-([0-9a-f]+)-(\d+)")


class MarkStore(Protocol):
    """The part of a blob store that marks need."""

    def names(self, folder: str) -> list[str]: ...

    def touch(self, key: str, *, sync: bool, instead_of: Sequence[str]) -> None: ...

    def is_on_a_disk(self) -> bool: ...


class Highest(NamedTuple):
    own: int  # the highest of this ledger's marks
    former: int  # the highest mark of any other ledger that was at this address


class Marks:
    def __init__(self, store: Callable[[], MarkStore], address: str) -> None:
        self._store = store
        self._address = canonical.digest(address)[:12]
        self._outdated: list[str] = []  # names that a higher mark makes needless
        self._writers = PerProcess(lambda: _Writer(self._write))
        self._lock = threading.Lock()
        self._on_a_disk: bool | None = None  # known once a mark has been written
        self.latest = 0  # the number of the last start that this process has made

    def read(self, ledger_id: str) -> Highest:
        """Raises `storage_unavailable`."""
        try:
            names = in_background(lambda: self._store().names(FOLDER)).result(PATIENCE)
        except Exception as error:
            message = f"The ledger's marks cannot be read from the artifact store: {_reason(error)}."
            raise JobsealError("storage_unavailable", message) from error
        marks = [mark for mark in map(_NAME.fullmatch, names) if mark]
        own = [mark for mark in marks if mark[1] == ledger_id]
        former = [mark for mark in marks if mark[1] != ledger_id and mark[2] == self._address]
        self._outdated = [mark[0] for mark in own]
        return Highest(*(max((int(mark[3]) for mark in each), default=0) for each in (own, former)))

    def leave(self, ledger_id: str, number: int, *, sync: bool) -> Future[None] | None:
        """Start writing the mark. Returns a future to wait for, or None if there is nothing to wait for.

        Starts that come while one mark is being written share the next mark. A local disk answers sooner than another
        thread would, so it is written to at once.
        """
        with self._lock:
            self.latest = max(self.latest, number)
            name = f"{ledger_id}-{self._address}-{self.latest}"
            if sync or not self._on_a_disk:
                return self._writers.get().ask(name, sync)
            self._write(name, sync)
            return None

    def _write(self, name: str, sync: bool) -> None:
        lower = [f"{FOLDER}/{old}" for old in self._outdated if _number(old) < _number(name)]
        try:
            store = self._store()
            store.touch(f"{FOLDER}/{name}", sync=sync, instead_of=lower)
            self._outdated = [name]
            if self._on_a_disk is None:
                self._on_a_disk = store.is_on_a_disk()
        except Exception as error:
            log.warning("The ledger's mark was not written to the artifact store: %s.", _reason(error))


class _Writer:
    """Writes marks in a daemon thread, so that a store that hangs holds up neither a job nor the process's exit.

    The thread stays for a while after each mark, because starting one costs more than writing a mark.
    """

    def __init__(self, write: Callable[[str, bool], None]) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._next: tuple[str, bool, Future[None]] | None = None
        self._asked: SimpleQueue[None] = SimpleQueue()  # has one item while there is a next mark
        self._has_thread = False
        self._writing_since = math.inf

    def ask(self, name: str, sync: bool) -> Future[None] | None:
        with self._lock:
            if not self._has_thread:
                in_background(self._serve)
                self._has_thread = True
            written = self._next[2] if self._next else _running_future()
            if not self._next:
                self._asked.put(None)
            self._next = name, sync, written
            return written if time.monotonic() < self._writing_since + PATIENCE else None

    def _serve(self) -> None:
        while wanted := self._take():
            name, sync, written = wanted
            self._write(name, sync)
            self._writing_since = math.inf
            written.set_result(None)

    def _take(self) -> tuple[str, bool, Future[None]] | None:
        while True:
            try:
                self._asked.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if not self._next:
                        self._has_thread = False
                        return None
            else:
                with self._lock:
                    wanted, self._next, self._writing_since = self._next, None, time.monotonic()
                    return wanted


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run `work` in a daemon thread of its own, so that a store that hangs cannot keep the process from exiting."""
    future: Future[T] = _running_future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name=THREAD, daemon=True).start()
    return future


def _running_future() -> Future[Any]:
    """A future that is already running, so that a waiter who gives up cannot cancel it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def _number(name: str) -> int:
    return int(name.rpartition("-")[2])


def _reason(error: Exception) -> str:
    return str(error).rstrip(".") or "no answer in time"
