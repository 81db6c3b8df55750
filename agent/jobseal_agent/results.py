"""How a run ends."""

from pydantic import BaseModel, Field

from jobseal import Artifact, ToolError


class Usage(BaseModel):
    """Of the model's calls and the tools' together, other agents' included."""

    steps: int = 0
    tokens: int = 0
    cost: float = 0


class Action(BaseModel):
    tool: str
    intent: str
    job: str
    state: str


class Answer(BaseModel):
    text: str
    actions: list[Action] = Field(description="The tools that were called, in order.")
    files: list[Artifact] = Field(description="What those made.")
    usage: Usage


class LimitReached(ToolError):
    """The next step would have gone over the run's limit on steps, tokens or cost."""

    next = "See what its children did. Ask for less at a time, or raise the agent's limit."
    limit: str
    usage: Usage


class ModelFailed(ToolError):
    """A call of the model failed for good."""

    next = "Its child job has the details. Mend the cause, and retry the job."
    job: str
    usage: Usage


class NoAnswer(ToolError):
    """The model's answer was still empty or too long after two repairs."""

    next = "See what its children did. Raise `max_answer` or the model's `max_output`, or use another model."
    usage: Usage


class WindowTooSmall(ToolError):
    """What cannot be compacted does not fit the model's window."""

    next = "Shorten the request, the instructions or the skills, give it fewer tools, or set the model's `window`."
