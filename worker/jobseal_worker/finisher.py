"""Finishes many attempts or phase calls in one script, so that they share its cost and its write to the disk."""

import asyncio
from contextvars import Context

from jobseal.base import limits
from jobseal.storage.ledger import attempts
from jobseal.storage.ledger.attempts import Finished
from jobseal.storage.ledger.client import Ledger

LINGER = 0.02  # seconds for which a poll that found nothing new waits for others
_BYTES = limits.MB  # of the outcomes in one script

_Waiting = list[tuple[Finished, "asyncio.Future[bool]"]]


class Finisher:
    """For one event loop. Only a poll with no news lingers, since any other outcome would be lost with the process."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: _Waiting = []
        self._bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._senders: set[asyncio.Task[None]] = set()

    def finish(self, finished: Finished) -> "asyncio.Future[bool]":
        """Gives whether this settled the attempt."""
        loop = asyncio.get_running_loop()
        self._waiting.append((finished, settled := loop.create_future()))
        self._bytes += len(finished.json)
        due = loop.time() + (LINGER if finished.outcome.kind == "pending" else 0)
        if len(self._waiting) == limits.SLICE_JOBS or self._bytes > _BYTES:
            self._flush()
        elif not self._timer or due < self._timer.when():
            self._set_timer(loop.call_at(due, self._flush))
        return settled

    def _set_timer(self, timer: asyncio.TimerHandle | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = timer

    def _flush(self) -> None:
        self._set_timer(None)
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        sender = asyncio.Task(self._send(waiting), context=Context())  # it belongs to none of the jobs
        self._senders.add(sender)
        sender.add_done_callback(self._senders.discard)

    async def _send(self, waiting: _Waiting) -> None:
        operation = attempts.finish_many([finished for finished, _ in waiting])
        try:
            replies = await self._ledger.arun(operation, while_=lambda: True)
        except Exception as error:
            if len(waiting) > 1:  # one job's damaged record must not cost the others their outcomes
                await asyncio.gather(*(self._send([each]) for each in waiting))
            elif not (settled := waiting[0][1]).done():
                settled.set_exception(error)
        else:
            for (_, settled), reply in zip(waiting, replies, strict=True):
                if not settled.done():
                    settled.set_result(reply)
