"""The rows of finished jobs. Only `save` and `delete` change what a job's rows say."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import ColumnElement, FromClause, Select, and_, select

from jobseal.model.job_copy import JobCopy
from jobseal.model.record import integer
from jobseal.model.tags import read as read_tags
from jobseal.storage.database import records
from jobseal.storage.database.chain import Key
from jobseal.storage.database.engine import Session
from jobseal.storage.database.tables import files, jobs, tags

_FILTERED = {name: jobs.c[name] for name in ("state", "tenant", "batch", "parent", "cached_from", "code", "cause")}
_FILTERED["version"] = jobs.c.tool_version


class Rows(NamedTuple):
    """All that is stored of a job."""

    record: records.Prepared
    files: list[dict[str, Any]]
    tags: list[dict[str, Any]]

    @property
    def key(self) -> Key:
        return self.record.key


def rows_of(app: str, copy: JobCopy) -> Rows:
    """This is most of the work of storing a job, and needs no lock."""
    held = [{"app": app, "job": copy.id, "file": file} for file in copy.details.get("holds", ())]
    tagged = _tag_rows(app, copy) if "tags" in copy.record else []
    return Rows(records.prepare(jobs, _row(app, copy), copy.outline), held, tagged)


def save(db: Session, saved: Sequence[Rows], version: int) -> None:
    """Store the jobs as part of that copy, in place of any earlier copies of them."""
    if not saved:
        return
    _delete_beside(db, [each.key.id for each in saved])
    records.replace(db, jobs, [each.record for each in saved], version=version)
    db.insert_many(files, [row for each in saved for row in each.files])
    db.insert_many(tags, [row for each in saved for row in each.tags])


def delete(db: Session, ids: Sequence[str]) -> None:
    _delete_beside(db, ids)
    records.remove(db, jobs, ids)


def load(db: Session, ids: Sequence[str], *, details: bool = True) -> dict[str, JobCopy]:
    rows = db.execute(copies_in(db, details=details).where(db.among(jobs.c.id, ids)))
    return {copy.id: copy for copy in map(parsed, rows)}


def present(db: Session, ids: Sequence[str]) -> set[str]:
    return set(db.execute(select(jobs.c.id).where(jobs.c.app == db.app, jobs.c.id.in_(ids))).scalars())


def page(db: Session, where: Mapping[str, Any], before: int | None, lowest: int, limit: int) -> list[JobCopy]:
    """Newest first and without details, from below the number `before` down to `lowest`. `where` is `list.lua`'s."""
    source, number = tagged(db, where)
    found = copies_in(db, details=False).select_from(source).where(number >= lowest, *conditions(where))
    if before:
        found = found.where(number < before)
    # A tool's name may be an alias. Each has an index, whose order a single query with OR could not use.
    tool = storable(where["tool"])
    ways = [found.where(name == tool) for name in (jobs.c.tool, jobs.c.alias)] if tool else [found]
    rows = (row for way in ways for row in db.execute(way.order_by(number.desc()).limit(limit)))
    copies = {copy.id: copy for copy in map(parsed, rows)}
    return sorted(copies.values(), key=lambda copy: -integer(copy.record.get("seq")))[:limit]


def newest(db: Session, state: str, limit: int) -> dict[str, int]:
    found = select(jobs.c.id, jobs.c.seq).where(jobs.c.app == db.app, jobs.c.state == state)
    return {row.id: row.seq for row in db.execute(found.order_by(jobs.c.seq.desc()).limit(limit))}


def held(db: Session, names: Sequence[str]) -> set[str]:
    """Those of the files, each TENANT/SHA256, that a job refers to."""
    found = select(files.c.file).distinct().where(files.c.app == db.app, files.c.file.in_(names))
    return set(db.execute(found).scalars())


def copies_in(db: Session, *, details: bool = True) -> Select[Any]:
    """Selects the app's jobs, as rows for `parsed`."""
    columns = [jobs.c.version, jobs.c.record, jobs.c.data, *[jobs.c.details] * details]
    return select(*columns).where(jobs.c.app == db.app)


def parsed(row: Sequence[Any]) -> JobCopy:
    version, *parts = row
    copy = JobCopy.parse(*parts)
    copy.version = version
    return copy


def tagged(db: Session, where: Mapping[str, Any]) -> tuple[FromClause, ColumnElement[int]]:
    """The jobs that have all the filter's tags, and their numbers from the column whose index gives them in order."""
    source: FromClause = jobs
    number = jobs.c.seq
    for name, value in read_tags(where["tags"]).items():
        tag = tags.alias()
        has_it = and_(tag.c.app == db.app, tag.c.name == name, tag.c.value == value)
        source, number = source.join(tag, and_(has_it, tag.c.job == jobs.c.id, tag.c.seq == jobs.c.seq)), tag.c.seq
    return source, number


def conditions(where: Mapping[str, Any]) -> list[ColumnElement[bool]]:
    conditions = [column == storable(where[name]) for name, column in _FILTERED.items() if where.get(name)]
    if where["since"]:
        conditions.append(jobs.c.changed >= where["since"])
    if where["until_"] is not None:
        conditions.append(jobs.c.changed < where["until_"])
    return conditions


def _delete_beside(db: Session, ids: Sequence[str]) -> None:
    db.execute(files.delete().where(files.c.app == db.app, db.among(files.c.job, ids)))
    db.execute(tags.delete().where(tags.c.app == db.app, db.among(tags.c.job, ids)))


def _row(app: str, copy: JobCopy) -> dict[str, Any]:
    record = copy.record
    return {
        "app": app,
        "id": copy.id,
        "seq": integer(record.get("seq")),
        "tool_version": storable(record.get("version")),
        **{name: storable(record.get(name, "")) for name in ("tenant", "tool", "state")},
        **{name: storable(record.get(name)) for name in ("alias", "batch", "parent", "cached_from", "code", "cause")},
        "cost": _bounded(record["cost"]) if "cost" in record else None,
        "cost_rounding": _bounded(record.get("cost_rounding")),
        **{name: _bounded(record[name]) if name in record else None for name in ("saved", "saved_rounding")},
        "changed": integer(record.get("changed")),
        "expires": copy.own_expiry(),
        "record": to_json(record).decode(),
        "data": to_json(copy.data).decode(),
        "details": to_json(copy.details).decode(),
    }


def _tag_rows(app: str, copy: JobCopy) -> list[dict[str, Any]]:
    job = {"app": app, "job": copy.id, "seq": integer(copy.record.get("seq"))}
    return [
        job | {"name": storable(name), "value": storable(value)}
        for name, value in read_tags(copy.record["tags"]).items()
    ]


def _bounded(amount: str | None) -> int:
    """A cost that no column could hold must not stop the copy of other jobs."""
    return max(-(2**62), min(integer(amount), 2**62))


def storable(value: str | None) -> str | None:
    """PostgreSQL's text cannot hold a zero byte."""
    return value and value.replace("\0", "\ufffd")
