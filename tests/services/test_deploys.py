"""What becomes of unfinished jobs when their tools change."""

import json

import pytest

from jobseal import JobsealError
from jobseal.model.schedules import Owned
from jobseal.services.deploys.check import findings
from jobseal.services.jobs import retrying
from jobseal.storage.ledger import flow_control, jobs
from jobseal_scheduler import stranded
from tests.harness.waiting import reaches, until
from tests.ledger import audit


class Releases:
    def __init__(self, cluster, monkeypatch, processes):
        self.cluster, self.old, self._processes = cluster, cluster.tools, processes
        self._monkeypatch = monkeypatch
        with monkeypatch.context() as patch:
            patch.setenv("RELEASE", "new")
            self.new = cluster.load(cluster.module)

    def start(self, release, service, *options):
        options = options or ("--concurrency", 2) * (service == "worker")
        if self._processes:
            return self.cluster.start(service, *options, RELEASE=release)
        with self._monkeypatch.context() as patch:
            patch.setenv("RELEASE", release)
            vars(self.cluster).pop("_served", None)
            return self.cluster.start(service, *options)

    def stop(self, service):
        if self._processes:
            service.terminate()
            service.wait()
        else:
            service.stop()
            service.join()
            self.cluster._services.remove(service)

    def deploy(self, service="worker"):
        self.start("new", service)
        self.start("new", "scheduler")

    def check(self):
        deployment = self.new.app.deployment
        return {each.id: each for each in findings(deployment.ledger, deployment.admission)}


@pytest.fixture
def releases(new_cluster, monkeypatch, processes):
    monkeypatch.setattr(stranded, "EVERY", 0.05)
    cluster = new_cluster("tests.apps.deploys")
    yield Releases(cluster, monkeypatch, processes)
    audit.check_cluster(cluster)


def ran(releases):
    return sorted(entry.key for entry in releases.cluster.effects("ran"))


def test_jobs_that_fit_run_as_they_are_and_one_that_does_not_is_in_nobodys_way(releases):
    export = releases.old.export
    misfit = export.options(priority=10).submit("doc", {}, format="doc")
    approved = export.options(mode="ask").submit("approved", {})
    approved.approve(approved.info())
    job, later = export.submit("a", {"width": 3}), export.options(delay=0.2).submit("b", {})
    batch = export.map([{"key": f"row {n}", "page": {}} for n in range(60)], name="rows")
    packed = [releases.old.embed.submit(key=str(n)) for n in range(3)]
    releases.deploy()

    assert job.result(60) == {"release": "new", "page": {"width": 3, "title": None}, "copies": 1}
    assert (job.info().retried_as, job.info().attempt, job.info().input["page"]) == (None, 1, {"width": 3})
    assert later.result(60) and [each.result(60) for each in packed] == ["new"] * 3
    until(lambda: batch.info().counts.get("succeeded") == 60, 60)
    for waiting in (misfit, approved):
        assert (waiting.info().waiting, waiting.info().attempt) == ("no_compatible_worker", 0)

    releases.start("old", "worker")
    assert [each.result(60) for each in (misfit, approved)] == [{"release": "old"}] * 2
    assert len(ran(releases)) == len(set(ran(releases))) == 64


def test_a_job_that_was_moved_goes_back_after_a_rollback(releases):
    ledger = releases.cluster.ledger
    ledger.run(flow_control.queues("default", "pause"))
    job = releases.old.export.submit("a", {})
    new = [releases.start("new", service) for service in ("worker", "scheduler")]
    until(lambda: job.info().waiting == "paused", 60)
    for service in new:
        releases.stop(service)
    ledger.run(flow_control.queues("default", "resume"))
    releases.start("old", "worker")
    releases.start("old", "scheduler")
    assert job.result(60) == {"release": "old"}


def test_a_migration_replaces_the_job_for_all_who_wait_for_it(releases):
    old = releases.old
    mail = old.mail.options(idempotency_key="once")
    job, left = mail.submit("a", "ada"), old.mail.submit("left", "nobody")
    dependant = old.follow.options(after=job).submit("after")
    asked = old.pay.options(mode="ask").submit("asked", 3)
    asked.approve(asked.info())
    batch = old.mail.map([{"key": f"row {n}", "to": "bob"} for n in range(3)], name="rows")
    releases.deploy()

    assert job.result(60) == {"release": "new", "recipient": "ada"} == releases.new.app.job(job.id).result(60)
    assert dependant.result(60) and mail.submit("a", "ada").id == job.info().retried_as
    until(lambda: batch.info().counts == {"succeeded": 3}, 60)
    again = releases.new.app.job(until(lambda: asked.info().retried_as, 60))
    assert (again.info().state, again.info().input) == ("awaiting_approval", {"key": "asked", "cents": 300})
    again.approve(again.info())
    assert asked.result(60) == {"release": "new", "cents": 300}
    assert ran(releases) == ["a", "after", "asked", "row 0", "row 1", "row 2"]
    assert left.info().waiting == "no_compatible_worker"


