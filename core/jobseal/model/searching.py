"""What a search looks for and looks in. The scan of a record and the database's index both go by this."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from jobseal.base import canonical
from jobseal.model import causes
from jobseal.model.history import HistoryRecord, JobQuery, Query
from jobseal.model.jobs import Event, JobInfo
from jobseal.model.outline import EventOutline, JobOutline, Outline

ID_PREFIX = 6  # the fewest characters of a job's id that find it; fewer would match jobs by chance
_FINGERPRINT_PREFIX = 6
_SHOWN_VALUE = 100  # the longest value that is read together with its field's name


Text = tuple[str, str]
"""A field's path, and what it says."""

Searched = HistoryRecord | Outline


@dataclass(frozen=True)
class Wanted:
    """What a record must have for a query to find anything in it."""

    terms: list[str]
    labels: set[str]  # among its `labels`
    resource: str | None = None
    job: str | None = None
    since: datetime | None = None  # it has an event from then on
    until: datetime | None = None
    whole: bool = False  # the terms are whole words in it

    @classmethod
    def by_events(cls, query: Query) -> Self:
        labels = _labelled(tenant=query.tenant, tool=query.tool, actor=query.actor, type=query.type)
        labels |= _labelled(type=query.state)
        if len(fingerprint := query.fingerprint or "") >= _FINGERPRINT_PREFIX:
            labels |= _labelled(fingerprint=fingerprint[:_FINGERPRINT_PREFIX])
        return cls(terms(query.q), labels, query.resource, query.job, query.since, query.until)

    @classmethod
    def by_jobs(cls, query: JobQuery, *, whole: bool = False) -> Self:
        labels = _labelled(kind="job", **query.model_dump(exclude={"q", "cursor", "limit", "since", "until", "tag"}))
        labels |= {f"tag {name}:{value}" for name, value in query.tags.items()}
        return cls(terms(query.q), labels, since=query.since, until=query.until, whole=whole)


def labels(record: Searched) -> set[str]:
    """The exact values by which a record can be filtered."""
    found = _labelled(tenant=record.tenant)
    for event in record.events:
        found.add(f"type {event.type}")
        if actor := event.data.get("by"):
            found.update(f"actor {name}" for name in actor_names(str(actor)))
    if not (job := record.job):
        data = record.events[0].data
        return found | _labelled(
            tool=data.get("tool"), fingerprint=(data.get("fingerprint") or "")[:_FINGERPRINT_PREFIX]
        )
    found |= _labelled(kind="job", state=job.state, parent=job.parent, held=job.waiting == "held")
    found |= _labelled(fingerprint=job.fingerprint[:_FINGERPRINT_PREFIX], cached_from=job.cached_from)
    if job.error:
        found |= _labelled(code=job.error.code, cause=job.error.cause) | _labelled(cause=causes.of_group(job.error))
    found.update(f"tool {name}{at}" for name in (job.tool, job.alias) if name for at in ("", f"@{job.version}"))
    found.update(f"batch {name}" for name in (job.batch, job.batch_name) if name)
    return found | {f"tag {name}:{value}" for name, value in job.tags.items()}


def terms(q: str | None) -> list[str]:
    return list(dict.fromkeys(phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', q or "")))


def texts(event: Event, job: JobInfo | None) -> list[Text]:
    """The values come first. After them, each field that the user named is given as `name: value`."""
    values, names = list[Text](), list[Text]()
    for path, value in _parts(event, job):
        if isinstance(value, str):
            values.append((path, value))
        elif value is not None:
            _collect(path, value, values, names)
    return values + names


def strings(record: Searched) -> set[str]:
    """The names and values in the `texts` of all its events, without the work of saying where each is."""
    found, waiting = set(), [value for event in record.events for _, value in _parts(event, record.job)]
    for value in waiting:  # which grows meanwhile
        if isinstance(value, str):
            found.add(value)
        elif isinstance(value, dict):
            waiting += (*value, *value.values())
        elif isinstance(value, list):
            waiting += value
        elif value is not None:
            found.add(_written(value))
    return found


def resources(job: JobInfo | JobOutline) -> Iterator[str]:
    yield from filter(None, [job.identity, job.provider])
    yield from _values("ref", job.generation.ref).values() if job.generation else ()
    yield from (name for artifact in job.artifacts for name in (artifact.name, artifact.sha256))
    given = _values("input", job.input)
    for path in (path for path in given if path.endswith(".sha256")):
        yield from (given[path], given.get(path.removesuffix("sha256") + "name", ""))


def actor_names(actor: str) -> list[str]:
    """A key acts as `key:ID:NAME`, and is found by either part."""
    return [actor, *actor.split(":")[1:]]


def id_parts(term: str) -> tuple[str, str] | None:
    """The beginning and the end of the job id that a term may stand for. The console shortens one to `1a2b…9f0e`."""
    if short := re.fullmatch(r"([0-9a-f]{4})(?:…|\.{2,3})([0-9a-f]{4})", term.lower()):
        return short[1], short[2]
    return (term.lower(), "") if re.fullmatch(rf"[0-9a-f]{{{ID_PREFIX},32}}", term.lower()) else None


def _parts(event: Event | EventOutline, job: JobInfo | JobOutline | None) -> list[tuple[str, Any]]:
    """A job's input belongs to its first event, and its result or error to the one that ended it."""
    parts = [(f"data.{name}", value) for name, value in event.data.items()]
    if job and event.id == "1":
        parts += [("input", job.input), ("intent", job.intent), ("identity", job.identity), ("tags", job.tags)]
    if job and job.finished_at and event.type == job.state:
        error = job.error.model_dump(exclude={"next"}) if job.error else {}
        parts += [("result", job.masked_result()), *((f"error.{name}", value) for name, value in error.items())]
    return [*parts, ("type", event.type), ("tool", job and job.tool), ("alias", job and job.alias)]


def _written(value: object) -> str:
    return str(value) if type(value) in (str, int) else canonical.plain(value)


def _labelled(**values: object) -> set[str]:
    return {f"{name} {value}" for name, value in values.items() if value}


def _values(path: str, value: Any) -> dict[str, str]:
    values: list[Text] = []
    _collect(path, value, values, [])
    return dict(values)


def _collect(path: str, value: Any, values: list[Text], names: list[Text]) -> None:
    waiting: list[tuple[str, str | None, Any]] = [(path, None, value)]  # no recursion, since a value may be very deep
    while waiting:
        path, name, value = waiting.pop()
        text = ""
        if isinstance(value, dict):
            waiting += [(f"{path}.{key}", str(key), item) for key, item in reversed(value.items())]
        elif isinstance(value, list):
            waiting += [(f"{path}.{index}", None, value[index]) for index in reversed(range(len(value)))]
        elif value is not None:
            values.append((path, text := _written(value)))
        if name is not None:
            names.append((path, f"{name}: {text}" if 0 < len(text) <= _SHOWN_VALUE else f"{name}:"))
