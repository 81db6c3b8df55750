"""A job as callers see it, and what they send to find, retry or resolve one."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypedDict, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from jobseal.base import canonical, limits, scrub
from jobseal.base.errors import JobsealError, field_errors, in_words
from jobseal.model import tags
from jobseal.model.artifact import Artifact, named_in
from jobseal.model.kinds import SETTLED, Resolution, State, Verdict
from jobseal.model.responses import Effects
from jobseal.model.skills import SkillUse

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

Word = Annotated[str, Field(min_length=1, max_length=200)]
Money = Annotated[float, Field(ge=0, le=limits.COST, description="In your own unit, to a trillionth.")]


def checked(model: type[M], subject: str, /, **fields: Any) -> M:
    """A document made from a caller's values, or the refusal that names the wrong ones."""
    try:
        return model(**fields)
    except ValidationError as error:
        wrong = ((".".join(map(str, e["loc"])), in_words(e)) for e in error.errors())
        raise field_errors("invalid_request", subject, wrong) from None


class Progress(BaseModel):
    fraction: float | None = Field(default=None, description="From 0 to 1, if known.")
    message: str | None = None


class JobError(BaseModel):
    code: str
    message: str
    next: str = Field(description="What to do about it.")
    effects: Effects = Field(description="Whether the job, in any attempt, changed something outside jobseal.")
    cause: str = Field(description="Equal for failures with the same cause.")
    details: dict[str, Any] = {}
    traceback: str | None = None

    _raised_with: dict[str, Any] | None = PrivateAttr(default=None)

    def exact_details(self) -> dict[str, Any]:
        """`details` with no secret masked, for a program to act on. Only code that reads the ledger has them so."""
        return self.details if self._raised_with is None else self._raised_with


class Generation(BaseModel):
    phase: Literal["submitting", "polling", "accepting", "cancelling"] | None
    submit_token: str
    ref: Any = Field(description="The provider's reference, once it is known.")


class Provenance(BaseModel):
    job: str
    attempt: int
    tool: str
    version: str
    fingerprint: str
    provider: str | None
    reference: Any = Field(default=None, description="The provider's, if it is under 1 kB.")
    model: str | None = None


class JobWarning(BaseModel):
    """Something went wrong that is no reason to fail the job."""

    code: str
    message: str


class JobArtifact(BaseModel):
    """A file that a job made, and where it came from."""

    name: str
    sha256: str
    size: int
    media_type: str
    attempt: int
    provenance: Provenance

    def reference(self) -> Artifact:
        """The file as an input for another job."""
        return Artifact(sha256=self.sha256, size=self.size, name=self.name, media_type=self.media_type)


class Preflight(BaseModel):
    """What was decided about a call before it was admitted."""

    decision: Verdict
    reason: str
    next: str


class Denial(BaseModel):
    job: str
    by: str
    at: AwareDatetime
    note: str | None = None


class Approval(BaseModel):
    id: str = Field(description="Stands for everything that the job shows. A decision must name it.")
    state: Literal["pending", "approved", "denied", "expired", "withdrawn"]
    expires_at: AwareDatetime = Field(description="For the decision; once it is approved, for the start.")
    decided_by: str | None = None
    decided_at: AwareDatetime | None = None
    note: str | None = None
    authors: list[str] = Field(default=[], description="Who submitted it, or a job that it repeats. None may approve.")
    denials: list[Denial] = Field(default=[], description="Of the earlier jobs that it repeats, oldest first.")


class Ruling(BaseModel):
    """What an approver looked at."""

    model_config = ConfigDict(extra="forbid")

    approval_id: Word
    fingerprint: Word
    note: str | None = Field(default=None, max_length=limits.INTENT_CHARS)


class Message(BaseModel):
    """What a caller told a job that was under way."""

    text: str
    by: str
    at: AwareDatetime


