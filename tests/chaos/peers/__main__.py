"""Kill a worker just after a charge, start another, and print how often the card was charged."""

import argparse
import importlib
import tempfile
import time
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from tests.chaos.peers.payments import Payments
from tests.harness.cluster import ROOT, clean_environment
from tests.harness.process import Process
from tests.harness.waiting import until

SYSTEMS = ("jobseal", "dbos", "temporal", "celery")
PATIENCE = 120  # seconds for the new worker to bring the order to rest
LINGER = 5  # and then for any request that is still to come


def run(system, variant):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        payments, trial = stack.enter_context(Payments()), stack.enter_context(system.trial(folder, variant))
        environment = clean_environment() | trial.environment | {"PAYMENTS_URL": payments.url}
        stack.callback((worker := Process(trial.worker, folder / "worker.log", environment, ROOT)).kill_family)
        until(lambda: payments.charges or not worker.alive, 120, "the first charge")
        assert payments.charges == 1, worker.output
        worker.kill_family()
        time.sleep(1)
        worker.start()
        end = time.monotonic() + PATIENCE
        while not (outcome := trial.outcome()) and time.monotonic() < end:
            time.sleep(0.2)
        time.sleep(LINGER)
        assert worker.alive, worker.output
        return payments.requests, payments.charges, outcome or f"nothing, in {PATIENCE} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, choices=SYSTEMS)
    names = parser.parse_args().systems
    print("| System | Variant | Requests | Charges | The caller is told |\n|---|---|---|---|---|")
    for name in names:
        system = importlib.import_module(f"tests.chaos.peers.on_{name}")
        for variant in system.VARIANTS:
            row = f"{system.PACKAGE} {version(system.PACKAGE)}", variant, *run(system, variant)
            print("|", " | ".join(map(str, row)), "|", flush=True)


main()
