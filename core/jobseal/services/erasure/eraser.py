"""The order of an erasure's steps.

Each job is cut down to its stub in Redis, which first recalls it if it has moved. The ordinary copy then replaces its
rows in the database. That copy reads Redis under the database's lock, so an older one can never bring the data back.
What remains to be done in the store is noted in Redis by the script that erases the job, and struck off once done.
So an erasure may be interrupted anywhere, and running it again completes it.
"""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jobseal.base import canonical, limits
from jobseal.base.errors import JobsealError
from jobseal.base.seal import Sealer
from jobseal.base.settings import Settings
from jobseal.catalog import named_files
from jobseal.catalog.registry import Catalog
from jobseal.model import tags
from jobseal.model.actor import Actor
from jobseal.model.bulk import Refusal
from jobseal.model.erasure import EraseOptions, Erasure, Selection, Shown
from jobseal.model.views import Stored
from jobseal.services.erasure import batches as batch_erasure
from jobseal.services.erasure import database, families
from jobseal.services.erasure import files as file_erasure
from jobseal.services.erasure.families import Family, Record
from jobseal.services.erasure.outbox import OutboxEraser
from jobseal.storage.blobs import peers
from jobseal.storage.blobs.store import Files
from jobseal.storage.ledger import Operation, batches, erasure, jobs, journal
from jobseal.storage.ledger.batches import StoredBatch
from jobseal.storage.ledger.client import Ledger
from jobseal.storage.outbox.tables import Outbox

_POLL = 0.2
_CHANGED = "The children, retries or cached copies of job {} are not those of the dry run."


