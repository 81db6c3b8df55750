"""What every request to `/v1` passes first: its key is checked, and only then is its body read."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.types import Message, Receive

from jobseal import access, canonical, limits
from jobseal.access import Key, Role
from jobseal.deployment import Deployment
from jobseal.errors import JobsealError
from jobseal.jobs.records import JobFilter
from jobseal.ledger.scripts import Flow
from jobseal_api import problems

T = TypeVar("T")


@dataclass(frozen=True)
class Caller:
    key: Key
    deployment: Deployment

    @property
    def scope(self) -> str | None:
        """The tenant whose jobs it may see, or None for all."""
        return None if self.key.role == "admin" else self.key.tenant

    def tenant(self, named: str | None) -> str:
        if named not in (None, self.key.tenant) and self.key.role != "admin":
            raise JobsealError("forbidden", "Only an admin's key may name another tenant.")
        return named or self.key.tenant

    def narrow(self, where: JobFilter) -> JobFilter:
        """The filter, held to the tenant whose jobs the caller may see."""
        return where.model_copy(update={"tenant": self.tenant(where.tenant) if self.scope else where.tenant})

    def must_be(self, role: Role, to: str) -> None:
        if self.key.role not in (role, "admin"):
            raise JobsealError("forbidden", f"A key with the role `{self.key.role}` may not {to}; `{role}` may.")

    async def run(self, flow: Flow[T]) -> T:
        return await self.deployment.ledger.arun(flow)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["jobseal.caller"]
    return caller


Authenticated = Annotated[Caller, Depends(_caller)]


def router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_GatedRoute, responses=problems.RESPONSES)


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


class _GatedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def gated(request: Request) -> Response:
            deployment: Deployment = request.app.state.deployment
            scheme, _, text = request.headers.get("authorization", "").partition(" ")
            text = text.strip() if scheme.lower() == "bearer" else ""
            key = await deployment.ledger.arun(access.authenticate(deployment.sealer, text))
            request.scope["jobseal.caller"] = Caller(key, deployment)
            if self.body_field:
                # A snapshot is the input in base64, with its quotes escaped.
                request = await _JsonRequest.read(request, 3 * deployment.settings.max_input + 64 * limits.KB)
            return await handle(request)

        return gated


class _JsonRequest(Request):
    """A body that is read as JSON whatever it calls itself, since `curl -d` calls it a form."""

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
