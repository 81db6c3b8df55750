"""Imports the archive of release 0.1 into the database.

A segment's records are written in one transaction, with a mark of its name in the chain. So an import may be repeated,
interrupted or run twice at once. It goes from the newest segment back, and never replaces a job that the database has.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from jobseal.base import limits
from jobseal.base.seal import Sealer
from jobseal.model import archived
from jobseal.model.history import HistoryRecord
from jobseal.model.record import integer
from jobseal.services.history.moving import Mover
from jobseal.storage import segments
from jobseal.storage.blobs import pins
from jobseal.storage.blobs.backends import reaching
from jobseal.storage.blobs.store import Files
from jobseal.storage.database import chain, jobs, journal, versions
from jobseal.storage.database.engine import Database, Session
from jobseal.storage.ledger import archive, moved, recall
from jobseal.storage.ledger.client import Ledger


@dataclass
class Imported:
    segments: list[str] = field(default_factory=list)
    records: int = 0
    problems: list[str] = field(default_factory=list)


class Importer:
    def __init__(self, ledger: Ledger, database: Database, mover: Mover, sealer: Sealer, files: Files) -> None:
        self._ledger = ledger
        self._database = database
        self._mover = mover
        self._sealer = sealer
        self._files = files

    def head(self) -> str | None:
        return self._ledger.run(archive.head())

    def pieces(self, head: str, done: Imported) -> Iterator[segments.Segment]:
        """Imports one segment for each that it yields."""
        for segment in segments.chain(self._files.blobs, self._sealer, head, done.problems, self._has):
            status = self._ledger.run(moved.status())
            with self._database.writing() as db:
                versions.require(db, status.version)
                mark = chain.mark(segments.number(segment.name), "segment")
                if chain.entry(db, mark) != segment.name:
                    self._save(db, segment.records())
                    chain.change(db, {mark: segment.name})
            self._mover.note_import()
            done.segments.append(segment.name)
            done.records += segment.body.count(b"\n")
            yield segment

    def run(self, head: str | None = None, *, delete: bool = False) -> Imported:
        done, results = Imported(), set[str]()
        if head := head or self.head():
            for segment in self.pieces(head, done):
                results.update(self._result_files(segment.records()) if delete else ())
            if delete and (done.segments or not done.problems):
                self._delete(head, done, results)
        return done

    def _has(self, name: str) -> bool:
        with self._database.reading() as db:
            return chain.entry(db, chain.mark(segments.number(name), "segment")) == name

    def _save(self, db: Session, records: list[HistoryRecord]) -> None:
        """A job that is still in Redis, or has moved from there, is fuller than the archive's, and stays."""
        highest = max((record.seq for record in records), default=0)
        found = {record.job.id: (record, record.job) for record in records if record.job}
        in_redis = self._ledger.run(archive.keep(list(found), highest))
        stored = jobs.load(db, [id for id in found if id not in in_redis], details=False)
        for_good = limits.FOR_GOOD_SECONDS * 1000
        if expiring := [id for id, copy in stored.items() if integer(copy.record.get("retention")) < for_good]:
            self._ledger.run(recall.jobs(expiring))
            self._ledger.run(archive.keep(expiring, highest))
        copies = [archived.job_copy(*each) for id, each in found.items() if id not in in_redis and id not in stored]
        jobs.save(db, [jobs.rows_of(db.app, copy) for copy in copies], versions.advance(db, highest))
        journal.save(db, [record for record in records if not record.job], for_good=True)

    def _result_files(self, records: list[HistoryRecord]) -> Iterator[str]:
        for job in (record.job for record in records if record.job):
            results = (file for file in job.artifacts if file.name == job.result_artifact)
            yield from (self._files.of(job.tenant).key(file.sha256) for file in results)

    def _delete(self, head: str, done: Imported, results: set[str]) -> None:
        """Redis forgets the archive last, so that a deletion which is cut short is still known to be due."""
        blobs = self._files.blobs
        if done.problems:
            with self._database.writing() as db:
                chain.change(db, {}, notes=[f"{problem} It was not imported." for problem in done.problems])
        for name in reversed(done.segments):
            segments.remove(blobs, name)
        # The database holds those files now. But another deployment's archive may rely on the same pins.
        for key in () if segments.names(blobs) else results:
            with reaching():
                pins.remove_lasting(blobs, key)
        self._ledger.run(archive.forget(head))
