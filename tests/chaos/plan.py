"""What a seed decides: the jobs, and the faults."""

import random
from dataclasses import dataclass

WORKERS = ("worker 1", "worker 2")
TARGETS = (*WORKERS, *WORKERS, "poller 1", "poller 2", "scheduler", "api", "redis")
TOOLS = {"read": 30, "write": 40, "write_async": 15, "findable": 10, "blind": 5}
SECONDS_BETWEEN_FAULTS = 1.6
BURST = 600  # short repeatable jobs that fall due together, so that slots take them in slices
JOBS_FOR_EACH_BURST = 1000


@dataclass(frozen=True)
class Call:
    key: str
    tool: str
    seconds: float
    delay: float
    cancel: bool
    at: float = 0  # when it is submitted
    fatal: bool = False  # it ends its own process, every time

    @property
    def repeatable(self):
        return self.tool in ("read", "short")

    @property
    def over_http(self):
        return self.tool != "short" and self.key.endswith(("0", "5"))


@dataclass(frozen=True)
class Fault:
    at: float
    target: str
    kind: str  # kill, freeze, cut (its connections, and new ones are refused), or kill slot
    lasts: float


def calls(seed, count, faults):
    """In the order of their times. They go on until just after the last fault."""
    bursts = count // JOBS_FOR_EACH_BURST
    steady = _steady(seed, count - bursts * BURST, faults[-1].at + SECONDS_BETWEEN_FAULTS)
    return sorted([*steady, *_bursts(seed, bursts, faults)], key=lambda call: call.at)


def _steady(seed, count, seconds):
    chance = random.Random(f"calls {seed}")
    for number in range(count):
        yield Call(
            key=f"job-{number}",
            tool=chance.choices(list(TOOLS), list(TOOLS.values()))[0],
            seconds=chance.choices([0.002, 0.02, 0.5], [60, 37, 3])[0],
            delay=chance.choices([0, 2], [95, 5])[0],
            cancel=chance.random() < 0.01,
            at=seconds * number / count,
        )


def _bursts(seed, count, faults):
    """Each falls due just before a fault of a worker. A few jobs run long, and every fourth burst has a fatal one."""
    chance = random.Random(f"bursts {seed}")
    moments = [fault.at for fault in faults if fault.target in WORKERS] or [faults[-1].at]
    for burst in range(count):
        due = moments[(2 * burst + 1) * len(moments) // (2 * count)] - 0.15
        fatal = chance.randrange(BURST) if burst % 4 == 0 else None
        for place in range(BURST):
            at = max(0, due - 6 + 5 * place / BURST)
            seconds, cancel = chance.choices([0, 0.001, 0.05], [70, 29.5, 0.5])[0], chance.random() < 0.002
            yield Call(f"burst-{burst}-{place}", "short", seconds, due - at, cancel, at, fatal=place == fatal)


def faults(seed, count):
    """Every kind hits every target once before any is repeated. A target recovers before it is hit again."""
    chance, planned, free_at, deck = random.Random(f"faults {seed}"), [], {}, []
    for number in range(count):
        at = 2 + number * SECONDS_BETWEEN_FAULTS
        while not (possible := [card for card in deck if free_at.get(card[0], 0) <= at]):
            fresh = [(target, kind) for target in TARGETS for kind in ("kill", "freeze", "cut")]
            fresh += [(target, "kill slot") for target in TARGETS if target.startswith(("worker", "poller"))]
            fresh += [("database", kind) for kind in ("kill", "freeze") for _ in range(2)]
            deck += chance.sample(fresh, len(fresh))
        deck.remove(possible[0])
        target, kind = possible[0]
        # A third last longer than a lease.
        lasts = 0 if kind == "kill slot" else chance.choice([chance.uniform(0, 1), chance.uniform(1, 3), 9])
        planned.append(Fault(at, target, kind, lasts))
        free_at[target] = at + lasts + 3
    return planned
