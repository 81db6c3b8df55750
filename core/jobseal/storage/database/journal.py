"""The rows of the journal: refusals and operators' acts."""

import json
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select

from jobseal.base import canonical
from jobseal.model.history import HistoryRecord
from jobseal.storage.database import records
from jobseal.storage.database.engine import Session
from jobseal.storage.database.tables import journal

_BATCH = 500


def save(db: Session, entries: Sequence[HistoryRecord], *, for_good: bool = False) -> None:
    """An entry is named after its content, so one that comes twice is stored once."""
    prepared = {}
    for entry in entries:
        text = json.dumps(entry.model_dump(), default=datetime.isoformat)  # pydantic would refuse a lone surrogate
        id, at = f"entry-{entry.seq}-{canonical.digest(text)[:8]}", round(entry.events[0].at.timestamp() * 1000)
        row = {"app": db.app, "id": id, "seq": entry.seq, "at": None if for_good else at, "entry": text}
        prepared[id] = records.prepare(journal, row, entry.model_copy)
    if prepared:
        records.replace(db, journal, list(prepared.values()))


def expire(db: Session, before: int) -> bool:
    """Remove some of the entries from before that time. Returns whether there may be more."""
    due = select(journal.c.id).where(journal.c.app == db.app, journal.c.at < before).limit(_BATCH)
    if ids := db.execute(due).scalars().all():
        records.remove(db, journal, ids)
    return len(ids) == _BATCH
