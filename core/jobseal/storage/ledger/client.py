"""Runs operations on Redis, for sync and async callers, with the checks and the waits that each call asks for."""

import asyncio
import concurrent.futures
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import redis
from redis import exceptions

from jobseal.base.action import Action
from jobseal.storage.ledger import marks, pools, scripts, server
from jobseal.storage.ledger.calls import Call, Operation, Query
from jobseal.storage.ledger.connections import ConnectionPool, Exchange
from jobseal.storage.ledger.keys import Keys
from jobseal.storage.ledger.marks import Marks, MarkStore
from jobseal.storage.ledger.queries import Queries
from jobseal.storage.ledger.retries import Retrier
from jobseal.storage.ledger.rewinds import Rewind, RewindDetector
from jobseal.storage.ledger.server import Server

if TYPE_CHECKING:
    from jobseal.storage.database.engine import Database

T = TypeVar("T")

_SERVER_SECONDS = 5  # how long what is known of the server is trusted
_SENTINEL_SECONDS = 1  # the same under Sentinel, where a primary can be demoted without notice


class Ledger:
    """The client for one app's ledger.

    `marks` returns the store outside Redis in which the ledger's marks are kept. `check_secret` must pass before
    anything sealed is written. `database` returns the one that finished jobs move to, if there is one.
    """

    def __init__(
        self,
        app: str,
        url: str,
        *,
        strict: bool,
        marks: Callable[[], MarkStore],
        check_secret: Callable[[], Operation[None]],
        database: "Callable[[], Database | None] | None",
    ) -> None:
        self.app = app
        self.keys = Keys(app)
        self.url = pools.check(url)
        self.strict = strict
        self._app = app
        self._server: Server | None = None
        self._server_until = 0.0
        self._fit: Server | None = None  # the last that passed its check
        self._pool = ConnectionPool(url)
        self._retrier = Retrier(url, on_failure=self._forget_checks)
        self._sentinel = pools.has_sentinel(url)
        self._replicas: int | None = None
        self._rewinds = RewindDetector(Marks(marks, pools.address(url)), has_database=bool(database))
        self._queries = Queries(database)
        self._check_secret = check_secret
        self._secret_until = 0.0

    @cached_property
    def subscribers(self) -> redis.ConnectionPool:
        return pools.pool(self.url)

    def run(self, operation: Operation[T], *, while_: Callable[[], bool] | None = None) -> T:
        """Raises `redis_unavailable` within five seconds, or keeps trying as long as `while_` holds."""
        reply = None
        while True:
            try:
                call = operation.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            if isinstance(call, Query):
                reply = self._queries.run(call, while_)
                continue
            reply = self._retrier.run(partial(self._call, call), while_)
            if call.starts and (written := self._write_mark(call.starts(reply))):
                with suppress(TimeoutError):
                    written.result(marks.PATIENCE)

    async def arun(self, operation: Operation[T], *, while_: Callable[[], bool] | None = None) -> T:
        reply = None
        while True:
            try:
                call = operation.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            if isinstance(call, Query):
                reply = await self._queries.arun(call, while_)
                continue
            reply = await self._retrier.arun(partial(self._acall, call), while_)
            if call.starts and (written := self._write_mark(call.starts(reply))):
                await asyncio.wait([asyncio.wrap_future(written)], timeout=marks.PATIENCE)

    def action(self, operation: Operation[T], *, while_: Callable[[], bool] | None = None) -> Action[T]:
        return Action(partial(self.run, operation, while_=while_), partial(self.arun, operation, while_=while_))

    @property
    def database(self) -> "Database | None":
        """The one that finished jobs move to, if this process knows of one."""
        return self._queries.database() if self._queries.database else None

    def inspect(self) -> Server:
        return self._retrier.run(lambda: self._pool.execute(self._inspect()))

    async def ainspect(self) -> Server:
        return await self._retrier.arun(lambda: self._pool.aexecute(self._inspect()))

    def check(self) -> Server:
        """For a service that is starting: refuse an unfit server, or a secret that the ledger does not know."""
        known = self.inspect()
        known.check()
        self.run(self._check_secret())
        return known

    @property
    def waits_for_writes(self) -> bool:
        """Whether a write that Redis has acknowledged can still be lost until a durable call follows it."""
        return self._server is None or bool(self._server.barriers())

    def last_rewind(self) -> Rewind | None:
        """Compare the ledger with its marks now, and say when it was last found to have gone back in time."""
        return self._retrier.run(partial(self._compare_marks, starting=False))

    async def alast_rewind(self, *, while_: Callable[[], bool] | None = None) -> Rewind | None:
        comparing = partial(self._compare_marks, starting=False)
        return await self._retrier.arun(lambda: asyncio.wrap_future(marks.in_background(comparing)), while_)

    def _call(self, call: Call) -> Any:
        if self._trusted() is None:
            self._pool.execute(self._inspect())
        if self._needs_checks(call):
            self._run_checks(call)
        return self._pool.execute(self._exchange(call), call.meanwhile)

    async def _acall(self, call: Call) -> Any:
        known = self._trusted() or await self._pool.aexecute(self._inspect_if_stale())
        if self._needs_checks(call):
            await asyncio.wrap_future(marks.in_background(partial(self._run_checks, call)))
        if call.durable and known.barriers():  # a barrier blocks its connection
            return await self._pool.aexecute(self._exchange(call))
        return await self._pool.aexecute_pipelined(self._exchange(call, known))

    def _needs_checks(self, call: Call) -> bool:
        if call.starts or call.detects_rewinds or (call.locates and self._queries.database):
            return self._rewinds.is_due(starting=bool(call.starts))
        return call.seals and (time.monotonic() > self._secret_until or self._rewinds.is_due(starting=False))

    def _run_checks(self, call: Call) -> None:
        """The checks that come before work is admitted or started. They are repeated after each reconnection."""
        if call.admits:  # first, so that nothing is written to an unsuitable server
            self._pool.execute(self._inspect_if_stale()).check()
        if self._rewinds.is_due(starting=bool(call.starts)):
            self._compare_marks(starting=bool(call.starts))
            self._rewinds.hold_back(call)
        if call.seals and time.monotonic() > self._secret_until:
            self._pool.execute(self._inline(self._check_secret()))
            self._secret_until = time.monotonic() + _SERVER_SECONDS

    def _compare_marks(self, *, starting: bool) -> Rewind | None:
        known = self._pool.execute(self._inspect_if_stale())
        return self._pool.execute(self._inline(self._rewinds.compare(known, starting=starting)))

    def _write_mark(self, number: int) -> concurrent.futures.Future[None] | None:
        if not number:
            return None
        # If Redis itself survives a loss of power, the mark does not have to be synced to disk.
        return self._rewinds.started(number, sync=not self._server or bool(self._server.loss_window()))

    def _trusted(self) -> Server | None:
        return self._server if time.monotonic() <= self._server_until else None

    def _inspect_if_stale(self) -> Exchange[Server]:
        return self._trusted() or (yield from self._inspect())

    def _inspect(self) -> Exchange[Server]:
        known = yield from server.inspect(self.keys, strict=self.strict, before=self._server)
        if self._server is None:
            known.check_supported()
        if self._sentinel:
            self._notice_replicas(known.replicas)
        self._rewinds.saw(known)
        trusted = 0 if known.is_replica else _SENTINEL_SECONDS if self._sentinel else _SERVER_SECONDS
        self._server, self._server_until = known, time.monotonic() + trusted
        return known

    def _inline(self, operation: Operation[T]) -> Exchange[T]:
        """Run a whole operation on one connection, with no retries of its own. It must not need the database."""
        reply = None
        while True:
            try:
                call = operation.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            assert isinstance(call, Call)
            reply = yield from self._exchange(call)

    def _exchange(self, call: Call, known: Server | None = None) -> Exchange[Any]:
        known = known or (yield from self._inspect_if_stale())
        if call.admits and known is not self._fit:  # if Redis turns unsuitable later, admitted work may still finish
            known.check()
            self._fit = known
        script = scripts.load(self._app, call.script, call.allow_oom)
        arguments = script.bind(call.arguments)
        if call.starts and self._rewinds.latest_start:
            arguments += ("latest_start", self._rewinds.latest_start)
        try:
            reply = yield ("EVALSHA", script.sha, 0, *arguments)
        except exceptions.NoScriptError:
            reply = yield ("EVAL", script.source, 0, *arguments)
        if call.durable and (barriers := known.barriers()) and call.durable(reply):
            for barrier in barriers:
                try:
                    confirmed = yield barrier
                except exceptions.ResponseError as error:  # the next try finds out what this server allows now
                    raise exceptions.ConnectionError(f"{barrier[0]} failed: {error}") from error
                if (confirmed[0] if isinstance(confirmed, list) else confirmed) < barrier[1]:
                    self._server = replace(known, disk_tried_at=None)
                    raise exceptions.TimeoutError(f"{barrier[0]} did not confirm the write in time")
        return reply

    def _notice_replicas(self, count: int) -> None:
        """A primary that has lost a replica may have lost it to a promotion, and its writes would then be thrown away.

        Until the loss is noticed, WAIT asks for the missing replica and fails, so no write is wrongly confirmed.
        Once it is noticed, the connections are dropped, and new ones ask Sentinel for the primary.
        """
        if self._replicas is None or count < self._replicas:
            self._pool.retire()
        self._replicas = count

    def _forget_checks(self) -> None:
        """After a failure, the next answer may come from another server, or from one that has lost data."""
        self._server_until = self._secret_until = 0.0
        self._rewinds.reconnected()
