"""Erasure, with jobs in Redis only and with jobs that have moved to each kind of database."""

import json
import os
import pty
import subprocess
import uuid

import pytest

from jobseal import JobFailed, JobsealError
from jobseal.base import limits
from jobseal.services.erasure import database, files
from jobseal.services.history import verifying
from jobseal.storage.blobs.peers import Heartbeat
from jobseal.storage.ledger import erasure, fleet, moving
from tests.harness import traces
from tests.harness.cluster import JOBSEAL
from tests.harness.databases import move
from tests.harness.ports import free_port
from tests.harness.redis_server import RedisServer
from tests.harness.waiting import reaches, until
from tests.ledger import audit
from tests.released.test_archive import records_in, write_segment


@pytest.fixture
def cluster(new_cluster, place):
    cluster = new_cluster("tests.apps.personal", **place)
    cluster.worker()
    return cluster


@pytest.fixture
def plain(new_cluster):
    """For what does not depend on where jobs lie."""
    cluster = new_cluster("tests.apps.personal")
    cluster.worker()
    yield cluster
    audit.check(audit.dump(cluster.redis.client, cluster.ledger.keys))


@pytest.fixture
def name():
    """The part of an address that no encoding changes."""
    return f"ada{uuid.uuid4().hex[:12]}"


def refused(code, match=""):
    return pytest.raises(JobsealError, match=match or None, check=lambda error: error.code == code)


def ended(*jobs):
    for job in jobs:
        until(lambda job=job: job.info().finished_at, 60)
    return jobs


def plant(cluster, name, **options):
    """Returns the jobs, which have all finished."""
    address, tools = f"{name}@example.com", cluster.tools
    tenant = options.get("tenant", "default")
    letter = cluster.app.upload(f"From {address}".encode(), name="letter.txt", tenant=tenant)
    webhook = f"http://127.0.0.1:{free_port()}/{name}"
    first = tools.everywhere.options(intent=address, webhook=webhook, **options).submit(address, letter, gate=name)
    first.steer(address)
    cluster.effects.open(name)
    flow = tools.onboard.options(idempotency_key=address, **options).submit(address, "flow")
    flow.signal("reply", address)
    others = [
        tool.options(**options).submit(address=address)
        for tool in (tools.bounce, tools.look_up, tools.greet, tools.Portrait)
    ]
    (rows := cluster.folder / "rows.csv").write_text(f"address,note\n{address},{address}\n")
    batch = tools.greet.options(intent=address, webhook=webhook, **options).map(rows, name=name[::-1])
    ended(first, flow, *others)
    batch.join(timeout=60)
    copy = tools.look_up.options(tenant=tenant).submit(address)
    assert ended(copy)[0].info().cached_from == others[1].id
    return [first, flow, *others, copy, *ended(others[0].retry())]


@pytest.mark.parametrize("by", ["tag", pytest.param("tenant", marks=pytest.mark.lengthy)])
def test_a_planted_address_is_nowhere_afterwards(cluster, name, by):
    cluster.serve(("poller",), ("scheduler",))
    selection = {"tags": {"customer": f"{name}@example.com"}} if by == "tag" else {"tenant": "acme"}
    jobs = plant(cluster, name, **selection)
    bystander = ended(cluster.tools.everywhere.submit("grace@example.com"))[0]
    in_redis = {
        "job",
        "call",
        "data",
        "events",
        "stream",
        "entries",
        "signals",
        "by_tag",
        "cache_entry",
        "delivery",
        "batch",
    }
    until(lambda: {f"redis:{each}" for each in in_redis} <= traces.of(cluster, name))
    exported = cluster.http().post("/v1/history/export", json={"q": name}).json()["artifact"]["sha256"]
    move(cluster)
    before = traces.of(cluster, name)
    assert f"file:{exported}" in before
    assert ({"table:jobseal_jobs", "table:jobseal_tags"} <= before) == bool(cluster.deployment.database)

    rehearsal = cluster.app.erase(**selection, dry_run=True)
    assert not any(job.info().erased_at for job in jobs)
    done = cluster.app.erase(**selection)
    assert traces.of(cluster, name) == set()
    assert (done.jobs, done.batches, done.shared_files, done.refused) == (len(jobs) + 2, 1, 0, [])
    assert (rehearsal.tools, rehearsal.batches) == (done.tools, 1)
    assert cluster.http().get("/v1/history", params={"q": name}).json()["items"] == []
    parts = cluster.deployment
    assert verifying.verify(parts.ledger, parts.database, parts.sealer, parts.files).problems == []
    assert bystander.result(60).startswith("grace@")
    assert cluster.app.erase(**selection).jobs == 0
    for _ in ("recalled", "moved again"):
        assert all(job.info().erased_at and job.info().input is None for job in jobs)
        assert [event.type for event in jobs[0].events()] == ["erased"]
        assert list(jobs[0].stream(timeout=60)) == jobs[1].steps() == []
        move(cluster)
    assert traces.of(cluster, name) == set()


