"""Language models, and the internal tool whose jobs are the calls of one."""

import inspect
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from jobseal import App, Artifact, Context, Tool
from jobseal.providers.chat import IMAGE_TOKENS, ChatAccount, tokens_in

OPENAI = "https://api.openai.com/v1"

Phase = Literal["decide", "refine", "respond", "describe"]


class Prompt(BaseModel):
    """What a model is asked."""

    phase: Phase
    system: str
    user: str
    json_schema: dict[str, Any] | None = Field(default=None, description="Strict. Null where the answer is prose.")
    images: list[Artifact] = []
    max_output: int


class Reply(BaseModel):
    """What it said. Counts that are left out are estimated, and the cost follows from the model's `price`."""

    text: str
    input_tokens: int | None = Field(default=None, ge=0)
    output_tokens: int | None = Field(default=None, ge=0)
    cost: float | None = Field(default=None, ge=0)
    truncated: bool = False


@dataclass(frozen=True)
class Model:
    """A model at an OpenAI-compatible endpoint, by its name; or a function of your own.

    The function, `def` or `async def`, takes a `Prompt`, after a `Context` if it likes, and gives a `Reply`, text,
    or a dict that stands for JSON.

    base_url:   the default is OPENAI_BASE_URL, or else OpenAI's.
    credential: the secret that is its key. Unless `base_url` is given, the default is OPENAI_API_KEY.
    window:     tokens that a prompt and its reply may have together.
    vision:     it takes images.
    timeout:    seconds for one call, which is tried `retries` more times.
    price:      of a million input tokens, and of a million output tokens.
    provider:   whose health and limits hold its calls. The default is the endpoint's host. An `OpenAI` or `Anthropic`
                account also gives the endpoint, its API and its credential.
    limit:      as for a tool.
    extra:      further fields for each request, such as `temperature`.
    """

    source: str | Callable[..., Any]
    _: KW_ONLY
    base_url: str | None = None
    credential: str | None = None
    window: int = 128_000
    max_output: int = 4096
    vision: bool = False
    timeout: float = 120
    retries: int = 2
    price: tuple[float, float] | None = None
    provider: str | ChatAccount | None = None
    limit: str | Sequence[str] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.source, str) or callable(self.source)):
            raise TypeError("A model is a name at an endpoint, or a function that takes a Prompt.")
        if not 0 < self.max_output < self.window:
            raise ValueError(f"`max_output` ({self.max_output}) must leave room for a prompt in the `window`.")
        if self.base_url and not re.match("https?://[^/]", self.base_url):
            raise ValueError(f"`base_url` must be like {OPENAI}.")
        if isinstance(self.provider, ChatAccount) and (self.base_url or self.credential):
            raise ValueError("The account in `provider` has its own `base_url` and `credential`. Give them there.")


def endpoint_of(model: Model) -> str:
    return (model.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI).rstrip("/")


def provider_of(model: Model) -> str | None:
    """The provider's name. It never depends on the environment, because every process must agree on it."""
    if isinstance(model.provider, ChatAccount):
        return model.provider.provider.name
    if model.provider or callable(model.source):
        return model.provider
    host = urlsplit(model.base_url or "//openai").netloc.rpartition("@")[2]
    return re.sub(r"[^A-Za-z0-9.]+", "-", host).strip("-.")[:50]


def cost_of(model: Model, input_tokens: int, output_tokens: int) -> float:
    each_input, each_output = model.price or (0, 0)
    return (input_tokens * each_input + output_tokens * each_output) / 1e6


def estimate(prompt: Prompt) -> int:
    schema = json.dumps(prompt.json_schema) if prompt.json_schema else ""
    return tokens_in(prompt.system + prompt.user + schema) + IMAGE_TOKENS * len(prompt.images)


def register(app: App, model: Model, **options: Any) -> Tool[..., Reply]:
    """A call changes nothing, so it is `read`: after a crash it is made again, and never needs a review."""
    from jobseal_agent import chat

    source: Callable[..., Any] = chat.Endpoint(model, app).complete if isinstance(model.source, str) else model.source
    parameters = inspect.signature(source).parameters.values()
    takes_context = sum(each.default is each.empty and each.kind < each.VAR_POSITIONAL for each in parameters) > 1

    def start(ctx: Context, prompt: Prompt, form: str, user: Artifact | None) -> Any:
        text = user.read().decode() if user else prompt.user
        whole = prompt.model_copy(update={"user": text, "json_schema": json.loads(form)})
        return source(ctx, whole) if takes_context else source(whole)

    def settle(ctx: Context, said: Any, tokens: int) -> Reply:
        reply = said if isinstance(said, Reply) else Reply(text=json.dumps(said) if isinstance(said, dict) else said)
        used = reply.input_tokens or tokens, reply.output_tokens or tokens_in(reply.text)
        cost = cost_of(model, *used) if reply.cost is None and model.price else reply.cost
        ctx.used(tokens=sum(used))
        if cost is not None:
            ctx.charge(cost)
        return reply.model_copy(update={"input_tokens": used[0], "output_tokens": used[1], "cost": cost})

    def call(ctx: Context, prompt: Prompt, form: str, tokens: int, user: Artifact | None = None) -> Reply:
        return settle(ctx, start(ctx, prompt, form, user), tokens)

    async def acall(ctx: Context, prompt: Prompt, form: str, tokens: int, user: Artifact | None = None) -> Reply:
        return settle(ctx, await start(ctx, prompt, form, user), tokens)

    is_async = inspect.iscoroutinefunction(source) or inspect.iscoroutinefunction(type(source).__call__)
    return app.tool(
        effect="read",
        internal=True,
        timeout=model.timeout,
        retries=model.retries,
        provider=provider_of(model),
        limit=model.limit,
        cost=(lambda tokens: cost_of(model, tokens, model.max_output)) if model.price else None,
        tokens=lambda tokens: tokens + model.max_output,
        **options,
    )(acall if is_async else call)
