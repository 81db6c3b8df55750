"""Runs the duties in turn. Each does a bounded piece, so a backlog in one holds up no other."""

import logging
import signal
import threading
import time
from typing import Protocol

from jobseal.deployment import Deployment
from jobseal.errors import JobsealError
from jobseal.telemetry.probes import Vitals
from jobseal_scheduler import archiver, chores, collector, due, parked, reaper, retention, sampler
from jobseal_scheduler.courier import Courier
from jobseal_scheduler.ticker import Ticker

log = logging.getLogger("jobseal")


class Duty(Protocol):
    EVERY: float

    def run_once(self, deployment: Deployment) -> float | None: ...


class _Loop:
    """Some duties, in turn. `patience` is how long one of them may take before the loop counts as wedged."""

    def __init__(self, name: str, duties: list[Duty], patience: float | None = None) -> None:
        self.name = name
        self.trouble: JobsealError | None = None
        self._next_run = dict.fromkeys(duties, 0.0)
        self._patience = patience

    def serve(self, deployment: Deployment, vitals: Vitals, signalled: list[int]) -> None:
        while not signalled:
            duty = min(self._next_run, key=self._next_run.__getitem__)
            time.sleep(max(0, self._next_run[duty] - time.monotonic()))
            vitals.pulse(self.name, self._patience)
            more = self._attempt(duty, deployment)
            self._next_run[duty] = time.monotonic() + (duty.EVERY if more is None else min(more, duty.EVERY))

    def _attempt(self, duty: Duty, deployment: Deployment) -> float | None:
        try:
            more = duty.run_once(deployment)
        except JobsealError as error:
            if not self.trouble or self.trouble.code != error.code:
                log.warning("%s Trying until it is back.", error.message)
            self.trouble = error
        except Exception:
            log.exception("A duty failed, and will be tried again")
        else:
            if self.trouble:
                log.info("It is back")
            self.trouble = None
            return more
        return None


def run(deployment: Deployment, vitals: Vitals) -> None:
    """Until SIGTERM or SIGINT."""
    signalled: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: signalled.append(number))
    main = _Loop("ledger", [due, chores, reaper, retention, Courier()])
    vitals.unready = lambda: main.trouble.message if main.trouble else None
    log.info("Ready")
    # The artifact store may be slow or away, and so may a schedule's validators. Neither must hold up the rest.
    for apart in (_Loop("store", [collector, archiver], 3600), _Loop("schedules", [Ticker(), parked, sampler], 900)):
        threading.Thread(target=apart.serve, args=(deployment, vitals, signalled), daemon=True).start()
    main.serve(deployment, vitals, signalled)