def test_a_stub_cannot_be_repeated_read_or_retried(cluster, name, key):
    send = cluster.tools.send
    snapshot = send.prepare(name, key)
    keyed, prepared, failed = ended(
        send.options(idempotency_key=key).submit(name, key),
        cluster.app.submit(snapshot),
        cluster.tools.bounce.submit(name),
    )
    move(cluster)
    assert [job.erase().jobs for job in (keyed, prepared, failed)] == [1, 1, 1]
    for _ in ("recalled", "moved again"):
        assert send.options(idempotency_key=key).submit(name, key).id == keyed.id
        assert send.options(idempotency_key=key).submit("another input", key).id == keyed.id
        assert cluster.app.submit(snapshot).id == prepared.id
        for use in (keyed.result, failed.result, failed.retry, lambda: keyed.download("any")):
            with refused("job_erased"):
                use()
        move(cluster)
    assert (failed.info().state, keyed.info().state) == ("failed", "succeeded")
    assert len(cluster.effects("sent", key)) == 2
    assert traces.of(cluster, name) == set()


def test_a_retry_is_erased_with_the_jobs_before_and_after_it(cluster, name):
    first = ended(cluster.tools.bounce.submit(name))[0]
    second = ended(first.retry())[0]
    ended(second.retry())
    move(cluster)
    assert second.erase().tools == {"bounce": 3}
    assert traces.of(cluster, name) == set()


def test_a_file_stays_until_the_last_job_that_has_it_is_erased(cluster, name):
    file = cluster.app.upload(name.encode(), name="shared.txt")
    first, second = ended(*(cluster.tools.read.submit(file) for _ in range(2)))
    move(cluster)
    done = first.erase()
    assert (done.files, done.shared_files, file.read()) == (0, 1, name.encode())
    assert second.erase().files == 1
    assert traces.of(cluster, name) == set()


@pytest.mark.parametrize("where", ["halfway", "before the copy", "before the files"])
def test_an_interrupted_erasure_is_completed_by_the_next(cluster, name, monkeypatch, where):
    flow = cluster.tools.onboard.options(tags={"customer": name}).submit(name, "flow")
    flow.signal("reply", name)
    ended(flow)
    move(cluster)
    erase = erasure.erase

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    def halfway(ids, *rest):
        yield from erase(ids[:1], *rest)
        interrupt()

    points = {"halfway": (erasure, "erase", halfway), "before the copy": (database, "catch_up", interrupt)}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*points.get(where, (files, "delete_unshared", interrupt)))
        cluster.app.erase(tags={"customer": name})
    assert traces.of(cluster, name)
    assert cluster.app.erase(tags={"customer": name}).refused == []
    assert traces.of(cluster, name) == set()


def test_a_copy_that_was_read_before_the_erasure_does_not_bring_the_data_back(
    new_cluster, database_url, name, monkeypatch
):
    cluster = new_cluster("tests.apps.personal", database_url=database_url)
    cluster.worker()
    job, outdated = ended(cluster.tools.bounce.submit(name))[0], moving.outdated

    def overtaken(digests):
        found = yield from outdated(digests)
        if digests:
            yield from erasure.erase([job.id], (), "test")
        return found

    with monkeypatch.context() as patch:
        patch.setattr(moving, "outdated", overtaken)
        until(lambda: (cluster.deployment.mover.copy(), job.info().erased_at)[1])
    assert "table:jobseal_jobs" in traces.of(cluster, name)
    assert job.erase().jobs == 0
    assert traces.of(cluster, name) == set()


def test_unfinished_work_is_refused_whole_unless_it_is_to_be_cancelled(plain, name, monkeypatch):
    monkeypatch.setattr(limits, "ERASURE_PIECE", 1)  # the child then comes in an earlier piece than its parent
    tags = {"customer": name}
    flow = plain.tools.onboard.options(tags=tags).submit(name, "flow")
    until(lambda: flow.info().waiting == "signal")
    running = plain.tools.everywhere.options(tags=tags).submit(name, gate="never")
    finished = ended(plain.tools.bounce.options(tags=tags).submit(name))[0]
    reaches(running, "running")
    with refused("wrong_state", "`blocked`"):
        flow.erase()
    done = plain.app.erase(tags=tags)
    assert (done.tools, {each.id for each in done.refused}) == ({"bounce": 1}, {flow.id, running.id})
    assert finished.info().erased_at and flow.steps()[-2].result == name

    rehearsal = plain.app.erase(tags=tags, cancel=True, dry_run=True)
    assert (rehearsal.jobs, rehearsal.cancelled, running.info().cancel_requested) == (3, 2, False)
    until(lambda: not plain.app.erase(tags=tags, cancel=True).refused, 60)
    assert [job.info().state for job in (flow, running)] == ["cancelled"] * 2
    assert traces.of(plain, name) == set()


