"""The documents about a provider's health."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field


class ProviderInfo(BaseModel):
    name: str
    state: Literal["ready", "offline", "rate_limited", "auth_required", "protocol_error"] = "ready"
    paused: bool = False
    message: str | None = Field(default=None, description="What the last failed call said.")
    since: AwareDatetime | None = None
    retry_at: AwareDatetime | None = Field(default=None, description="When the next probe may go.")
    in_flight: int = 0
    max_in_flight: int | None = None
    rate: float | None = Field(default=None, description="Requests a second, at most.")


class Repair(BaseModel):
    provider: ProviderInfo
    job: str | None = Field(description="The job that runs the repair hook. The hold ends if it succeeds.")
