"""Exit statuses."""

REFUSED = 2  # also what a wrong flag gives
STILL_GOING = 5
UNAVAILABLE = 6

_BY_STATE = {"succeeded": 0, "failed": 1, "cancelled": 3, "needs_review": 4}

HELP = (
    "Exit status: 0 succeeded, 1 failed, 2 refused, 3 cancelled, 4 needs review, "
    "5 not finished within --timeout, 6 unavailable."
)


def for_state(state: str, otherwise: int) -> int:
    return _BY_STATE.get(state, otherwise)