def test_an_erasure_can_be_held_to_what_its_dry_run_showed(plain, name, monkeypatch):
    monkeypatch.setattr(limits, "ERASURE_PIECE", 2)
    plain.api()
    admin, bounce = plain.http(), plain.tools.bounce.options(tags={"customer": name})
    *shown, retried = ended(*(bounce.submit(name) for _ in range(3)))

    def erase(**more):
        return admin.post("/v1/jobs/erase", json={"tag": [f"customer:{name}"], "cancel": True} | more).json()

    first = erase(dry_run=True)
    second = erase(dry_run=True, cursor=first["next_cursor"])
    alone = admin.post(f"/v1/jobs/{retried.id}/erase", json={"dry_run": True}).json()
    assert (first["jobs"], second["jobs"], second["next_cursor"]) == (2, 1, None)
    unseen = [retried, *ended(retried.retry(), bounce.submit(name)), bounce.options(delay=3600).submit(name)]
    batch = bounce.options(delay=3600).map([{"address": name}], name="late")

    assert admin.post(f"/v1/jobs/{retried.id}/erase", json={"only": alone["shown"]}).json()["code"] == "wrong_state"
    assert erase(only={"jobs": {",": "no digest"}, "next_cursor": "1"})["jobs"] == 0
    for expected in (1, 0):  # the second time stands for a repeat after a lost answer
        done = [erase(only=first["shown"]), erase(only=second["shown"], cursor=first["next_cursor"])]
        assert [(each["jobs"], each["cancelled"], each["batches"]) for each in done] == [(expected, 0, 0)] * 2
        assert [each["id"] for each in done[0]["refused"] + done[1]["refused"]] == [retried.id]
    assert all(job.info().erased_at for job in shown) and not any(job.info().erased_at for job in unseen)
    assert (unseen[-1].info().state, batch.info().counts) == ("scheduled", {"scheduled": 1})


@pytest.mark.processes
def test_the_command_erases_only_what_it_asked_about(live, key):
    add = live.tools.add.options(tenant=key)
    counted = ended(add.submit(1))[0]
    keyboard, terminal = pty.openpty()
    environment = live.environment(JOBSEAL_URL=live.url, JOBSEAL_KEY=live.key())
    command = [*JOBSEAL, "erase", "--tenant", key]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment) as erase:
        os.close(terminal)
        asked = b""
        while b"for good?" not in asked:
            asked += os.read(keyboard, 65536)
        late = ended(add.submit(2))[0]
        os.write(keyboard, b"y\n")
    os.close(keyboard)
    assert (erase.returncode, b"Erase 1 job " in asked) == (0, True)
    assert counted.info().erased_at and not late.info().erased_at


def test_a_child_that_is_erased_alone_never_runs_again(plain, name, key):
    flow = plain.tools.onboard.submit(name, key)
    until(lambda: flow.info().waiting == "signal")
    child = plain.app.job(next(plain.app.jobs(parent=flow.id)).id)
    with refused("wrong_state", f"child of the unfinished job {flow.id}"):
        child.erase()
    flow.signal("reply", "no")
    reaches(flow, "failed")
    assert child.erase().jobs == 1
    plain.effects.open(key)
    with pytest.raises(JobFailed, match="has been erased"):
        flow.retry().result(60)
    assert len(plain.effects("sent", key)) == 1
    assert flow.erase().jobs == 2
    assert "request" not in plain.redis.client.hgetall(plain.ledger.keys("job", child.id))


def test_a_dependant_is_told_that_its_upstream_job_is_erased(plain, name, key):
    ended(sent := plain.tools.send.submit(name, key))[0].erase()
    with pytest.raises(JobFailed, match="has been erased"):
        plain.tools.after_it.options(after=sent).submit().result(60)


def test_one_row_goes_from_a_batchs_files_and_the_others_stay(plain, name):
    plain.api()
    http, content = plain.http(), f"address,note\ngrace,first\n{name},about {name}\nlin,last\n".encode()
    file = http.post("/v1/artifacts", params={"name": "people.csv"}, content=content).json()
    assert http.post("/v1/batches", json={"tool": "greet", "name": "people", "file": file}).status_code == 202
    plain.app.batch("people").join(timeout=60)
    assert plain.app.erase(tags={"address": name}).jobs == 1
    assert traces.of(plain, name) == set()
    rows = map(json.loads, http.get("/v1/batches/people/export", params={"format": "jsonl"}).text.splitlines())
    assert [(row["note"], row["state"]) for row in rows] == [
        ("first", "succeeded"),
        (None, "erased"),
        ("last", "succeeded"),
    ]


