"""Going through every item of a list that comes in pages."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

from jobseal.base.action import Action
from jobseal.model.jobs import Page

T = TypeVar("T")


def every(pages: Callable[[str | None], Action[Page[T]]], cursor: str | None = None) -> Iterator[T]:
    while True:
        page = pages(cursor).run()
        yield from page.items
        if (cursor := page.next_cursor) is None:
            return


async def aevery(pages: Callable[[str | None], Action[Page[T]]], cursor: str | None = None) -> AsyncIterator[T]:
    while True:
        page = await pages(cursor).arun()
        for item in page.items:
            yield item
        if (cursor := page.next_cursor) is None:
            return
