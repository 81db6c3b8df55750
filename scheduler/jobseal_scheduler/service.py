"""Runs the duties in turn. Each does a bounded piece, so a backlog in one holds up no other."""

import logging
import signal
import threading
import time
from typing import Protocol

from jobseal.deployment import Deployment
from jobseal.errors import JobsealError
from jobseal_scheduler import archiver, collector, due, reaper, retention

log = logging.getLogger("jobseal")


class Duty(Protocol):
    EVERY: float

    def run_once(self, deployment: Deployment) -> bool: ...


DUTIES: list[Duty] = [due, reaper, retention]


def run(deployment: Deployment) -> None:
    """Until SIGTERM or SIGINT."""
    signalled: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: signalled.append(number))
    log.info("Ready")
    # The artifact store may be slow or away, which must not hold up the ledger's duties.
    threading.Thread(target=_serve, args=(deployment, [collector, archiver], signalled), daemon=True).start()
    _serve(deployment, DUTIES, signalled)


def _serve(deployment: Deployment, duties: list[Duty], signalled: list[int]) -> None:
    next_run = dict.fromkeys(duties, 0.0)
    complaint = None
    while not signalled:
        duty = min(next_run, key=next_run.__getitem__)
        time.sleep(max(0, next_run[duty] - time.monotonic()))
        more = False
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
        next_run[duty] = time.monotonic() + (0 if more else duty.EVERY)