class JobInfo(BaseModel):
    id: str
    tool: str
    alias: str | None = Field(default=None, description="The narrower name under which the tool was called.")
    version: str
    queue: str
    tenant: str
    tags: dict[str, str] = {}
    batch: str | None = Field(default=None, description="Its batch's id.")
    batch_name: str | None = None
    row: int | None = Field(default=None, description="Its place in the batch, from 1.")
    provider: str | None = None
    fallback: str | None = Field(default=None, description="The fallback chat tool that its last attempt used.")
    state: State
    waiting: str | None = Field(default=None, description="Why a job is not moving.")
    behind: str | None = Field(default=None, description="The earlier job with the same key that must end first.")
    pack: str | None = Field(default=None, description="For a packed tool, the pack of its latest attempt.")
    position: int | None = Field(default=None, description="About where it stands among its tool's ready jobs.")
    fingerprint: str
    input: dict[str, Any] | None = Field(description="With defaults filled in. Null if it is erased or damaged.")
    effect: str = "read"
    identity: str | None = Field(default=None, description="The execution identity: what the call acts on.")
    mode: str = "full"
    submitted_by: str = ""
    intent: str | None = Field(default=None, description="Why, in the submitter's words.")
    preflight: Preflight | None = Field(default=None, description="For a dry run, that of the real call.")
    dry_run: bool = False
    timeout: float | None = Field(default=None, description="Seconds for each attempt, or for a generation.")
    priority: int = 0
    attempt: int = 0
    worker: str | None = Field(default=None, description="The worker or poller that has it, or last had it.")
    trace_id: str | None = Field(default=None, description="Of its OpenTelemetry trace.")
    progress: Progress | None = None
    result: Any = None
    result_artifact: str | None = Field(default=None, description="The artifact that holds a large result.")
    cached_from: str | None = Field(default=None, description="The job whose result it got from the cache.")
    saved: float | None = Field(default=None, description="What that job cost, with its children.")
    zones: dict[str, str] = Field(
        default={}, description="The zones of the times in `input` and `result`, by JSON Pointer, as in `/input/at`."
    )
    secret_spans: list[tuple[int, int]] = Field(
        default=[], description="Where the result holds a secret: offsets in its JSON, written as compact ASCII."
    )
    error: JobError | None = Field(default=None, description="Why it stopped, or why its last attempt did.")
    approval: Approval | None = None
    generation: Generation | None = None
    artifacts: list[JobArtifact] = []
    warnings: list[JobWarning] = []
    messages: list[Message] = []
    skills: list[SkillUse] = []
    workflow: bool = False
    step: str | None = Field(default=None, description="The step that needs review, or whose undo does.")
    ending: State | None = Field(default=None, description="While a workflow undoes its steps: how it will end.")
    estimate: float | None = Field(default=None, description="With that of the children it has so far.")
    cost: float | None = Field(default=None, description="With that of its steps and children.")
    after: list[str] = Field(default=[], description="The jobs, and as `batch:ID` the batches, that it runs after.")
    schedule: str | None = None
    scheduled_for: AwareDatetime | None = Field(default=None, description="Its schedule's tick.")
    cancel_requested: bool = False
    parent: str | None = None
    retry_of: str | None = None
    retried_as: str | None = None
    created_at: AwareDatetime
    due_at: AwareDatetime | None = Field(
        default=None, description="When a scheduled job becomes ready, or a wait is over."
    )
    start_by: AwareDatetime | None = None
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    erased_at: AwareDatetime | None = Field(default=None, description="If set, this is only a stub, without its data.")

    @property
    def settled(self) -> bool:
        """Final, or waiting for a review: nothing more happens by itself."""
        return self.state in SETTLED

    def masked_result(self) -> Any:
        """`result` with the secrets that its worker knew masked, for a log, a dashboard or a model's prompt."""
        if not self.secret_spans:
            return self.result
        text = canonical.plain(self.result)
        if self.result_artifact and len(text) <= limits.INLINE_RESULT_BYTES:
            return self.result  # only the reference to a large one
        masked = scrub.without(text, self.secret_spans)
        try:
            return json.loads(masked)
        except ValueError:  # there were too many to list, so it is cut short
            return masked

    def artifact(self, name: str) -> JobArtifact:
        for artifact in self.artifacts:
            if artifact.name == name:
                return artifact
        names = ", ".join(artifact.name for artifact in self.artifacts[:10]) or "none"
        raise self._no_file(f"The job has no artifact `{name[:200]}`.", f"It has: {names}.")

    def input_file(self, sha256: str, name: str) -> Artifact:
        for file in named_in(self.input):
            if (file.sha256, file.name) == (sha256, name):
                return file
        raise self._no_file(
            f"The job's input has no file `{name[:200]}` with that hash.", "Take both from its `input`."
        )

    def _no_file(self, message: str, next: str) -> JobsealError:
        if self.erased_at:
            return JobsealError("job_erased", f"Job {self.id} has been erased, and its files with it.")
        return JobsealError("artifact_not_found", message, next)


