"""When an attempt that was told to stop is killed."""

LEAST_LEAD, MOST_LEAD = 0.2, 0.5


def kill_after(grace: float) -> float:
    """Seconds from the abort signal to the kill, which comes early so that the code has stopped when the grace ends.

    The lead covers a cancel's way to the worker, a round to see each of the two moments, and waiting for a busy core.
    """
    return grace - min(max(grace / 5, LEAST_LEAD), MOST_LEAD)
