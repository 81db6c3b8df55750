"""Runs the duties in turn. Each does a bounded piece, so a backlog in one holds up no other."""

import logging
import signal
import threading
import time
from typing import Protocol

from jobseal.deployment import Deployment
from jobseal.errors import JobsealError
from jobseal_scheduler import archiver, chores, collector, due, parked, reaper, retention
from jobseal_scheduler.courier import Courier
from jobseal_scheduler.ticker import Ticker

log = logging.getLogger("jobseal")


class Duty(Protocol):
    EVERY: float

    def run_once(self, deployment: Deployment) -> float | None: ...


DUTIES: list[Duty] = [due, chores, reaper, retention, Courier()]


def run(deployment: Deployment) -> None:
    """Until SIGTERM or SIGINT."""
    signalled: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: signalled.append(number))
    log.info("Ready")
    # The artifact store may be slow or away, and so may a schedule's validators. Neither must hold up the rest.
    for apart in ([collector, archiver], [Ticker(), parked]):
        threading.Thread(target=_serve, args=(deployment, apart, signalled), daemon=True).start()
    _serve(deployment, DUTIES, signalled)


def _serve(deployment: Deployment, duties: list[Duty], signalled: list[int]) -> None:
    next_run = dict.fromkeys(duties, 0.0)
    complaint = None
    while not signalled:
        duty = min(next_run, key=next_run.__getitem__)
        time.sleep(max(0, next_run[duty] - time.monotonic()))
        more = None
        try:
            more = duty.run_once(deployment)
        except JobsealError as error:
            if complaint != error.code:
                log.warning("%s Trying until it is back.", error.message)
            complaint = error.code
        except Exception:
            log.exception("A duty failed, and will be tried again")
        else:
            if complaint:
                log.info("It is back")
            complaint = None
        next_run[duty] = time.monotonic() + (duty.EVERY if more is None else min(more, duty.EVERY))
