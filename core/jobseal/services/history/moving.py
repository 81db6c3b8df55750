"""Moves finished jobs to the database, and removes them from it when their retention ends.

Each method does one bounded piece, and returns whether there is more. Any number of schedulers may run them, and may
die at any point: a job leaves Redis only once a committed copy is known to equal it.
"""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import exc

from jobseal.base import limits
from jobseal.base.pieces import in_pieces
from jobseal.base.settings import Settings
from jobseal.services.history import retention
from jobseal.services.history.verifying import WENT_BACK
from jobseal.storage.database import chain, expiry, jobs, versions
from jobseal.storage.database.engine import Database, Session
from jobseal.storage.ledger import erasure, moved, moving
from jobseal.storage.ledger.client import Ledger

log = logging.getLogger("jobseal")

PER_CALL = 2000  # jobs. It is the same for every method, so that none falls behind the others.
PER_TRANSACTION = 250
_BYTES = 4 * limits.MB  # of the jobs in one transaction
_UNSTORABLE = (exc.DataError, ArithmeticError, LookupError, TypeError, ValueError)


class _Prepared(NamedTuple):
    """The jobs of one transaction, as they were when they were read."""

    digests: dict[str, str]
    rows: list[jobs.Rows]  # a job that cannot be stored has none
    rest: list[str]  # the ids that are still to be read


