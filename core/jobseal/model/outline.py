"""The parts of a job that a search looks in, under the names that they have in `HistoryRecord`, `JobInfo` and `Event`.

Every finished job is indexed, and these take a small part of the time that those documents take to build.
"""

from datetime import datetime
from typing import Any, NamedTuple

from jobseal.model.jobs import Event, Generation, JobArtifact, JobError, JobInfo


class EventOutline(NamedTuple):
    id: str
    type: str
    at: datetime
    data: dict[str, Any]


class JobOutline(NamedTuple):
    id: str
    tool: str
    version: str
    state: str
    fingerprint: str
    tags: dict[str, str]
    input: dict[str, Any] | None
    identity: str | None
    result: Any
    error: JobError | None
    generation: Generation | None
    artifacts: list[JobArtifact]
    finished_at: datetime | None
    alias: str | None
    batch: str | None
    batch_name: str | None
    cached_from: str | None
    intent: str | None
    parent: str | None
    provider: str | None
    waiting: str | None

    def masked_result(self) -> Any:
        """A job whose result holds a secret has no outline."""
        return self.result


class Outline(NamedTuple):
    tenant: str | None
    job: JobInfo | JobOutline
    events: list[Event] | list[EventOutline]
