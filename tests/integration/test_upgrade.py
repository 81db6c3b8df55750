"""A running deployment of release 0.1 is upgraded by the steps in the changelog, and nothing is lost or repeated."""

import json
import sys
from collections import Counter

import pytest

from jobseal.model.kinds import FINAL
from jobseal.storage import segments
from tests.harness.cluster import ROOT
from tests.harness.databases import in_redis
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = [pytest.mark.integration, pytest.mark.slow, pytest.mark.timeout(900)]

MODULE = "tests.apps.upgraded"
OLD, NEW = str(ROOT / ".venv/released/bin/python"), sys.executable
PLANT = """
import json
from tests.apps.upgraded import *
queued = later.submit("queued")
later.map([{"key": f"row-{number}"} for number in range(20)], name="rows")
jobs = {
    "queued": queued,
    "running": charge.submit("running", "drained"),
    "scheduled": charge.options(delay=3600).submit("scheduled"),
    "awaiting_approval": pay.submit("awaiting_approval"),
    "generating": Render.submit("generating", "rendered"),
    "blocked": parent.submit("blocked"),
}
charge.options(after=queued).submit("dependant")
print(json.dumps({state: job.id for state, job in jobs.items()}))
"""


class Fleet:
    """The services of one release, with its settings."""

    def __init__(self, cluster, python, **settings):
        self.cluster, self.python = cluster, python
        self.options = {"program": [python, "-m", "jobseal_cli"], **settings}
        self.settings = settings

    def spawn(self, *services):
        return [self.cluster.spawn(*service, **self.options) for service in services]

    def start(self, *services):
        started = self.spawn(*services)
        until(lambda: all(map(self.cluster.has_joined, started)), 120, "the services to start")
        return started

    def submitter(self):
        return self.cluster.spawn(MODULE, program=[self.python, "-m"], **self.settings)

    def code(self, source):
        return self.cluster.command(source, program=[self.python, "-c"], **self.settings)

    def succeeds(self, *arguments):
        done = self.cluster.command(*arguments, **self.options)
        assert done.returncode == 0, done.stdout + done.stderr


def stop(*services):
    for service in services:
        service.terminate()
    for service in services:
        service.wait(90)


def work_goes_on(cluster, *fleets):
    """A job of each sort, submitted from now on, has run. So has the schedule, and each fleet has had its share."""
    acted, ticks = len(cluster.effects("acted")), len(cluster.effects("ticked"))
    first = len({each.key for each in cluster.effects("accepted")})

    def has_gone_on():
        since = cluster.effects("acted")[acted:]
        return (
            {each.key for each in since} >= {f"job-{number}" for number in range(first + 1, first + 8)}
            and {each.python for each in since} >= {fleet.python for fleet in fleets}
            and len(cluster.effects("ticked")) > ticks
        )

    until(has_gone_on, 90)


def test_a_running_deployment_is_upgraded_by_the_changelog(new_cluster, tmp_path):
    cluster = new_cluster(MODULE, database_url=f"sqlite:///{tmp_path}/history.db", archive=True)
    old, new = Fleet(cluster, OLD, JOBSEAL_DATABASE_URL=""), Fleet(cluster, NEW, JOBSEAL_HOT_RETENTION="3650d")

    # Release 0.1 has an archive, work in every state, and a submitter that never pauses.
    hasty = cluster.spawn("scheduler", **old.options, JOBSEAL_RETENTION=5)
    old_workers = old.spawn(("worker", "--concurrency", 3, "--queues", "default"), ("poller",))
    archived = old.code(f"from {MODULE} import *; print(charge.submit('archived').id, end='')").stdout
    old_api = cluster.api(**old.options)
    until(lambda: segments.names(cluster.deployment.files.blobs) and archived not in in_redis(cluster), 90)
    stop(hasty)
    (old_scheduler,), old_submitter = old.spawn(("scheduler",)), old.submitter()
    planted = {state: cluster.app.job(id) for state, id in json.loads(old.code(PLANT).stdout).items()}
    for state, job in planted.items():
        reaches(job, state, 90)
    until(lambda: cluster.effects(key="blocked-first"))
    # Where every service is replaced at once, its workers also get jobs from today's code.
    assert cluster.tools.charge.submit("early").result(timeout=120) == "early"
    approver = cluster.client("approver")

    new.succeeds("doctor")
    new.start(("worker", "--concurrency", 2, "--queues", "default"), ("poller",))
    work_goes_on(cluster, old, new)
    for worker in old_workers:
        worker.terminate()
    work_goes_on(cluster, new)
    cluster.effects.open("drained")
    assert [worker.wait(90) for worker in old_workers] == [0, 0]

    (scheduler,) = new.spawn(("scheduler",))
    approver.job(planted["awaiting_approval"].id).approve(planted["awaiting_approval"].info())
    cluster.api(**new.options)
    until(lambda: cluster.has_joined(scheduler), 120)
    work_goes_on(cluster, new)
    stop(old_scheduler, old_api)
    work_goes_on(cluster, new)

    assert old_submitter.alive, old_submitter.output
    stop(old_submitter, scheduler)
    audit.check(audit.dump(cluster.redis.client, cluster.ledger.keys))
    cluster.spawn("scheduler", JOBSEAL_HOT_RETENTION=5)
    new.spawn(("worker", "--concurrency", 2, "--queues", "later"))
    new.succeeds("history", "import", "--delete")

    # What was waiting all along ends too.
    cluster.effects.open("rendered")
    planted.pop("scheduled").cancel()
    assert {state: job.result(timeout=120) for state, job in planted.items()} == {state: state for state in planted}
    assert cluster.app.batch("rows").join(timeout=120).counts["succeeded"] == 20
    assert cluster.app.job(archived).result() == "archived"

    # Release 0.1 cannot see the key of a job that has moved, so from then on it is refused.
    ids = {each.key: each.id for each in cluster.effects("accepted")}
    until(lambda: ids["job-0"] not in in_redis(cluster), 90)
    assert "Upgrade jobseal" in old.code(f"from {MODULE} import *; submit(0)").stderr
    assert not new.code(f"from {MODULE} import *; [submit(number) for number in range({len(ids)})]").stderr
    assert {(each.key, each.id) for each in cluster.effects("accepted")} == set(ids.items())
    assert {key: cluster.app.job(id).result(timeout=120) for key, id in ids.items()} == {key: key for key in ids}

    with cluster.http() as http:
        http.post("/v1/schedules/each-second/pause").raise_for_status()
    until(lambda: all(state in FINAL for state, count in cluster.overview().counts.items() if count))
    assert {job.state for job in cluster.app.jobs() if job.input.get("key") != "scheduled"} == {"succeeded"}
    acted = Counter(each.key for each in cluster.effects("acted"))
    others = {"archived", "early", "dependant", "blocked-first", "blocked-second", *(f"row-{n}" for n in range(20))}
    assert acted.keys() >= {*ids, *planted, *others} and set(acted.values()) == {1}
    ticks = sorted(each.key for each in cluster.effects("ticked"))
    assert ticks == list(range(ticks[0], ticks[-1] + 1))
    new.succeeds("history", "verify")
