"""What a request about many jobs did to each of them."""

from pydantic import BaseModel, Field

from jobseal.model.jobs import JobInfo


class Refusal(BaseModel):
    id: str
    code: str
    message: str
    next: str | None = None


class Unchanged(BaseModel):
    id: str
    message: str = Field(description="Such as `Already succeeded.`")


def why_not_cancelled(before: JobInfo, after: JobInfo) -> str | None:
    """What kept a cancel from changing the job, judging by how it stood before and after."""
    if before.finished_at or after.state in ("succeeded", "failed"):
        return f"Already {after.state}."
    if before.state == after.state and before.ending:
        return f"Already undoing its steps, to end as {before.ending}."
    return "Already told to stop." if before.state == after.state and before.cancel_requested else None


class BulkOutcome(BaseModel):
    items: list[JobInfo] = Field(description="The jobs that the request changed, or the new jobs of a retry.")
    unchanged: list[Unchanged] = Field(default=[], description="The jobs for which there was nothing left to do.")
    refused: list[Refusal]
    next_cursor: str | None = Field(description="Repeat the request with this cursor until it is null.")