class Event(BaseModel):
    id: str = Field(description="A cursor: pass it as `cursor` or `Last-Event-ID` to read on from here.")
    type: str = Field(description="A state's name, or `progress`, `log`, `artifact`, `phase` and so on.")
    at: AwareDatetime
    attempt: int
    data: dict[str, Any] = {}


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = Field(description="Null on the last page.")


class JobFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    state: State | None = None
    tool: Word | None = None
    tenant: Word | None = None
    batch: Word | None = Field(default=None, description="Its id or name.")
    parent: Word | None = None
    cached_from: Word | None = Field(default=None, description="The job whose result it got from the cache.")
    tag: tags.TagFilter | None = Field(default=None, description="As NAME:VALUE. A job must have all of them.")
    held: bool | None = Field(default=None, description="With true, only jobs that wait to be released.")
    code: Word | None = Field(default=None, description="The error's code.")
    cause: Word | None = Field(default=None, description="The cause of the error, or of its group.")
    since: AwareDatetime | None = Field(default=None, description="It reached its state at or after this time.")
    until: AwareDatetime | None = Field(default=None, description="It reached its state before this time.")

    @property
    def tags(self) -> dict[str, str]:
        return dict(tags.parse(self.tag or []))


class Where(TypedDict, total=False):
    """A `JobFilter` as Python's callers give it."""

    state: State | None
    tool: str | None
    tenant: str | None
    batch: str | None
    parent: str | None
    code: str | None
    tags: Mapping[str, str | int] | None
    since: datetime | None
    until: datetime | None


def job_filter(where: Where) -> JobFilter:
    given = {name: value for name, value in where.items() if name != "tags"}
    return checked(JobFilter, "Bad filter", **{"tag": tags.as_filter(where.get("tags"))} | given)


class RetryOptions(BaseModel):
    """A retry resumes: it keeps the steps and children that succeeded."""

    model_config = ConfigDict(extra="forbid")

    confirm: bool = Field(default=False, description="Accept that what may have had effects is repeated.")
    fresh: bool = Field(default=False, description="Keep nothing, and run every step and child again.")
    from_step: str | None = Field(
        default=None, min_length=1, max_length=1000, description="Redo this and all after it."
    )
    input: dict[str, Any] | None = Field(default=None, description="Arguments to change.")
    fingerprint: str | None = Field(
        default=None, max_length=100, description="From its retry plan. A retry that would repeat others is refused."
    )


class Decision(BaseModel):
    """How to settle a job that needs review."""

    model_config = ConfigDict(extra="forbid")

    attempt: int = Field(ge=0, le=2**31, description="The attempt that you reviewed.")
    outcome: Resolution
    result: Any = Field(
        default=None, description="With `succeeded`: the job's result, or that of the step under review."
    )
    ref: Any = Field(default=None, description="With `attach`: the provider's reference to go on polling.")


class SignedUrl(BaseModel):
    url: str
    expires_at: AwareDatetime
