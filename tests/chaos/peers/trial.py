from collections.abc import Callable
from typing import NamedTuple


class Trial(NamedTuple):
    """A system that has accepted one order, and has no worker yet."""

    worker: list[str]
    environment: dict[str, str]
    outcome: Callable[[], str | None]  # what the caller is told, once the order has come to rest
