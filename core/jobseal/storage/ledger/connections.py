"""Connections for the ledger's commands.

redis-py makes the connections, so it handles TLS, ACLs and Sentinel. They are pooled here because that is measurably
cheaper. With redis-py 8.2's own pools, the client used 2.0 times the CPU for one bare command, 1.15 times for a sync
submit, and 1.4 times for 32 async submits at once, which this pool pipelines. A lone async submit cost the same.
This pool can also retire all its connections at once, in every thread and event loop, which a failover needs.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import hiredis
import redis
import redis.asyncio

from jobseal.base.pooling import PerLoop, PerProcess
from jobseal.storage.ledger import pools

T = TypeVar("T")
Command = tuple[Any, ...]
Exchange = Generator[Command, Any, T]
"""Commands that belong on one connection. It is sent their replies, and thrown Redis's errors."""

ASYNC_CONNECTIONS = 16  # for one event loop, however many callers it has
PIPELINE_COMMANDS = 8  # in one write. With more, the loop and Redis would each wait for the other.

_Pipeline = list[tuple[bytes, "asyncio.Future[Any]"]]

# A damaged record may hold any bytes. It must reach verification, and not break the connection.
_OPTIONS = {"decode_responses": True, "encoding_errors": "replace", "max_connections": 2**62}


@dataclass
class _Loop:
    factory: redis.asyncio.ConnectionPool
    idle: list[Any] = field(default_factory=list)
    permits: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(ASYNC_CONNECTIONS))
    filling: _Pipeline = field(default_factory=list)
    senders: set[asyncio.Task[None]] = field(default_factory=set)

    def stop_filling(self, pipeline: _Pipeline) -> None:
        if self.filling is pipeline:
            self.filling = []

    async def disconnect(self) -> None:
        while self.idle:
            await self.idle.pop().disconnect(nowait=True)


class ConnectionPool:
    """When one connection fails, the idle ones are closed with it: they lead to the same dead server."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._idle = PerProcess(list[Any])
        self._loops = PerLoop(lambda: _Loop(pools.async_pool(url, **_OPTIONS)), _Loop.disconnect)
        self._epoch = 0

    def retire(self) -> None:
        """No connection that exists now, in any thread or event loop, carries another command."""
        self._epoch += 1

    def execute(self, exchange: Exchange[T], meanwhile: Callable[[], object] | None = None) -> T:
        """`meanwhile` is called between sending each command and reading its reply."""
        connection = self._take() or self._stamped(self._factory.make_connection())
        try:
            if not connection.is_connected:
                connection.connect()
            command = next(exchange)
            while True:
                self._check_epoch(connection)
                connection.send_packed_command([hiredis.pack_command(command)], check_health=False)
                if meanwhile:
                    meanwhile()
                try:
                    reply = connection.read_response()
                except redis.ResponseError as error:
                    command = exchange.throw(error)
                else:
                    command = exchange.send(reply)
        except StopIteration as done:
            self._idle.get().append(connection)
            return done.value  # type: ignore[no-any-return]
        except BaseException:
            while connection:  # a reply may still be on its way, and the next caller would read it
                connection.disconnect()
                connection = self._take()
            raise

    async def aexecute(self, exchange: Exchange[T]) -> T:
        async with self._borrow(self._loops.get()) as connection:

            async def ask(command: Command) -> Any:
                self._check_epoch(connection)
                await connection.send_packed_command(hiredis.pack_command(command), check_health=False)
                return await connection.read_response()

            return await _drive(exchange, ask)

    async def aexecute_pipelined(self, exchange: Exchange[T]) -> T:
        """For commands that need no connection of their own. Those of several callers go in one write, which
        costs little more than one."""
        return await _drive(exchange, self._enqueue)

    def _enqueue(self, command: Command) -> asyncio.Future[Any]:
        loop, reply = self._loops.get(), asyncio.get_running_loop().create_future()
        if not 0 < len(loop.filling) < PIPELINE_COMMANDS:
            loop.filling = []
            # The task serves many callers and must not end with one caller's job, so it bypasses the loop's task
            # factory and the caller's context.
            task = asyncio.Task(self._send_pipeline(loop, loop.filling), context=Context())
            loop.senders.add(task)
            task.add_done_callback(loop.senders.discard)
        loop.filling.append((hiredis.pack_command(command), reply))
        return reply

    async def _send_pipeline(self, loop: _Loop, pipeline: _Pipeline) -> None:
        failure: Exception = redis.ConnectionError("the event loop is stopping")
        try:
            async with self._borrow(loop) as connection, asyncio.timeout(pools.TIMEOUT):
                loop.stop_filling(pipeline)
                self._check_epoch(connection)
                wanted = [(command, reply) for command, reply in pipeline if not reply.done()]
                await connection.send_packed_command(b"".join(command for command, _ in wanted), check_health=False)
                for _, reply in wanted:
                    try:
                        answer = await connection.read_response(timeout=math.inf)
                    except redis.ResponseError as error:
                        answer = error
                    if not reply.done():
                        (reply.set_exception if isinstance(answer, Exception) else reply.set_result)(answer)
        except Exception as error:
            failure = error
        finally:
            loop.stop_filling(pipeline)
            for _, reply in pipeline:
                if not reply.done():
                    reply.set_exception(failure)

    @asynccontextmanager
    async def _borrow(self, loop: _Loop) -> AsyncIterator[Any]:
        async with loop.permits:
            connection = loop.idle.pop() if loop.idle else self._stamped(loop.factory.make_connection())
            try:
                if not connection.is_connected:
                    await connection.connect()
                yield connection
            except BaseException as error:
                await connection.disconnect(nowait=True)
                if isinstance(error, Exception):
                    await loop.disconnect()
                raise
            loop.idle.append(connection)

    def _stamped(self, connection: Any) -> Any:
        connection.epoch = self._epoch
        return connection

    def _check_epoch(self, connection: Any) -> None:
        if connection.epoch != self._epoch:
            raise redis.ConnectionError("the primary may have changed")

    @cached_property
    def _factory(self) -> redis.ConnectionPool:
        return pools.pool(self._url, **_OPTIONS)

    def _take(self) -> Any:
        try:
            return self._idle.get().pop()
        except IndexError:
            return None


async def _drive(exchange: Exchange[T], ask: Callable[[Command], Awaitable[Any]]) -> T:
    try:
        command = next(exchange)
        while True:
            try:
                reply = await ask(command)
            except redis.ResponseError as error:
                command = exchange.throw(error)
            else:
                command = exchange.send(reply)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