@dataclass(frozen=True)
class Eraser:
    ledger: Ledger
    sealer: Sealer
    catalog: Catalog
    files: Files
    settings: Settings
    outbox: Outbox | None

    def job(self, id: str, current: Operation[Stored], how: EraseOptions, actor: Actor) -> Erasure:
        """Erase a job's family, and that of the job which stands in its place. Raises if anything stands in the way."""
        database.check(self.ledger, self.settings)
        done = self._outbox.one(id, how)
        if not (done.jobs or done.refused) or self.ledger.run(jobs.get_many([id]))[id]:
            successor = self.ledger.run(current).record["id"]
            done = self._families(list(dict.fromkeys([id, successor])), how, actor)
        if not how.dry_run and (done.jobs or not done.refused):
            self._record(done, actor, job=id)
            done.add(self._finish(None))
        if done.refused:
            raise JobsealError("wrong_state", done.refused[0].message, "Erase it again once that has changed.")
        return done

    def piece(self, selection: Selection, cursor: str | None, actor: Actor) -> Erasure:
        """Erase the families of one page of the selected jobs. The last piece does what belongs to no single job."""
        database.check(self.ledger, self.settings)
        rows = self._outbox.selected(selection) if cursor is None else Erasure()
        stopped = self._cancel_batches(selection, actor) if cursor is None and selection.cancel else []
        roots, next_cursor = self._roots(selection, cursor)
        done = self._families(roots, selection, actor)
        whole, refused = self._batches(selection) if next_cursor is None else ([], [])
        done.add(Erasure(cancelled=len(stopped), batches=len(whole), refused=refused))
        done.add(rows)
        done.next_cursor = next_cursor
        if done.shown:
            done.shown.outbox = rows.shown.outbox if rows.shown else []
            done.shown.batches, done.shown.next_cursor = sorted({*stopped, *whole}), next_cursor
            return done
        if done.jobs or done.next_cursor is None:
            self._record(done, actor, tenant=selection.tenant, tags=sorted(selection.where.tags) or None)
        if done.next_cursor is None:
            self.ledger.run(erasure.erase_entries(selection.tenant, tags.write(selection.where.tags)))
            done.add(self._finish(None if selection.tag else selection.tenant))
        return done

    def everything(self, selection: Selection, actor: Actor) -> Erasure:
        total, cursor = Erasure(dry_run=selection.dry_run), None
        while True:
            total.add(piece := self.piece(selection, cursor, actor))
            if (cursor := piece.next_cursor) is None:
                return total

    @property
    def _outbox(self) -> OutboxEraser:
        return OutboxEraser(self.outbox, self.ledger, self._delete_files)

    def _roots(self, selection: Selection, cursor: str | None) -> tuple[list[str], str | None]:
        if selection.only:
            return list(filter(jobs.is_id, selection.only.jobs)), selection.only.next_cursor
        found, cursor = self.ledger.run(jobs.page(selection.where, cursor, limits.ERASURE_PIECE))
        return self.ledger.run(families.roots_in(selection, [job.record for job in found])), cursor

    def _families(self, roots: Sequence[str], how: EraseOptions, actor: Actor) -> Erasure:
        found = self.ledger.run(families.walk(roots))
        changed = {family.root: _CHANGED.format(family.root) for family in found if not _was_shown(family, how)}
        found = [family for family in found if family.root not in changed]
        roots = [family.root for family in found]
        unfinished = {id for family in found for id in family.unfinished} if how.cancel else set()
        if unfinished and not how.dry_run:
            found = self._cancel(found, actor)
        erased: dict[str, str] = {}
        while True:
            obstacles = {family.root: why for family in found if (why := _obstacle(family, how))}
            free = [family for family in found if family.root not in obstacles and family.to_erase()]
            members = {id: family.members[id] for family in free for id in family.to_erase()}
            erased |= {id: record.get("tool", "") for id, record in members.items() if "erased" not in record}
            if how.dry_run or not members:
                break
            self._erase(free, members, actor)
            found = self.ledger.run(families.walk(roots))  # a retry or a cache hit may have come in between
        refused = [Refusal(id=id, code="wrong_state", message=why) for id, why in (changed | obstacles).items()]
        tools = dict(Counter(erased.values()))
        done = Erasure(dry_run=how.dry_run, jobs=len(erased), tools=tools, cancelled=len(unfinished), refused=refused)
        if how.dry_run:
            done.shown = Shown(jobs={each.root: _digest(each, how) for each in found if each.root not in obstacles})
        return done

    def _erase(self, free: Sequence[Family], members: dict[str, Record], actor: Actor) -> None:
        self.ledger.run(erasure.erase_deliveries_of(record for record in members.values() if "webhook" in record))
        roots, everyone = {family.root for family in free}, {id for family in free for id in family.members}
        orphans = {id for family in free for id in family.orphans if family.members[id]["parent"] not in everyone}
        self.ledger.run(erasure.erase(sorted(members, key=roots.__contains__), orphans, actor.principal))

    def _cancel(self, found: list[Family], actor: Actor) -> list[Family]:
        """Returns the families as they stand once their jobs have stopped, or the wait for that is over."""
        end, asked = time.monotonic() + limits.ERASURE_WAIT_SECONDS, set[str]()
        while stopping := _stopping(found):
            for id in stopping:
                if id not in asked:
                    self._cancel_job(id, actor)
            if time.monotonic() > end:
                break
            time.sleep(_POLL if asked else 0)
            asked.update(stopping)
            found = self.ledger.run(families.walk([family.root for family in found]))
        return found

    def _cancel_job(self, id: str, actor: Actor) -> None:
        try:
            self.ledger.run(jobs.cancel(id, None, actor.principal))
        except JobsealError as error:
            if error.code != "wrong_state":  # it has just come under review, which the next walk shows
                raise

    def _cancel_batches(self, selection: Selection, actor: Actor) -> list[str]:
        going = [batch.id for batch in self._selected_batches(selection) if "ended" not in batch.record]
        for id in [] if selection.dry_run else going:
            self.ledger.run(batches.cancel(id, actor))
        return going

    def _selected_batches(self, selection: Selection) -> Iterable[StoredBatch]:
        shown = selection.only and set(selection.only.batches)
        return (each for each in batch_erasure.selected(self.ledger, selection) if shown is None or each.id in shown)

    def _batches(self, selection: Selection) -> tuple[list[str], list[Refusal]]:
        """The ids of those that it erases, and the others."""
        erased, refused = [], []
        for batch in self._selected_batches(selection):
            if "ended" in batch.record or (selection.cancel and selection.dry_run):
                erased.append(batch.id)
                if not selection.dry_run:
                    self.ledger.run(batch_erasure.erase(self.sealer, batch))
            else:
                message = f"The batch `{batch.record['name']}` has not ended."
                refused.append(Refusal(id=batch.id, code="wrong_state", message=message))
        return erased, refused

    def _record(self, done: Erasure, actor: Actor, **about: object) -> None:
        """A tag's value may be the very thing that is being erased, so the history gets only its name."""
        facts = {name: value for name, value in about.items() if value} | {"jobs": done.jobs, "batches": done.batches}
        self.ledger.run(journal.acted("erasure", actor.principal, **facts))

    def _finish(self, whole_tenant: str | None) -> Erasure:
        """Do what this erasure, or any before it, has left to do in the database and the store."""
        for batch, rows in self.ledger.run(erasure.left()).rows.items():
            batch_erasure.blank_rows(self.ledger, self.files, batch, rows)
            self.ledger.run(erasure.rows_done(batch, rows))
        # These are read before the copy, since a file counts as shared until the database has its job's stub.
        noted = self.ledger.run(erasure.left()).files
        database.catch_up(self.ledger, self.settings)
        if not (self.settings.artifacts or noted):
            return Erasure()
        file_erasure.delete_exports(self.files.blobs)
        names = noted | (file_erasure.of_tenant(self.files.blobs, whole_tenant) if whole_tenant else set())
        done = self._delete_files(names)
        self.ledger.run(erasure.files_done(noted))
        return done

    def _delete_files(self, names: set[str]) -> Erasure:
        if names and self._shares_its_store():
            return Erasure(shared_files=len(names))
        return file_erasure.delete_unshared(self.ledger, self.files, names, named_files.of(self.catalog))

    def _shares_its_store(self) -> bool:
        """Only the collector can learn whether another deployment needs a file."""
        others = peers.Peers(self.ledger, self.sealer, self.files, self.settings).announce().peers
        return any(peer.is_another for peer in others)


