"""Moves finished jobs to the database, and removes them from it when their retention ends.

Each method does one bounded piece, and returns whether there is more. Any number of schedulers may run them, and may
die at any point: a job leaves Redis only once a committed copy is known to equal it.
"""

import logging
from collections.abc import Iterator

from sqlalchemy import exc

from jobseal.base.settings import Settings
from jobseal.model.job_copy import JobCopy
from jobseal.model.record import integer
from jobseal.services.history import retention
from jobseal.services.history.verifying import WENT_BACK
from jobseal.storage.database import chain, expiry, jobs, versions
from jobseal.storage.database.engine import Database, Session
from jobseal.storage.ledger import erasure, moved, moving
from jobseal.storage.ledger.client import Ledger

log = logging.getLogger("jobseal")


class Mover:
    def __init__(self, ledger: Ledger, database: Database, settings: Settings) -> None:
        self._ledger = ledger
        self._database = database
        self._settings = settings
        self._reported: set[str] = set()

    def copy(self) -> bool:
        refused: list[str] = []
        # Redis is read under the database's lock, so an older copy of a job can never follow a newer one.
        with self._database.writing() as db:
            head = versions.read(db)
            copy = self._ledger.run(moving.begin_copy(head.version))
            if copy.ledger_is_behind:
                self._catch_up(db, copy.version, head)
            elif copy.database_is_behind:
                # An empty one is far more often a wrong URL, a lost volume, or a restore that is still to come.
                if not head.version and self._ledger.run(moved.status()).has_moved:
                    versions.require(db, copy.version)
                self._accept_loss(db, head)
            elif copy.jobs:
                refused = self._save(db, copy.jobs)
                seq = max(head.seq, *(integer(job.record.get("seq")) for job in copy.jobs))
                versions.write(db, versions.Head(copy.version, seq))
        if copy.jobs:
            self._ledger.run(moving.end_copy(copy, refused))
        if copy.database_is_behind:
            log.error("The database has gone back in time, or is another one. What Redis still has is copied again.")
        return copy.more and not (refused and len(refused) == len(copy.jobs))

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
        looked_at, _ = self._ledger.run(moving.drop(self._settings.hot_retention))
        return looked_at == moving.AT_ONCE

    def expire(self) -> bool:
        status, default = self._ledger.run(moved.status()), round(self._settings.stored_retention * 1000)
        with self._database.reading() as db:
            due = [] if status.unchecked else expiry.due(db, status.now, default, moving.AT_ONCE)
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
        return bool(gone) or len(due) == moving.AT_ONCE

    def _save(self, db: Session, copies: list[JobCopy]) -> list[str]:
        """Returns the ids of those that cannot be stored. They stay in Redis, and must not hold up the others."""
        try:
            with db.connection.begin_nested():
                jobs.save(db, copies)
        except (exc.DataError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            if half := len(copies) // 2:
                return self._save(db, copies[:half]) + self._save(db, copies[half:])
            if (id := copies[0].id) not in self._reported:
                self._reported.add(id)
                log.error("Job %s stays in Redis, since its record cannot be stored: %s.", id, type(error).__name__)
            return [id]
        return []

    def _accept_loss(self, db: Session, head: versions.Head) -> None:
        """Erase again what was erased since its backup. Readers are refused until the last step."""
        chain.change(db, {}, notes=[WENT_BACK])
        for ids in _pieces(self._ledger.run(erasure.erased_since(head.version))):
            self._ledger.run(erasure.erase_again(list(jobs.load(db, ids).values())))
        self._ledger.run(moving.copy_again(head.version))

    def _catch_up(self, db: Session, known: int, head: versions.Head) -> None:
        """Tell Redis of every job that was copied after the version `known`."""
        log.warning("The database has finished jobs that Redis does not know of. Redis is being brought up to date.")
        place, outdated = (known + 1, ""), list[str]()
        while found := versions.since(db, *place, moving.AT_ONCE):
            retried = [job.record["retry_of"] for job in found if {"batch", "retry_of"} <= job.record.keys()]
            outdated += self._ledger.run(
                moving.catch_up(found, head.seq, jobs.load(db, retried, details=False).values())
            )
            self._ledger.run(erasure.erase_deliveries_of(job.record for job in found if "erased" in job.record))
            place = found[-1].version, found[-1].id
        # Every marker comes first, since an ending may lead to a later job.
        for ids in _pieces(outdated):
            self._ledger.run(moving.adopt(list(jobs.load(db, ids).values())))
            self._ledger.run(moving.catch_up([], head.seq))  # which keeps jobs from starting meanwhile
        self._ledger.run(moving.caught_up(head.version, head.seq))


def _pieces(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + moving.AT_ONCE] for start in range(0, len(ids), moving.AT_ONCE))