class Mover:
    def __init__(self, ledger: Ledger, database: Database, settings: Settings) -> None:
        self._ledger = ledger
        self._database = database
        self._settings = settings
        self._reported: set[str] = set()

    def copy(self) -> bool:
        ids, refused = self._ledger.run(moving.waiting(PER_CALL)), set[str]()
        for prepared in self._prepared(ids):
            if (left := self._store(prepared, last=not prepared.rest and len(ids) < PER_CALL)) is None:
                return True
            refused |= left
        return len(refused) < len(ids) == PER_CALL

    def note_import(self) -> None:
        """Tell Redis of rows that came from elsewhere. It learns of them as after a restore, but that is no fault."""
        with self._database.writing() as db:
            head = versions.read(db)
            standing, known = self._ledger.run(moving.begin_copy(head.version, drained=False))
            if standing == "behind":
                self._catch_up(db, known, head)

    def reset(self) -> bool:
        """Go on with an empty database, and give up the jobs that had moved. Returns whether there was any need."""
        with self._database.writing() as db:
            head = versions.read(db)
            if is_behind := head.version < self._ledger.run(moved.status()).version:
                self._accept_loss(db, head)
        return is_behind

    def sweep(self) -> bool:
        """Remove the markers of expired jobs, which a backup of Redis has brought back."""
        if not (piece := self._ledger.run(moving.sweep_markers())):
            return False
        end, ids = piece
        status = self._ledger.run(moved.status())
        with self._database.reading() as db:
            versions.require(db, status.version)
            expired = set(ids) - jobs.present(db, ids)
        return bool(self._ledger.run(moving.sweep_markers(expired, end)))

    def drop(self) -> bool:
        """Call `copy` first, which notices if the database has lost what it had."""
        after, scripts = self._settings.hot_retention, range(PER_CALL // moving.AT_ONCE)
        return all(self._ledger.run(moving.drop(after))[0] == moving.AT_ONCE for _ in scripts)

    def expire(self) -> bool:
        return all(self._expire_some() for _ in range(PER_CALL // PER_TRANSACTION))

    def _expire_some(self) -> bool:
        status, default = self._ledger.run(moved.status()), round(self._settings.stored_retention * 1000)
        with self._database.reading() as db:
            due = [] if status.unchecked else expiry.due(db, status.now, default, PER_TRANSACTION)
        if not due:
            return False
        needed = self._ledger.run(retention.still_needed(due, status.now, default))
        with self._database.writing() as db:
            rows = jobs.load(db, [job.id for job in due if job.id not in needed], details=False)
            unchanged = [job for job in due if job == rows.get(job.id)]
            # Redis goes first. If this is cut short, the rows are still there to be found again.
            gone = self._ledger.run(moving.forget(unchanged))
            if gone:
                jobs.delete(db, gone)
            expiry.postpone(db, {j.id: retention.next_look(j, status.now, default) for j in due if j.id not in gone})
        return bool(gone) or len(due) == PER_TRANSACTION

    def _prepared(self, ids: list[str]) -> Iterator[_Prepared]:
        """Without the database's lock. A thread prepares each transaction while the one before is being stored."""
        prepared = self._prepare(ids)
        with ThreadPoolExecutor(1, "jobseal-mover") as thread:
            while prepared.rest:
                coming = thread.submit(self._prepare, prepared.rest)
                yield prepared
                prepared = coming.result()
        yield prepared

    def _prepare(self, ids: list[str]) -> _Prepared:
        read, rows = self._ledger.run(moving.read(ids[:PER_TRANSACTION], _BYTES)), []
        for job in read.jobs:
            try:
                rows.append(jobs.rows_of(self._database.app, job))
            except _UNSTORABLE as error:
                self._report(job.id, error)
        return _Prepared(read.digests, rows, ids[read.looked_at :])

    def _store(self, prepared: _Prepared, *, last: bool) -> set[str] | None:
        """Returns the ids of the jobs that it refused, or None if the two sides first had to be reconciled."""
        with self._database.writing() as db:
            head = versions.read(db)
            standing, version = self._ledger.run(moving.begin_copy(head.version, drained=last and not prepared.digests))
            if standing != "ok":
                self._reconcile(db, head, standing, version)
                return None
            # Redis is asked again under the database's lock, so an older copy of a job can never follow a newer one.
            outdated = self._ledger.run(moving.outdated(prepared.digests))
            saved = self._save(db, [each for each in prepared.rows if each.key.id not in outdated], version)
            if prepared.digests:
                versions.write(db, versions.Head(version, max([head.seq, *(key.seq for key in saved)])))
        digests = {key.id: prepared.digests[key.id] for key in saved}
        refused = prepared.digests.keys() - digests.keys() - outdated
        if prepared.digests:
            self._ledger.run(moving.end_copy(version, digests, refused, drained=last and not (refused or outdated)))
        return refused

    def _save(self, db: Session, rows: list[jobs.Rows], version: int) -> list[chain.Key]:
        """Returns those that could be stored. The others stay in Redis, and must not hold these up."""
        try:
            with db.connection.begin_nested():
                jobs.save(db, rows, version)
        except _UNSTORABLE as error:
            if half := len(rows) // 2:
                return self._save(db, rows[:half], version) + self._save(db, rows[half:], version)
            self._report(rows[0].key.id, error)
            return []
        return [each.key for each in rows]

    def _report(self, id: str, error: Exception) -> None:
        if id not in self._reported:
            self._reported.add(id)
            log.error("Job %s stays in Redis, since its record cannot be stored: %s.", id, type(error).__name__)

    def _reconcile(self, db: Session, head: versions.Head, standing: moving.Standing, known: int) -> None:
        """`known` is the last copy that Redis knows of."""
        if standing == "behind":
            log.warning("The database has finished jobs that Redis does not know of. Redis is catching up.")
            self._catch_up(db, known, head)
        elif standing == "lost":
            # An empty one is far more often a wrong URL, a lost volume, or a restore that is still to come.
            if not head.version and self._ledger.run(moved.status()).has_moved:
                versions.require(db, known)
            self._accept_loss(db, head)
            log.error("The database has gone back in time, or is another one. What Redis still has is copied again.")

    def _accept_loss(self, db: Session, head: versions.Head) -> None:
        """Erase again what was erased since its backup. Readers are refused until the last step."""
        chain.change(db, {}, notes=[WENT_BACK])
        for ids in in_pieces(self._ledger.run(erasure.erased_since(head.version)), moving.AT_ONCE):
            self._ledger.run(erasure.erase_again(list(jobs.load(db, ids).values())))
        self._ledger.run(moving.copy_again(head.version))

    def _catch_up(self, db: Session, known: int, head: versions.Head) -> None:
        """Tell Redis of every job that was copied after the version `known`."""
        place, outdated = (known + 1, ""), list[str]()
        while found := versions.since(db, *place, moving.AT_ONCE):
            retried = [job.record["retry_of"] for job in found if {"batch", "retry_of"} <= job.record.keys()]
            outdated += self._ledger.run(
                moving.catch_up(found, head.seq, jobs.load(db, retried, details=False).values())
            )
            self._ledger.run(erasure.erase_deliveries_of(job.record for job in found if "erased" in job.record))
            place = found[-1].version, found[-1].id
        # Every marker comes first, since an ending may lead to a later job.
        for ids in in_pieces(outdated, moving.AT_ONCE):
            self._ledger.run(moving.adopt(list(jobs.load(db, ids).values())))
            self._ledger.run(moving.catch_up([], head.seq))  # which keeps jobs from starting meanwhile
        self._ledger.run(moving.caught_up(head.version, head.seq))
