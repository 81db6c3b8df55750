"""Keeps the chain and the search index in step with the rows of jobs and journal entries, in the same transaction."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Table

from jobseal.model.searching import Searched
from jobseal.storage.database import chain, search, tables
from jobseal.storage.database.chain import Key
from jobseal.storage.database.engine import Session

Values = Mapping[Any, Any]

_UNSEALED = ("version", "expires")  # they say when a row was written and when to look at it again, and not what it says


class Prepared(NamedTuple):
    key: Key
    row: Values
    digest: str
    indexed: Values  # its row in the search index


def prepare(table: Table, row: Values, read: Callable[[], Searched]) -> Prepared:
    """`read` gives the row's record."""
    key, text = Key(row["seq"], row["id"]), content([row[name] for name in sealed_columns(table)])
    return Prepared(key, row, chain.digest(text), search.row_of(row["app"], key, len(text), read))


def replace(db: Session, table: Table, prepared: Sequence[Prepared], **unsealed: object) -> None:
    """Insert the rows, in place of any with their ids. Each also gets the columns in `unsealed`."""
    replaced = _take_out(db, table, [each.key.id for each in prepared])
    db.insert_many(table, [{**each.row, **unsealed} for each in prepared])
    db.insert_many(tables.search, [each.indexed for each in prepared])
    chain.change(db, {each.key: each.digest for each in prepared}, replaced)


def remove(db: Session, table: Table, ids: Sequence[str]) -> None:
    chain.change(db, {}, _take_out(db, table, ids))


@cache
def sealed_columns(table: Table) -> tuple[str, ...]:
    return tuple(name for name in table.c.keys() if name not in _UNSEALED)  # noqa: SIM118


def content(values: Sequence[object]) -> bytes:
    """What a row's digest is made of. A later column may be added at the end, if it is null in the rows before it."""
    texts = [f"{place}:{len(str(value))}:{value}" for place, value in enumerate(values) if value is not None]
    return "".join(texts).encode(errors="surrogatepass")


def _take_out(db: Session, table: Table, ids: Sequence[str]) -> dict[Key, str]:
    """Returns the rows' digests for the chain to check. Otherwise retention, or a new copy, would hide an edit."""
    old = table.delete().where(table.c.app == db.app, db.among(table.c.id, ids))
    rows = db.execute(old.returning(*table.c[sealed_columns(table)]))
    removed = {Key(row.seq, row.id): chain.digest(content(row)) for row in rows}
    search.remove(db, list(removed))
    return removed
