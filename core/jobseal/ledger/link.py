"""Carries flows to Redis, for sync and async callers. Every script is safe to repeat, so a lost reply is retried."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any, TypeVar

from redis import ConnectionPool, exceptions

from jobseal import local
from jobseal.errors import JobsealError
from jobseal.jobs.backend import Action
from jobseal.ledger import pools, scripts, server
from jobseal.ledger.keys import Keys
from jobseal.ledger.lines import Exchange, Lines
from jobseal.ledger.refusals import refusal
from jobseal.ledger.scripts import Call, Flow
from jobseal.ledger.server import Server

T = TypeVar("T")

PATIENCE = 2.3  # no new try starts after this many seconds
DEADLINE = 4.5
PAUSE = 0.05
_ADMITTING = {"admit", "batch_open", "batch_load", "schedule_tick"}
_SERVER_SECONDS = 5  # how long what is known of the server is trusted
_SENTINEL_SECONDS = 1  # the same, where it may be deposed without a word


class Ledger:
    def __init__(self, app: str, url: str, *, strict: bool) -> None:
        self.keys = Keys(app)
        self.url = pools.check(url)
        self.strict = strict
        self._app = app
        self._server: Server | None = None
        self._server_until = 0.0
        self._lines = Lines(url)
        self._sentinel = pools.has_sentinel(url)
        self._replicas: int | None = None

    @cached_property
    def subscribers(self) -> ConnectionPool:
        return pools.pool(self.url)

    def run(self, flow: Flow[T], *, while_: Callable[[], bool] | None = None) -> T:
        """Raises `redis_unavailable` within five seconds, or keeps trying as long as `while_` holds."""
        reply = None
        while True:
            try:
                call = flow.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            reply = self._persist(partial(self._exchange, call), while_, call.meanwhile)

    async def arun(self, flow: Flow[T], *, while_: Callable[[], bool] | None = None) -> T:
        reply = None
        while True:
            try:
                call = flow.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            reply = await self._apersist(partial(self._acall, call), while_)

    def action(self, flow: Flow[T], *, while_: Callable[[], bool] | None = None) -> Action[T]:
        return Action(partial(self.run, flow, while_=while_), partial(self.arun, flow, while_=while_))

    def inspect(self) -> Server:
        return self._persist(lambda: server.inspect(self.keys), None)

    async def ainspect(self) -> Server:
        return await self._apersist(lambda: self._lines.aconverse(server.inspect(self.keys)), None)

    def _acall(self, call: Call) -> Awaitable[Any]:
        known = self._trusted()
        if known is None or (self.strict and call.durable and known.barriers()):  # a barrier blocks its connection
            return self._lines.aconverse(self._exchange(call))
        return self._lines.aconverse_in_company(self._exchange(call, known))

    def _trusted(self) -> Server | None:
        return self._server if time.monotonic() <= self._server_until else None

    def _exchange(self, call: Call, known: Server | None = None) -> Exchange[Any]:
        if (known := known or self._trusted()) is None:
            known = yield from server.inspect(self.keys)
            if not self._server_until:
                known.check()
            if self._sentinel:
                self._notice_replicas(known.replicas)
            trusted = _SENTINEL_SECONDS if self._sentinel else _SERVER_SECONDS
            self._server, self._server_until = known, time.monotonic() + trusted
        if call.script in _ADMITTING:  # if Redis turns unsuitable later, what was admitted may still finish
            known.check()
        script = scripts.load(self._app, call.script)
        arguments = script.bind(call.arguments)
        try:
            reply = yield ("EVALSHA", script.sha, 0, *arguments)
        except exceptions.NoScriptError:
            reply = yield ("EVAL", script.source, 0, *arguments)
        if self.strict and call.durable and call.durable(reply):
            for barrier in known.barriers():
                confirmed = yield barrier
                if (confirmed[0] if isinstance(confirmed, list) else confirmed) < barrier[1]:
                    raise exceptions.TimeoutError(f"{barrier[0]} did not confirm the write in time")
        return reply

    def _notice_replicas(self, count: int) -> None:
        """A primary that has lost a replica may have lost it to a promotion, and its writes would then be thrown away.

        Until this is seen, WAIT asks for the replica that has gone, and fails. After it, Sentinel is asked afresh.
        """
        if self._replicas is None or count < self._replicas:
            self._lines.retire()
        self._replicas = count

    def _persist(
        self,
        make: Callable[[], Exchange[T]],
        while_: Callable[[], bool] | None,
        meanwhile: Callable[[], object] | None = None,
    ) -> T:
        start = time.monotonic()
        while True:
            try:
                return self._lines.converse(make(), meanwhile)
            except (exceptions.RedisError, OSError) as error:
                time.sleep(self._pause_after(error, start, while_))

    async def _apersist(self, make: Callable[[], Awaitable[T]], while_: Callable[[], bool] | None) -> T:
        start = time.monotonic()
        while True:
            try:
                async with asyncio.timeout(DEADLINE - (0 if while_ else time.monotonic() - start)):
                    return await make()
            except (exceptions.RedisError, OSError) as error:
                await asyncio.sleep(self._pause_after(error, start, while_))

    def _pause_after(self, error: Exception, start: float, while_: Callable[[], bool] | None) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        self._server = None  # whoever answers next may be another server, or one set up differently
        where = pools.address(self.url)
        if isinstance(error, exceptions.OutOfMemoryError):
            raise refusal("redis_full") from error
        if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError) and not while_:
            raise JobsealError(
                "redis_unsuitable", f"Redis at {where} refused access: {error}", "Check JOBSEAL_REDIS_URL."
            ) from error
        if isinstance(error, exceptions.ResponseError) and not _passing(error):
            raise error
        waited = time.monotonic() - start
        if while_() if while_ else waited < PATIENCE:
            return PAUSE if waited < 1 else 4 * PAUSE
        advice = "Start it with `jobseal dev`." if local.read().get("redis_url") == self.url else None
        reason = str(error).rstrip(".") or "no answer in time"
        raise JobsealError("redis_unavailable", f"Redis at {where} is unavailable: {reason}.", advice) from error


def _passing(error: exceptions.ResponseError) -> bool:
    kinds = exceptions.ReadOnlyError | exceptions.MasterDownError | exceptions.NoPermissionError
    return isinstance(error, kinds) or str(error).startswith(("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED", "WAIT"))
