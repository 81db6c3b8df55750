"""Erasing the calls that wait in the user's outbox, where each would otherwise become a job after the erasure.

This comes before the jobs are listed. A row leaves the outbox only once the ledger has its job, so a call that is
admitted meanwhile is seen in one place or the other.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from jobseal.base import limits
from jobseal.base.pieces import in_pieces
from jobseal.model import snapshot, tags
from jobseal.model.bulk import Refusal
from jobseal.model.erasure import EraseOptions, Erasure, Selection, Shown
from jobseal.storage.ledger import jobs
from jobseal.storage.ledger.client import Ledger
from jobseal.storage.outbox import visiting
from jobseal.storage.outbox.tables import Outbox, Row, Table

_WAITING = "Job {} waits in the outbox. Wait for it to end, or have the erasure cancel unfinished jobs."
_ADMITTED = "Job {} has left the outbox since the dry run."


@dataclass(frozen=True)
class _Call:
    id: str
    tool: str
    tenant: str
    tags: dict[str, str]
    files: frozenset[str]  # as TENANT/SHA256


@dataclass(frozen=True)
class OutboxEraser:
    outbox: Outbox | None
    ledger: Ledger
    delete_files: Callable[[set[str]], Erasure]

    def one(self, id: str, how: EraseOptions) -> Erasure:
        if not jobs.is_id(id):
            return Erasure()
        return self._erase(lambda table: _calls(filter(None, [table.find(self.ledger.app, id)])), how)

    def selected(self, selection: Selection) -> Erasure:
        def calls(table: Table) -> Iterable[_Call]:
            every = _calls(visiting.every_row(table, self.ledger.app))
            return (call for call in every if selection.covers(call.tenant, call.tags))

        done = self._erase(calls, selection)
        if only := selection.only:
            for id in sorted(self._admitted([id for id in only.outbox if id not in only.jobs])):
                done.refused.append(Refusal(id=id, code="wrong_state", message=_ADMITTED.format(id)))
        return done

    def _erase(self, calls: Callable[[Table], Iterable[_Call]], how: EraseOptions) -> Erasure:
        pieces = visiting.each_table(self.outbox, lambda table: [self._erase_in(table, list(calls(table)), how)])
        done = Erasure(dry_run=how.dry_run)
        for piece, _ in pieces:
            done.add(piece)
        if how.dry_run:
            done.shown = Shown(outbox=[id for _, ids in pieces for id in ids])
        return done

    def _erase_in(self, table: Table, calls: list[_Call], how: EraseOptions) -> tuple[Erasure, list[str]]:
        """Also gives the ids of the calls that it erases. A row whose job exists is only a copy, so it always goes."""
        admitted = self._admitted([call.id for call in calls])
        shown = how.only and set(how.only.outbox)
        waiting = [call for call in calls if call.id not in admitted and (shown is None or call.id in shown)]
        going, staying = (waiting, []) if how.cancel else ([], waiting)
        done = Erasure(
            jobs=len(going),
            cancelled=len(going),
            tools=dict(Counter(call.tool for call in going)),
            refused=[Refusal(id=call.id, code="wrong_state", message=_WAITING.format(call.id)) for call in staying],
        )
        ids = [call.id for call in going]
        if not how.dry_run:
            if files := {name for call in going for name in call.files}:
                done.add(self.delete_files(files))  # first, since only the rows know of them
            for piece in in_pieces([*ids, *admitted], limits.ERASURE_PIECE):
                table.delete(self.ledger.app, piece)
        return done, ids

    def _admitted(self, ids: list[str]) -> set[str]:
        pieces = in_pieces(ids, limits.ERASURE_PIECE)
        return {id for piece in pieces for id, job in self.ledger.run(jobs.get_many(piece)).items() if job}


def _calls(rows: Iterable[Row]) -> Iterator[_Call]:
    """No seal is checked, since a row that could never be admitted holds the data all the same."""
    for row in rows:
        try:
            stored = snapshot.peek(row.snapshot)
            tool, tenant, own_tags = stored["tool"], stored["tenant"], tags.read(stored.get("tags"))
            files = frozenset(f"{tenant}/{sha256}" for sha256 in stored.get("files", "").split(",") if sha256)
        except (ValueError, LookupError, TypeError):  # only its id can select a row that is this damaged
            yield _Call(row.job, "", "", {}, frozenset())
        else:
            yield _Call(row.job, tool, tenant, own_tags, files)
