"""With a database, copies finished jobs to it, drops them from Redis later, and removes them when retention ends."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobseal.services.history.moving import Mover

EVERY = 1.0


def run_once(mover: "Mover") -> float | None:
    # In this order, and only if the one before has worked: Redis drops nothing while the database is away.
    return 0 if any([mover.copy(), mover.drop(), mover.expire(), mover.sweep()]) else None