def test_a_sleeping_workflow_and_its_children_cross_a_deploy_that_renames_them(releases):
    cluster = releases.cluster
    cluster.ledger.run(flow_control.queues("bank", "pause"))
    old = [releases.start("old", service) for service in ("worker", "scheduler")]
    job = releases.old.fulfil.submit("k")
    until(lambda: job.info().waiting == "signal", 60)
    for service in old:
        releases.stop(service)
    assert [each.verdict for each in releases.check().values()] == ["migrates"] * 3
    migrations = releases.new.send_mail._registration.migrations
    forgotten = migrations.pop()
    assert "could not recognise its child" in releases.check()[job.id].reason
    migrations.append(forgotten)
    releases.deploy()
    job.signal("go", True)
    until(lambda: job.info(wait=0.05).waiting == "children", 60)
    cluster.ledger.run(flow_control.queues("bank", "resume"))

    new = {"release": "new"}
    assert job.result(60) == [{"release": "old"}, new | {"recipient": "bob"}, new | {"cents": 200}]
    assert ran(releases) == ["k-early", "k-late", "k-pay"] and len(cluster.effects("charged")) == 1


def test_generations_and_packs_in_flight_are_followed_even_if_their_input_no_longer_fits(releases):
    cluster, old = releases.cluster, releases.old
    cluster.effects.open("slow")
    sent = [old.Render.submit("a", 50), old.shout.submit(text="a rather long text")]
    poller = releases.start("old", "poller")
    until(lambda: cluster.effects("poll") and sent[1].info().progress, 60)
    releases.stop(poller)
    unsent = [old.Render.submit("b", 2), old.shout.submit(text="short")]
    assert {each.verdict for each in releases.check().values()} == {"runs"}
    releases.deploy("poller")
    cluster.effects.open("rendered")
    cluster.effects.open("finish")
    assert [job.result(60) for job in sent + unsent] == ["new", "A RATHER LONG TEXT", "new", "SHORT"]
    assert len(cluster.effects("sent")) == len(cluster.effects("batch")) == 2


def test_a_pack_that_was_not_sent_is_broken_up_and_each_row_judged(releases):
    fits, misfit = (releases.old.slow_to_fill.submit(text=text) for text in ("short", "a rather long text"))
    poller = releases.start("old", "poller")
    reaches(misfit, "generating", 60)
    releases.stop(poller)
    releases.deploy("poller")
    assert fits.result(60) == "SHORT"
    assert (misfit.info().state, misfit.info().waiting) == ("queued", "no_compatible_worker")


def test_a_job_that_is_cancelled_while_it_is_being_migrated_stays_cancelled(releases):
    job, deployment = releases.old.mail.submit("a", "ada"), releases.new.app.deployment
    read = deployment.ledger.run(jobs.get(job.id))
    job.cancel()
    with pytest.raises(JobsealError):
        deployment.ledger.run(retrying.migrate(deployment.admission, read))
    assert releases.cluster.job_count() == 1


def test_a_retry_migrates_or_takes_the_arguments_that_it_is_given(releases):
    old, app = releases.old, releases.new.app
    mail, pay = old.mail.submit("a", "ada"), old.pay.submit("b", 1)
    mail.cancel()
    assert app.job(mail.id).retry().info().input == {"key": "a", "recipient": "ada"}
    assert app.job(pay.id).retry(input={"cents": 5}).info().input == {"key": "b", "cents": 5}

    renamed = releases.new.pay.submit("c", 100)
    with pytest.raises(JobsealError, match="no longer takes `cents`, and now takes `dollars`"):
        old.app.job(renamed.id).retry(input={})
    assert old.app.job(renamed.id).retry(input={"dollars": 1}).info().input == {"key": "c", "dollars": 1}


def test_the_check_judges_every_unfinished_job_and_stored_schedule(releases):
    old, deployment = releases.old, releases.cluster.deployment
    first = old.export.submit("fits", {})
    misfits = {
        state: old.export.options(**options).submit(state, {}, format="doc").id
        for state, options in {
            "queued": {},
            "scheduled": {"delay": 600},
            "blocked": {"after": first},
            "awaiting_approval": {"mode": "ask"},
        }.items()
    }
    old.export.submit("ended", {}, format="doc").cancel()
    migrated = old.mail.options(delay=600).submit("m", "ada")
    for to in ("ada", "nobody"):
        terms = {"tenant": "default", "principal": "key:a", "mode": "full", "every": 3600}
        schedule = Owned(name=to, tool="mail", input={"key": "s", "to": to}, **terms)
        deployment.ledger.run(deployment.schedules.put(schedule, ""))

    found = releases.check()
    assert {id: each.verdict for id, each in found.items()} == {
        first.id: "runs",
        migrated.id: "migrates",
        "default/ada": "migrates",
        "default/nobody": "stranded",
        **dict.fromkeys(misfits.values(), "stranded"),
    }
    assert all(found[id].state == state and "`format`" in found[id].reason for state, id in misfits.items())


@pytest.mark.processes
def test_old_and_new_workers_side_by_side_and_then_a_check_that_fails(releases):
    cluster, old = releases.cluster, releases.old
    worker = releases.start("old", "worker")
    releases.deploy()
    assert old.mail.submit("old", "ada").result(60) == {"release": "old"}
    assert releases.new.export.submit("new", {}, format="svg").result(60)["release"] == "new"
    releases.stop(worker)
    fits, misfit = old.export.submit("fits", {}), old.export.submit("doc", {}, format="doc")
    reaches(fits, "succeeded", 60)

    checked = cluster.command("deploy", "check", RELEASE="new")
    assert checked.returncode == 1 and misfit.id in checked.stdout and "1 cannot run" in checked.stderr
    checked = cluster.command("deploy", "check", "--json")
    assert (checked.returncode, json.loads(checked.stdout)) == (0, {"runs": 1, "migrates": 0, "stranded": []})
