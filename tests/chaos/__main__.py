"""Run the same seeded jobs and faults on each system, and print what the checker finds."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from tests.chaos import checker, plan
from tests.chaos.database import CrashingPostgres
from tests.chaos.systems import Jobseal, PlainCelery
from tests.harness.cluster import Cluster
from tests.harness.waiting import until

SYSTEMS = {
    "jobseal": Jobseal,
    "celery": partial(PlainCelery, late_acks=False),
    "celery-late-acks": partial(PlainCelery, late_acks=True),
}
SETTLE_SECONDS = 120  # in which no job ends, after the last fault and the last submit, before the rest count as stuck
# A fault that kills slots may hit the child that imports the app at the start. The service then rightly exits.
KILLED_AT_IMPORT = "The process that imported the app was killed by SIGKILL"


def inflict(system, fault):
    """Returns what undoes it."""
    process = system.targets[fault.target]
    if fault.kind == "kill":
        process.kill()
        return process.start
    if fault.kind == "freeze":
        process.freeze()
        return process.thaw
    if fault.kind == "kill slot":
        slots = process.slots()
        for slot in random.Random(fault.at).sample(slots, min(2, len(slots))):
            with suppress(psutil.NoSuchProcess):
                slot.kill()
        return lambda: None
    proxies = list(system.proxies.values()) if fault.target == "redis" else [system.proxies[fault.target]]
    for proxy in proxies:
        proxy.refuse()
    return lambda: [proxy.admit() for proxy in proxies]


def wreak(system, waiting, start):
    """Empties `waiting`, and restarts any service that exits by itself. Returns the faults' times, and those exits."""
    undo, exits, moments = {}, 0, []
    while waiting or undo:
        now = time.monotonic() - start
        for fault in [fault for fault in undo if now >= fault.at + fault.lasts]:
            undo.pop(fault)()
        if waiting and now >= waiting[0].at and waiting[0].target not in {fault.target for fault in undo}:
            fault = replace(waiting.pop(0), at=time.monotonic() - start)  # one that is late still lasts its time
            moments.append(time.time())
            undo[fault] = inflict(system, fault)
            if len(moments) % 50 == 0:
                print(f"{now:.0f} s: {len(moments)} faults, {len(system.ids):,} jobs submitted", flush=True)
        for target, process in system.targets.items():
            if not process.alive and target not in {fault.target for fault in undo}:
                exits += KILLED_AT_IMPORT not in process.output[-300:]
                process.start()
        time.sleep(0.02)
    return moments, exits


def submit_all(system, calls, waiting, start):
    """Waits for faults that are late, so that the jobs do not run out first."""

    def submit(call):
        system.submit(replace(call, delay=max(0, call.at + call.delay - (time.monotonic() - start))))

    # Apart, so that the API's outages hold up only its own callers.
    with ThreadPoolExecutor(12) as direct, ThreadPoolExecutor(4) as http:
        submissions = []
        for call in calls:
            time.sleep(max(0, start + call.at - time.monotonic()))
            while any(fault.at + 1 < call.at for fault in waiting[:1]):
                time.sleep(0.02)
            submissions.append((http if call.over_http else direct).submit(submit, call))
    for submission in submissions:
        submission.result()


def settle(system):
    fewest, since = float("inf"), time.monotonic()
    while (left := system.unsettled()) and (left < fewest or time.monotonic() < since + SETTLE_SECONDS):
        if left < fewest:
            fewest, since = left, time.monotonic()
        time.sleep(1)


def report(verdict, faults, exits):
    print("  faults:", dict(Counter(fault.kind for fault in faults)), end=", ")
    print(sum(fault.target == "database" for fault in faults), "of them of the database")
    print("  states:", dict(verdict.states))
    print(f"  {len(verdict.lost)} lost, {len(verdict.stuck)} stuck, {len(verdict.repeated)} repeated effects,", end=" ")
    print(f"{len(verdict.misreported)} misreported, {len(verdict.blamed)} failed for others' crashes,", end=" ")
    print(f"{exits} services exited by themselves", flush=True)


def run(name, calls, all_faults):
    folder = Path(tempfile.mkdtemp(prefix=f"jobseal-chaos-{name}-"))
    print(f"The logs are in {folder}, and stay there if jobseal fails.", flush=True)
    with ExitStack() as stack:
        servers = [stack.enter_context(CrashingPostgres())] if name == "jobseal" else []
        settings = {"database_url": servers[0].url, "hot_retention": 5} if servers else {}
        cluster = stack.enter_context(Cluster(folder, "tests.chaos.work", **settings))
        system, background = SYSTEMS[name](cluster, *servers), stack.enter_context(ThreadPoolExecutor(1))
        faults, start = [fault for fault in all_faults if fault.target in system.targets], time.monotonic()
        stack.callback((waiting := list(faults)).clear)
        submitting = background.submit(submit_all, system, calls, waiting, start)
        until(lambda: sum(key.startswith("job-") for key in list(system.ids)) >= min(50, len(calls)), 120)
        moments, exits = wreak(system, waiting, start)
        submitting.result()
        settle(system)
        print(f"\n{name}: {len(calls):,} jobs, {len(faults)} faults, {time.monotonic() - start:.0f} s", flush=True)
        verdict = checker.judge(calls, system.claims(), cluster.effects())
        report(verdict, faults, exits)
        kept_the_promise = verdict.clean and not exits
        if failed := name == "jobseal" and not kept_the_promise:
            print(f"  {verdict}", flush=True)
        system.audit(moments)
        for proxy in system.proxies.values():
            proxy.close()
    print(f"  With the checks, it took {time.monotonic() - start:.0f} s")
    if not failed:
        shutil.rmtree(folder)
    return kept_the_promise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--systems", nargs="+", default=["jobseal"], choices=SYSTEMS)
    options = parser.parse_args()
    faults = plan.faults(options.seed, options.faults)
    calls = plan.calls(options.seed, options.jobs, faults)
    kept = {name: run(name, calls, faults) for name in options.systems}
    return int(not kept.get("jobseal", True))


sys.exit(main())
