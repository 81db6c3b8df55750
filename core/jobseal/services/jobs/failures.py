"""Grouping the jobs that failed or need review by their cause."""

from collections import Counter
from dataclasses import dataclass, field

from jobseal.base import limits
from jobseal.model import causes
from jobseal.model.failure_groups import FailureGroup, FailureMessage, Failures
from jobseal.model.jobs import JobError, JobFilter, JobInfo
from jobseal.model.views import Stored
from jobseal.storage.ledger import Operation, jobs


def grouped(where: JobFilter, home: str | None = None) -> Operation[Failures]:
    """Jobs that were retried or erased are left out."""
    groups: dict[tuple[str, str, str], _Group] = {}
    complete = True
    for state in [where.state] if where.state else ["needs_review", "failed"]:
        in_state, cursor = where.model_copy(update={"state": state}), None
        for _ in range(limits.FAILURES_COUNTED // limits.PAGE_ITEMS):
            found, cursor = yield from jobs.page(in_state, cursor, limits.PAGE_ITEMS, home)
            for job in map(Stored.info, found):
                if job.error and not (job.retried_as or job.erased_at):
                    groups.setdefault((job.state, job.tool, causes.of_group(job.error)), _Group(job, job.error)).add(
                        job, job.error
                    )
            if cursor is None:
                break
        complete &= cursor is None
    shown = sorted((group.shown() for group in groups.values()), key=lambda group: -group.count)
    return Failures(items=shown, complete=complete)


@dataclass
class _Group:
    newest: JobInfo
    error: JobError
    with_effects: int = 0
    messages: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, job: JobInfo, error: JobError) -> None:
        self.with_effects += error.effects != "none"
        self.messages[error.message] += 1
        self.examples.setdefault(error.message, job.id)

    def shown(self) -> FailureGroup:
        return FailureGroup(
            cause=causes.of_group(self.error),
            tool=self.newest.tool,
            state=self.newest.state,
            code=self.error.code,
            message=self.error.message,
            count=self.messages.total(),
            example=self.newest.id,
            with_effects=self.with_effects,
            distinct_messages=len(self.messages),
            messages=[
                FailureMessage(message=message, count=count, example=self.examples[message])
                for message, count in self.messages.most_common(limits.FAILURE_MESSAGES)
            ],
        )
