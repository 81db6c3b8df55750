"""The event loop of a process, which knows what belongs to which job."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import Context, ContextVar
from typing import Any

# Tasks inherit both, which tells the ones that a job started from the ones that a resource did.
_owner: ContextVar[set[asyncio.Task[Any]] | None] = ContextVar("jobseal_task_owner", default=None)
wrapper: ContextVar[Callable[..., None] | None] = ContextVar("jobseal_step_wrapper", default=None)
"""Where it is set, each step of a task runs as `wrapper(step, *arguments)`."""


class Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self.set_task_factory(_owned_task)

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        if context is not None and (wrap := context.get(wrapper)):
            return super().call_soon(wrap, callback, *args, context=context)
        return super().call_soon(callback, *args, context=context)


@asynccontextmanager
async def own_tasks() -> AsyncIterator[None]:
    """End the tasks that the code inside leaves running, so that nothing acts after the job's final state."""
    tasks: set[asyncio.Task[Any]] = set()
    reset = _owner.set(tasks)
    try:
        yield
    finally:
        _owner.reset(reset)
        while tasks:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)


@contextmanager
def unowned() -> Iterator[None]:
    """Tasks that are started inside belong to no job."""
    owner, wrap = _owner.set(None), wrapper.set(None)
    try:
        yield
    finally:
        _owner.reset(owner)
        wrapper.reset(wrap)


def _owned_task(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(coroutine, loop=loop, **options)
    if (tasks := _owner.get()) is not None:
        tasks.add(task)
        task.add_done_callback(tasks.discard)
    return task
