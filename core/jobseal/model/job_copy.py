"""All that Redis holds of one job, as it is stored there. The database keeps this, so the same code reads both."""

from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from jobseal.base import canonical, limits
from jobseal.base.errors import JobsealError
from jobseal.base.stored_json import from_json
from jobseal.model.events import Position, merged
from jobseal.model.history import HistoryRecord
from jobseal.model.jobs import Event
from jobseal.model.outline import Outline
from jobseal.model.record import integer
from jobseal.model.views import Stored, event_outline

_NOT_SHOWN = ("checkpoint", "output", "pin")


class Details(TypedDict, total=False):
    """A job's other keys, under their names in `ledger/keys.py`. One that is empty is left out."""

    events: list[str]
    log_tail: list[str]
    stream: list[str]
    entries: dict[str, str]
    signals: dict[str, str]
    children: dict[str, str]  # each one's `seq`
    joined: dict[str, str]
    joiners: list[str]
    holds: list[str]
    parameters: str  # those of its lane


@dataclass
class JobCopy:
    record: dict[str, Any]  # with `id` and `batch_name`
    data: dict[str, str]  # with `call`
    details: Details = field(default_factory=Details)
    version: int = 0  # of the copy to the database, where it has been made

    @classmethod
    def parse(cls, record: str, data: str, details: str = "{}") -> Self:
        return cls(from_json(record), from_json(data), from_json(details))

    @property
    def id(self) -> str:
        return str(self.record["id"])

    def stored(self) -> Stored:
        return Stored(self.record, {name: text for name, text in self.data.items() if name not in _NOT_SHOWN})

    def children(self) -> list[str]:
        """In the order of admission."""
        numbers = self.details.get("children", {})
        return sorted(numbers, key=lambda id: float(numbers[id]))

    def events(self, after: Position | None = None) -> list[Event]:
        at = after or Position()
        texts = self._event_texts()
        lines = [line for line in self.details.get("log_tail", []) if int(line.partition(" ")[0]) > at.line]
        later = ((number, text) for number, text in texts if number > at.event)
        return list(merged(at, later, lines, more_events=False, more_lines=False))

    def progress_event(self) -> str | None:
        """Its latest progress, in the form of a stored event."""
        at, attempt = integer(self.record.get("changed")), integer(self.record.get("attempt"))
        return f'["progress",{at},{attempt},{self.data["progress"]}]' if "progress" in self.data else None

    def history_record(self) -> HistoryRecord:
        record = self.record
        proof = {name: record[name] for name in ("seal", "decision", "release") if name in record}
        return HistoryRecord(
            seq=integer(record.get("seq")),
            tenant=record.get("tenant"),
            job=self.stored().info(),
            events=self.events(),
            children=self.children()[: limits.RELATIVES],
            proof=proof | ({"call": self.data.get("call", "")} if "approval" in record else {}),
        )

    def outline(self) -> Outline:
        """What a search would look in, of its `history_record`."""
        if "log_tail" in self.details:
            return Outline(self.record.get("tenant"), self.stored().outline(), self.events())
        events = [event_outline(number, text) for number, text in self._event_texts()]
        return Outline(self.record.get("tenant"), self.stored().outline(), events)

    def own_expiry(self) -> int | None:
        """When its retention ends, if the tool has one of its own."""
        own = integer(self.record.get("retention"))
        return integer(self.record.get("changed")) + own if own else None

    def _event_texts(self) -> list[tuple[int, str]]:
        texts = list(enumerate(self.details.get("events", []), integer(self.record.get("dropped")) + 2))
        return texts if "dropped" in self.record else [(1, self._first_event()), *texts]

    def _first_event(self) -> str:
        """It is not stored. `lua/modules/paging.lua` rebuilds it in the same way."""
        state, _, decision = self.record.get("first", "queued").partition(" ")
        data = {"preflight": decision, "by": self.record.get("principal")}
        event = [state, integer(self.record.get("created")), 0, {name: text for name, text in data.items() if text}]
        return canonical.plain(event)


def database_behind() -> JobsealError:
    return JobsealError(
        "database_unavailable",
        "The database lacks jobs that were copied to it: it is another one, or was emptied or restored.",
        "Check JOBSEAL_DATABASE_URL. After a restore, start a scheduler. If the database is lost and has no "
        "backup, run `jobseal history reset`.",
    )