def _stopping(found: Iterable[Family]) -> list[str]:
    """Parents come before their children. A job under review waits for a person, and a cancel does not end it."""
    ids = (id for family in found for id in family.unfinished if family.members[id]["state"] != "needs_review")
    return list(dict.fromkeys(ids))


def _digest(family: Family, how: EraseOptions) -> str:
    """Stubs count as members, so it still holds when an interrupted erasure is repeated."""
    terms = how.model_dump(include={"tag", "tenant", "cancel"})
    return canonical.digest(canonical.dumps([terms, sorted(family.members)]))[:16]


def _was_shown(family: Family, how: EraseOptions) -> bool:
    return how.only is None or how.only.jobs.get(family.root) == _digest(family, how)


def _obstacle(family: Family, how: EraseOptions) -> str | None:
    for id in family.unfinished:
        state = family.members[id]["state"]
        if state == "needs_review":
            return f"Job {id} needs review, and must be resolved first."
        if not how.cancel:
            return f"Job {id} is `{state}`. Wait for it to end, or have the erasure cancel unfinished jobs."
        if not how.dry_run:
            return f"Job {id} has been cancelled, but has not stopped yet."
    for id in family.packed:
        return f"Job {id} was cancelled, but its pack is still at the provider."
    for id, parent in {} if how.cancel else family.readers.items():
        return (
            f"Job {id} is a child of the unfinished job {parent}. "
            "An erasure that may cancel unfinished jobs takes it all the same, and that job then fails to read it."
        )
    return None
