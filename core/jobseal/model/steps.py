"""A job's journal: what its steps, waits and undos have come to, as it is stored and as callers see it."""

from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from jobseal.base import limits
from jobseal.model.jobs import JobError
from jobseal.model.kinds import FINAL, Effect, Resolution
from jobseal.model.responses import Effects

StepKind = Literal["step", "undo", "child", "signal", "sleep"]
StepState = Literal["running", "waiting", "needs_review", "succeeded", "failed", "cancelled", "undone"]
EntryKind = Literal[StepKind, "link", "failure"]
"""A `link` is a signal's URL. A `failure` says that the job went on after one of its children had failed."""
EntryState = Literal["unstarted", "started", "waiting", "succeeded", "failed"]


class Failure(BaseModel):
    """A step's error, with what it takes to raise it again."""

    code: str
    cause: str
    body: dict[str, Any]  # as a job's error is stored
    type: str | None = None  # the class of a `ToolError`
    unexpected: bool = False


class Entry(BaseModel):
    """One thing that a job has begun. Times are in milliseconds, and a function is written `module:name`."""

    model_config = ConfigDict(frozen=True, cache_strings="keys")  # see `base/stored_json.py`

    id: str
    kind: EntryKind
    name: str = ""
    state: EntryState = "unstarted"
    begun: int = 0  # these two count in one sequence, so that a replay can follow the same order
    ended: int = 0
    started_at: int = 0
    ended_at: int = 0
    due: int | None = None  # when a sleep, a wait or a pause between tries is over
    # A step, an undo or a child
    function: str = ""  # its name, without a key or a count
    keyed: bool = False
    input: str = ""  # a digest
    effect: Effect = "read"
    repeatable: bool = True
    source: str = ""
    undo: str | None = None  # empty if the function cannot be imported
    undo_options: dict[str, Any] = Field(default_factory=dict)  # those of `ctx.step` that the undo was given
    job: str = ""  # the child that an undo is for
    token: str = ""  # its `submit_token`
    attempt: int = 0
    lease: str = ""
    tries: int = 0
    failures: int = 0  # the tries that have used a retry
    effects: Effects = "none"  # of the tries that did not succeed
    cost: float = 0
    # Its outcome
    result: str | None = None  # JSON
    file: str | None = None  # JSON: the artifact that holds a large result
    zones: dict[str, str] = Field(default_factory=dict)
    secret_spans: list[tuple[int, int]] = Field(default_factory=list)
    failure: Failure | None = None
    handled: bool = False  # the job went on after this failure
    fatal: bool = False  # this failure ended an attempt
    # A signal
    taken: tuple[str, int] | None = None  # the job that it was sent to, and its number there
    # Set for an entry of a job that this one resumes
    kept_from: str | None = None
    loose: bool = False  # a call with another input may take its place

    @property
    def settled(self) -> bool:
        return self.state in ("succeeded", "failed")

    @property
    def undo_id(self) -> str:
        return f"undo {self.id}"

    @property
    def may_need_undoing(self) -> bool:
        unsure = self.state == "started" or (not self.settled and self.effects != "none")
        return self.undo is not None and (self.kind == "child" or self.state == "succeeded" or unsure)

    def but(self, **changes: Any) -> "Entry":
        return self.model_copy(update=changes)


class Reported(BaseModel):
    """How much a job's own code has reported. A replay sends only what goes beyond it."""

    log: int = 0
    progress: int = 0
    chunk: int = 0
    used: int = 0
    charged: int = 0  # in trillionths
    waits: int = 0  # for children, up to the one at which it stopped


class Head(BaseModel):
    """It is sealed with each write, so that an entry cannot be removed or put back unnoticed."""

    number: int = 0  # of writes
    checksum: int = 0
    attempt: int = 0
    reported: Reported = Reported()


class Child(NamedTuple):
    """What a replay needs to know of a child. `result` is there only if it is small and plain."""

    place: str
    first: str  # its id, before any retry or replacement
    id: str
    tool: str
    input: str
    key: str
    effect: str
    kind: str
    repeatable: bool
    state: str  # empty if the job is no longer stored
    effects: bool
    seq: int
    changed: int
    resumable: bool
    stopping: bool
    result: str | None

    @property
    def ended(self) -> bool:
        return self.state in FINAL


class StepVerdict(BaseModel):
    """What a reviewer decided about a step."""

    attempt: int
    outcome: Resolution
    result: str
    by: str


class Signal(BaseModel):
    value: str  # JSON
    by: str
    nonce: str


class Step(BaseModel):
    """A step, an undo, a child or a wait of a workflow."""

    name: str = Field(description="Its function's name, with `#2` for a second call or `[KEY]` for a key.")
    kind: StepKind
    state: StepState
    effect: Effect
    tries: int
    result: Any = Field(default=None, description="Null if it is too large for the journal.")
    error: JobError | None = None
    cost: float | None = None
    job: str | None = Field(default=None, description="For a child, its id.")
    kept_from: str | None = Field(default=None, description="The earlier job that did it, if this one resumes that.")
    started_at: AwareDatetime
    finished_at: AwareDatetime | None = None
    due_at: AwareDatetime | None = Field(default=None, description="When a wait runs out, or the next try is made.")


class Timeline(BaseModel):
    """A stretch of a workflow's steps."""

    items: list[Step] = Field(description="A child's result is left out. Read it from the child.")
    skipped: int = Field(description="How many matching steps come before these.")
    counts: dict[str, int] = Field(description="How many steps the whole workflow has in each state.")


class PlannedStep(BaseModel):
    name: str
    kind: StepKind
    state: StepState = Field(description="In the job that is to be retried.")
    effect: Effect


class PlannedSteps(BaseModel):
    count: int
    items: list[PlannedStep] = Field(description=f"The first {limits.PAGE_ITEMS}.")


class RetryPlan(BaseModel):
    """What a retry would do with what the workflow has begun. Whatever it has not reached yet runs as usual."""

    again: PlannedSteps = Field(description="These run, or wait, again. A child that runs again resumes too.")
    if_changed: PlannedSteps = Field(
        description="These followed something that was undone. Each is kept, unless it is now called with another "
        "input. A read then runs again. A write does so if the retry is confirmed, and otherwise needs review."
    )
    kept: PlannedSteps = Field(description="Their outcomes come from the journal.")
    repeats: list[str] = Field(description=f"What runs again and may have had effects, up to {limits.PAGE_ITEMS}.")
    needs_confirmation: bool
    fingerprint: str = Field(description="Stands for all that it would repeat. Give it to the retry.")


class ExpectedSignal(BaseModel):
    name: str
    awaited: bool = Field(description="Whether the workflow waits for it at this moment.")
    value_schema: dict[str, Any] | None = Field(description="A JSON Schema, if the value's type is known.")