def test_a_cache_entry_is_erased_after_its_job_has_expired(plain, name):
    ended(plain.tools.look_up_briefly.options(tags={"customer": "7"}).submit(name))
    ended(plain.tools.look_up_briefly.options(tags={"customer": "77"}).submit("grace"))
    until(lambda: plain.ledger.run(fleet.purge(3600)) == 0 and not plain.job_count())
    assert traces.of(plain, name) == {"redis:cache_entry"}
    plain.app.erase(tags={"customer": "7"})
    assert (traces.of(plain, name), traces.of(plain, "grace")) == (set(), {"redis:cache_entry"})


def test_it_takes_an_admin_and_is_in_the_history_without_the_tags_value(plain, name):
    plain.api()
    job = ended(plain.tools.bounce.options(tags={"customer": name}).submit(name))[0]
    for http in (plain.http("submitter"), plain.http("approver"), plain.http("admin", tools=["bounce"])):
        assert http.post(f"/v1/jobs/{job.id}/erase").status_code == 403
        assert http.post("/v1/jobs/erase", json={"tenant": "default"}).status_code == 403
    admin = plain.http()
    for everything in ({}, {"tag": []}, {"tag": ["customer"]}, {"tenant": ""}):
        assert admin.post("/v1/jobs/erase", json=everything).status_code == 422
    assert plain.client().job(job.id).erase(dry_run=True).jobs == 1
    assert admin.post("/v1/jobs/erase", json={"tag": [f"customer:{name}"]}).json()["jobs"] == 1
    assert traces.of(plain, name) == set()
    for type in ("erasure", "erased"):
        assert "admin-default" in json.dumps(admin.get("/v1/history", params={"type": type}).json()["items"]), type


def test_sqlites_search_index_keeps_no_token_of_an_erased_job(new_cluster, tmp_path, name):
    cluster = new_cluster("tests.apps.personal", database_url=f"sqlite:///{tmp_path}/history.db")
    cluster.worker()

    def index():
        """Its segments. An index that is made afresh from the rows cannot hold anything else."""
        with cluster.deployment.database.reading() as db:
            query = "SELECT block FROM jobseal_search_tokens_data WHERE id > 10 ORDER BY id"
            return db.connection.exec_driver_sql(query).scalars().all()

    job, _ = ended(cluster.tools.bounce.submit(name), cluster.tools.bounce.submit("grace"))
    move(cluster)
    job.erase()
    after = index()
    with cluster.deployment.database.writing() as db:
        db.connection.exec_driver_sql("INSERT INTO jobseal_search_tokens (jobseal_search_tokens) VALUES ('rebuild')")
    assert after == index() != []


@pytest.mark.processes
def test_the_databases_stub_replaces_what_a_backup_of_redis_brings_back(new_cluster, tmp_path, name):
    redis, url = RedisServer(tmp_path / "redis", appendonly="no"), f"sqlite:///{tmp_path}/history.db"
    cluster = new_cluster("tests.apps.personal", redis, durability="relaxed", database_url=url)
    move(cluster)
    tool = cluster.tools.look_up.options(tags={"customer": name})
    cluster.worker()
    jobs = [*ended(tool.submit(name)), tool.options(delay=3600).submit(f"{name}-later")]
    redis.client.save()
    assert cluster.app.erase(tags={"customer": name}, cancel=True).jobs == 2
    for process in [redis, *cluster.processes]:
        process.kill()
    redis.start()
    assert "redis:call" in traces.of(cluster, name)
    cluster.spawn("scheduler")
    until(lambda: not traces.of(cluster, name), 60, what="the stubs to be adopted")
    assert all(job.info().erased_at for job in jobs)


def test_an_imported_job_is_erased_with_its_children(new_cluster, database_url, name):
    source = new_cluster("tests.apps.personal")
    source.worker()
    (flow := source.tools.onboard.submit(name, "flow")).signal("reply", name)
    ended(flow)
    cluster = new_cluster("tests.apps.personal", database_url=database_url)
    write_segment(cluster, None, records_in(source))
    cluster.deployment.importer.run(delete=True)
    assert cluster.app.job(flow.id).erase().tools == {"onboard": 1, "send": 1}
    assert traces.of(cluster, name) == set()


def test_a_file_is_left_to_the_collector_where_another_deployment_shares_the_store(plain, name):
    file = plain.app.upload(name.encode(), name="shared.txt")
    job = ended(plain.tools.read.submit(file))[0]
    pulse = Heartbeat(count=1, jobs=0, address="elsewhere", seal="", met={})
    plain.deployment.files.blobs.write(f".deployments/{'0' * 32}/pulse", pulse.model_dump_json().encode())
    assert (job.erase().shared_files, file.read()) == (1, name.encode())
