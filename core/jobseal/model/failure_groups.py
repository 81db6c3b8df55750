"""The documents that group failed jobs by their cause."""

from pydantic import BaseModel, Field

from jobseal.base import limits
from jobseal.model.kinds import State


class FailureMessage(BaseModel):
    message: str
    count: int
    example: str = Field(description="The id of the newest job with this message.")


class FailureGroup(BaseModel):
    cause: str
    tool: str
    state: State
    code: str
    message: str = Field(description="Of the newest job in the group.")
    count: int
    example: str = Field(description="The id of that job.")
    with_effects: int = Field(default=0, description="How many of the jobs may have had side effects.")
    distinct_messages: int = Field(default=1, description="How many different messages the jobs have.")
    messages: list[FailureMessage] = Field(default=[], description=f"The {limits.FAILURE_MESSAGES} most common.")


class Failures(BaseModel):
    items: list[FailureGroup] = Field(description="The largest group first.")
    complete: bool = Field(description="False if there were too many jobs to count; narrow the filter.")
