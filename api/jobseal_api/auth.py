"""Authentication for `/v1`. A request's key is checked before its body is read."""

from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, cast

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.types import Message, Receive

from jobseal.base import canonical, limits, tracing
from jobseal.base.errors import JobsealError, is_denial
from jobseal.catalog.spec import Spec
from jobseal.deployment import Deployment
from jobseal.model.actor import Actor
from jobseal.model.history import Query
from jobseal.model.jobs import JobFilter
from jobseal.model.options import Options
from jobseal.model.tools import ToolInfo
from jobseal.services import access
from jobseal.services.access import Key, Role
from jobseal.storage.ledger import Operation, journal
from jobseal_api import problems

T = TypeVar("T")
Filter = TypeVar("Filter", bound=JobFilter | Query)

_SUBMITS = {"submit_job", "submit_tool_job", "retry_job", "submit_batch"}


@dataclass(frozen=True)
class Caller:
    key: Key
    deployment: Deployment

    @property
    def actor(self) -> Actor:
        return self.key.actor

    @property
    def scope(self) -> str | None:
        """The tenant whose jobs the caller may see, or None for all tenants."""
        return self.actor.scope

    def tenant(self, named: str | None) -> str:
        if named not in (None, self.key.tenant) and self.key.role != "admin":
            raise JobsealError("forbidden", "Only an admin's key may name another tenant.")
        return named or self.key.tenant

    def narrow(self, where: Filter) -> Filter:
        """The filter, restricted to the tenant whose jobs the caller may see."""
        tenant = self.tenant(where.tenant) if self.scope else where.tenant
        return cast(Filter, where.model_copy(update={"tenant": tenant}))

    def must_be(self, role: Role, to: str) -> None:
        if self.key.role not in (role, "admin"):
            raise JobsealError("forbidden", f"A key with the role `{self.key.role}` may not {to}; `{role}` may.")

    def must_manage(self, to: str) -> None:
        """For a change that reaches the jobs of any tool, whatever their mode."""
        self.must_be("admin", to)
        if self.key.mode != "full" or self.key.tools is not None:
            message = f"A key that is limited to a mode or to some tools may not {to}, which reaches any tool's jobs."
            raise JobsealError("forbidden", message, "Use an admin's key with the mode `full` and every tool.")

    def must_cover(self, tool: str, mode: str, subject: str) -> None:
        """For changing a batch or a schedule, which submits the tool's jobs in `mode`."""
        with suppress(JobsealError):  # a tool that is gone may have had side effects
            if self.deployment.catalog.get(tool).declared.effect == "read":
                return
        self.actor.must_cover(mode, subject)

    def may_call(self, tool: ToolInfo) -> bool:
        return self.actor.may_use(tool.name) or self.actor.may_use((tool.alias_of or "").partition("@")[0])

    def spec(self, tool: str) -> Spec:
        """Look up a tool that the key may use. A key limited to some tools cannot learn whether others exist."""
        try:
            spec = self.deployment.catalog.get(tool)
        except JobsealError:
            self.actor.must_have(tool.partition("@")[0][:130])
            raise
        self.actor.must_have(spec.alias.base.name if spec.alias else spec.name, spec.name)
        if spec.declared.internal:
            self.must_be("admin", "use an internal tool")
        return spec

    def options(self, tenant: str | None) -> Options:
        return Options(tenant=self.tenant(tenant), principal=self.key.principal, mode=self.key.mode)

    def check_overrides(self, given: Mapping[str, Any], queue: str, timeout: float) -> None:
        """The code's `queue` and `timeout` bound what a job may use, and a pause holds only the jobs of its queue."""
        if given.get("queue", queue) != queue:
            self.must_be("admin", "choose a job's queue")
        if given.get("timeout", 0) > timeout:
            self.must_be("admin", f"raise a job's timeout above {timeout:g} s")

    async def acted(self, type: str, /, **data: Any) -> None:
        await self.run(journal.acted(type, self.key.principal, **data))

    async def run(self, operation: Operation[T]) -> T:
        return await self.deployment.ledger.arun(operation)


async def authenticate(request: Request) -> Caller:
    deployment: Deployment = request.app.state.deployment
    scheme, _, text = request.headers.get("authorization", "").partition(" ")
    text = text.strip() if scheme.lower() == "bearer" else ""
    return Caller(await deployment.ledger.arun(access.authenticate(deployment.sealer, text)), deployment)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["jobseal.caller"]
    return caller


Authenticated = Annotated[Caller, Depends(_caller)]


def router(tag: str, prefix: str = "/v1") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=_AuthenticatedRoute, responses=problems.RESPONSES)


def signed_router(tag: str) -> APIRouter:
    """For routes whose requests carry a signature in place of a key."""
    return APIRouter(tags=[tag], responses=problems.RESPONSES)


def limited(request: Request, limit: int) -> Receive:
    """The request's body, refused as soon as it is known to be too large."""
    refusal = JobsealError("too_large", f"The request's body is over the limit of {limit:,} bytes.")
    declared, received = request.headers.get("content-length", ""), 0
    if declared.isdecimal() and int(declared) > limit:
        raise refusal

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise refusal
        return message

    return receive


class _AuthenticatedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def authenticated(request: Request) -> Response:
            caller = request.scope["jobseal.caller"] = await authenticate(request)
            try:
                if self.body_field:
                    # A snapshot is the input in base64, with its quotes escaped.
                    limit = 3 * caller.deployment.settings.max_input + 64 * limits.KB
                    request = await _JsonRequest.read(request, limit)
                with tracing.continuing(request.headers.get("traceparent")):
                    return await handle(request)
            except JobsealError as error:
                await self._journal(caller, request, error)
                raise
            except RequestValidationError as invalid:
                await self._journal(caller, request, problems.bad_request(invalid))
                raise

        return authenticated

    async def _journal(self, caller: Caller, request: Request, error: JobsealError) -> None:
        """Record in the journal every denied request, and every submit that made no job."""
        if is_denial(error) or (self.name in _SUBMITS and error.status < 500):
            body = getattr(request, "value", None)
            about = {"tool": body.get("tool") if isinstance(body, dict) else None}
            if self.name == "submit_tool_job":
                about["tool"] = request.path_params["name"]
            about["request"] = f"{request.method} {request.scope['path']}"
            with suppress(JobsealError):  # the refusal itself is what the caller needs to hear
                await caller.run(journal.refused(error, caller.key.principal, caller.key.tenant, **about))


class _JsonRequest(Request):
    """A request whose body is read as JSON whatever its content type, because `curl -d` labels it as a form."""

    value: Any = None

    @classmethod
    async def read(cls, original: Request, limit: int) -> "_JsonRequest":
        headers = [header for header in original.scope["headers"] if header[0] != b"content-type"]
        original.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        request = cls(original.scope, limited(original, limit))
        if body := await request.body():
            request.value = canonical.parse(body)
        return request

    async def json(self) -> Any:
        return self.value
