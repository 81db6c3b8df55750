"""What to erase, and what an erasure did."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from jobseal.base import limits
from jobseal.base.errors import JobsealError
from jobseal.model import tags
from jobseal.model.bulk import Refusal
from jobseal.model.jobs import JobFilter, Word


class Shown(BaseModel):
    """What one request of a dry run covered."""

    model_config = ConfigDict(extra="forbid")

    jobs: dict[Word, Word] = Field(
        default={},
        max_length=limits.ERASURE_PIECE,
        description="By each selected job's id, a digest of the jobs that go with it.",
    )
    batches: list[Word] = []
    outbox: list[Word] = Field(default=[], description="The jobs that are still rows of an outbox.")
    next_cursor: Word | None = None


class EraseOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cancel: StrictBool = Field(default=False, description="Cancel unfinished jobs, in place of refusing them.")
    dry_run: StrictBool = Field(default=False, description="Only count what would be erased.")
    only: Shown | None = Field(
        default=None, description="The `shown` of the same request's dry run. Nothing else is cancelled or erased."
    )


class Selection(EraseOptions):
    """The jobs that have all of these tags, or belong to this tenant, or both."""

    tag: tags.TagFilter | None = Field(default=None, description="As NAME:VALUE.")
    tenant: str | None = Field(default=None, pattern=limits.NAME_PATTERN)

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.tag or self.tenant):
            raise ValueError("Give a tag or a tenant")
        return self

    @property
    def where(self) -> JobFilter:
        return JobFilter(tag=self.tag, tenant=self.tenant)

    def covers(self, tenant: str | None, own_tags: Mapping[str, Any]) -> bool:
        return self.tenant in (None, tenant) and dict(tags.parse(self.tag or [])).items() <= own_tags.items()


class Erasure(BaseModel):
    dry_run: bool = False
    jobs: int = Field(default=0, description="How many were erased, with their children, retries and cached copies.")
    tools: dict[str, int] = Field(default={}, description="The same jobs, by tool.")
    cancelled: int = Field(default=0, description="How many jobs and batches were cancelled first.")
    batches: int = Field(default=0, description="How many were erased as a whole.")
    files: int = Field(default=0, description="How many were deleted. A dry run does not count files.")
    shared_files: int = Field(default=0, description="How many stay, because something else refers to them.")
    refused: list[Refusal] = Field(default=[], description="The jobs and batches that were left as they are.")
    next_cursor: str | None = Field(default=None, description="Repeat the request with this cursor until it is null.")
    shown: Shown | None = Field(default=None, description="After a dry run. Pass it as `only` to erase just that.")

    def add(self, piece: "Erasure") -> None:
        """Take in what the next piece of the same erasure did."""
        for name in ("jobs", "cancelled", "batches", "files", "shared_files"):
            setattr(self, name, getattr(self, name) + getattr(piece, name))
        self.tools = {tool: self.tools.get(tool, 0) + piece.tools.get(tool, 0) for tool in self.tools | piece.tools}
        self.refused = [*self.refused, *piece.refused]


def erased(id: str) -> JobsealError:
    """For whoever needs the data of an erased job."""
    return JobsealError("job_erased", f"Job {id} has been erased.")
