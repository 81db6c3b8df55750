"""The search index: a row of tokens for each record, under PostgreSQL's GIN or SQLite's FTS5."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Select, and_, cast, literal_column, select, table, text
from sqlalchemy.dialects.postgresql import TSQUERY

from jobseal.base import limits
from jobseal.model.searching import Searched, Wanted
from jobseal.storage.database import tokens
from jobseal.storage.database.chain import Key
from jobseal.storage.database.engine import Session
from jobseal.storage.database.tables import search

UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)  # what a damaged record raises

_CANDIDATES = 60
_GLANCE, _COMMON, _STRETCH = 1000, 5000, 50_000  # rows; see `_ask_postgres`
_FREQUENT = text("""
    WITH newest AS MATERIALIZED (
        SELECT tokens FROM jobseal_search WHERE app = :app AND seq < :before ORDER BY seq DESC LIMIT 40)
    SELECT token FROM unnest(CAST(:asked AS text[])) token
    WHERE (SELECT avg(CAST(tokens @@ CAST(token AS tsquery) AS int)) FROM newest) > 0.5""")


class Candidates(NamedTuple):
    """Every record that may match, from the number `lowest` up to the one that was asked for."""

    ids: list[str]
    lowest: int


def row_of(app: str, key: Key, size: int, read: Callable[[], Searched]) -> dict[str, Any]:
    """A record that was damaged in Redis must not hold up the copy of the rest, so it gets no tokens."""
    try:
        record = read()
        found, times = tokens.of_record(app, record), [event.at for event in record.events]
        first, last = _milliseconds(min(times)), _milliseconds(max(times))
    except UNREADABLE:
        found, first, last = set(), 0, 0
    row = {"app": app, "id": key.id, "seq": key.seq, "size": size}
    return row | {"first_at": first, "last_at": last, "tokens": " ".join(found)}


def remove(db: Session, keys: Sequence[Key]) -> None:
    if keys:
        seqs, ids = zip(*keys, strict=True)
        db.execute(search.delete().where(search.c.app == db.app, search.c.seq.in_(seqs), search.c.id.in_(ids)))


def forget_removed(db: Session) -> None:
    """FTS5 only notes a removal, and keeps the tokens until it merges its segments."""
    if db.dialect == "sqlite":
        db.connection.exec_driver_sql("INSERT INTO jobseal_search_tokens (jobseal_search_tokens) VALUES ('optimize')")


def candidates(db: Session, wanted: Wanted, before: int, floor: int) -> Candidates:
    required = tokens.of_query(db.app, wanted)
    conditions = [search.c.last_at >= _milliseconds(wanted.since)] if wanted.since else []
    conditions += [search.c.first_at <= _milliseconds(wanted.until)] if wanted.until else []
    if db.dialect == "postgresql":
        rows, floor = _ask_postgres(db, required, [*conditions, _has(required)], before, floor)
    else:
        matches = literal_column("jobseal_search_tokens").bool_op("MATCH")(_expression(required, " AND ", " OR ", '"'))
        numbers: Select[Any] = select(literal_column("rowid")).select_from(table("jobseal_search_tokens"))
        rows = _newest(db, [*conditions, search.c.number.in_(numbers.where(matches))], before, floor)
    return _first_page(rows, floor)


def _ask_postgres(
    db: Session, required: list[tokens.Alternatives], conditions: list[ColumnElement[bool]], before: int, floor: int
) -> tuple[Sequence[Row[Any]], int]:
    """GIN gives every match, in no order, and the planner cannot tell how many there are. So the work is bounded here.

    What is common fills a page from the newest rows. What is rare comes whole from GIN. The rest is read in stretches.
    """
    nearby = max(floor, before - _GLANCE)
    if len(rows := _newest(db, conditions, before, nearby, by_number=True)) >= _CANDIDATES / 6 or nearby == floor:
        return rows, nearby
    rare, in_range = _without_frequent(db, required, before), (search.c.seq + 0).between(floor, before - 1)
    db.connection.exec_driver_sql("SET LOCAL enable_bitmapscan = on; SET LOCAL enable_indexscan = off")
    if rare:
        few = _columns().add_columns(and_(*conditions).label("matches")).where(_has(rare), in_range).limit(_GLANCE)
        if len(rows := db.execute(few).all()) < _GLANCE:
            return sorted((row for row in rows if row.matches), key=lambda row: -row.seq), floor
    if len(rows := db.execute(_columns().where(*conditions, in_range).limit(_COMMON)).all()) < _COMMON:
        return sorted(rows, key=lambda row: -row.seq), floor
    floor = max(floor, before - _STRETCH)
    return _newest(db, conditions, before, floor, by_number=True), floor


def _without_frequent(db: Session, required: list[tokens.Alternatives], before: int) -> list[tokens.Alternatives]:
    """A looser query, without the tokens that most of the newest rows have.

    GIN reads much of the list of every token that it is asked for, and the lists of those grow with the table.
    """
    asked = sorted({token for alternatives in required for group in alternatives for token in group})
    frequent = set(db.execute(_FREQUENT, {"app": db.app, "before": before, "asked": asked}).scalars())
    return list(filter(all, ([group - frequent for group in alternatives] for alternatives in required)))


def _has(required: list[tokens.Alternatives]) -> ColumnElement[bool]:
    return search.c.tokens.bool_op("@@")(cast(_expression(required, " & ", " | ", "'"), TSQUERY))


def _newest(
    db: Session, conditions: list[ColumnElement[bool]], before: int, floor: int, *, by_number: bool = False
) -> Sequence[Row[Any]]:
    if by_number:
        plan = "enable_seqscan = off", "enable_bitmapscan = off", "enable_indexscan = on", "jit = off"
        db.connection.exec_driver_sql("; ".join(f"SET LOCAL {setting}" for setting in plan))
    found = _columns().where(search.c.app == db.app, search.c.seq.between(floor, before - 1), *conditions)
    return db.execute(found.order_by(search.c.seq.desc()).limit(_CANDIDATES + 1)).all()


def _first_page(rows: Sequence[Row[Any]], floor: int) -> Candidates:
    size = 0
    for count, row in enumerate(rows):
        if (count >= _CANDIDATES or size > limits.MB) and row.seq < rows[0].seq:
            return Candidates([each.id for each in rows if each.seq > row.seq], row.seq + 1)
        size += row.size
    return Candidates([row.id for row in rows], floor)


def _columns() -> Select[Any]:
    return select(search.c.id, search.c.seq, search.c.size)


def _expression(required: list[tokens.Alternatives], both: str, either: str, quote: str) -> str:
    def every(group: set[str]) -> str:
        return f"({both.join(f'{quote}{token}{quote}' for token in sorted(group))})"

    return both.join(f"({either.join(map(every, alternatives))})" for alternatives in required)


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
