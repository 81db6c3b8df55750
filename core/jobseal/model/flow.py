"""The documents of flow control."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from jobseal.base import canonical, limits
from jobseal.model.jobs import Money

_MULTIPLES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}


def parse_rate(rate: str) -> tuple[int, int]:
    """How many starts, in how many milliseconds."""
    form = re.fullmatch(r"([1-9]\d{0,6})/([1-9]\d{0,3})?([smhd])", rate, re.ASCII)
    if not form or int(form[1]) > limits.RATE:
        raise ValueError(f'Must be like "5/s", "500/m", "100/10s" or "1000/d", with at most {limits.RATE:,}')
    return int(form[1]), int(form[2] or 1) * limits.SECONDS_IN[form[3]] * 1000


def parse_tokens(rate: str) -> tuple[int, int]:
    """How many tokens, in how many milliseconds."""
    form = re.fullmatch(r"(\d{1,13}(?:\.\d{1,9})?)([kKMB]?)/([1-9]\d{0,3})?([smhd])", rate, re.ASCII)
    count = Decimal(form[1]) * _MULTIPLES[form[2]] if form else 0
    if not form or count % 1 or not 1 <= count <= limits.TOKENS:
        raise ValueError(f'Must be like "30000/m", "200k/m", "5k/10s" or "1.5M/d", with 1 to {limits.TOKENS:,} tokens')
    return int(count), int(form[3] or 1) * limits.SECONDS_IN[form[4]] * 1000


Rate = Annotated[str, AfterValidator(lambda rate: parse_rate(rate) and rate)]
TokenRate = Annotated[str, AfterValidator(lambda rate: parse_tokens(rate) and rate)]
Count = Annotated[int, Field(ge=1, le=10**9)]


class Limit(BaseModel):
    """As the code declares it."""

    name: str = Field(pattern=limits.NAME_PATTERN)
    rate: Rate | None = None
    concurrency: Count | None = None
    tokens: TokenRate | None = None
    per: str | None = Field(default=None, description="`tenant`, or the parameter whose each value has its own.")
    ordered: bool = Field(default=False, description="Its jobs run one at a time, in the order of their submission.")

    @model_validator(mode="after")
    def _one_at_a_time(self) -> Self:
        if self.ordered and self.concurrency != 1:
            raise ValueError("An `ordered` limit runs one job at a time, so it needs `concurrency=1`")
        return self


def limiter_name(limit: Limit, key: Any) -> str:
    """A value may be private or long, so only its digest names the limiter."""
    return f"{limit.name}:{canonical.digest(key if isinstance(key, str) else canonical.dumps(key))[:16]}"


def provider_limit(provider: str) -> str:
    """The name of the limit that counts a provider's tokens."""
    return f"{provider}.tokens"


class LimitChange(BaseModel):
    """A field that is left out is as the code declares it, and null means no limit."""

    model_config = ConfigDict(extra="forbid")

    key: str | None = Field(default=None, max_length=1000, description="For only this tenant, or this value.")
    rate: Rate | None = None
    concurrency: Count | None = None
    tokens: TokenRate | None = None


class Allowance(BaseModel):
    """Null means no limit."""

    rate: str | None
    concurrency: int | None
    tokens: str | None


class LimitInfo(Limit):
    """As it is in force."""

    key: str | None = None
    changed: bool = Field(description="Whether an operator has set it apart from the code.")
    overridden: list[str] = Field(description="Which of `rate`, `concurrency` and `tokens` an operator has set.")
    otherwise: Allowance = Field(description="What applies without that: the code's values, or for a key its limit's.")
    running: int | None = Field(description="Null for a limit that has many keys.")
    tokens_used: int | None = Field(default=None, description="Used or held in the last period. Null as `running` is.")


WebhookReader = Callable[[Mapping[str, str], bytes], Awaitable[str | None]]
"""Verifies a provider's webhook, and gives the provider's id of the job that it is about."""

REPAIR = "_repair."  # the names of the tools that run providers' repair hooks begin with this


@dataclass
class ProviderSettings:
    """A provider as the code declares it. A limit of 0 is no limit."""

    max_in_flight: float = 0
    interval: float = 0  # milliseconds between requests
    read_webhook: WebhookReader | None = None


class Backlog(BaseModel):
    """The ready jobs of one tool that wait for one reason."""

    tool: str
    service: Literal["worker", "poller"] = Field(description="Which kind of service runs them.")
    depth: int
    oldest_at: AwareDatetime
    waiting: str


class QueueInfo(BaseModel):
    name: str
    paused: bool
    slots: int = Field(description="Of the live workers that serve it.")
    polled: bool = Field(description="Whether it has generations, and a live poller for them.")
    depth: int | None = Field(description="Its ready jobs. Only an admin is told this and the next.")
    tools: list[Backlog] | None


class TenantChange(BaseModel):
    """A field that is left out stays as it is, and null removes it."""

    model_config = ConfigDict(extra="forbid")

    budget: Money | None = None
    max_backlog: Count | None = None
    reset_spent: bool = False


class TenantInfo(BaseModel):
    name: str
    backlog: int = Field(description="Its jobs that have not ended.")
    max_backlog: int | None
    budget: float | None
    spent: float = Field(description="Since its budget was first set, or last reset.")
    reserved: float
