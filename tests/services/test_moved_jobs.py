"""One job, wherever it lies. Each test runs with its jobs in Redis, moved to SQLite, and moved to PostgreSQL."""

from functools import partial

import pytest

from jobseal import JobFailed, JobsealError
from jobseal.base import limits
from jobseal.model import searching
from jobseal.model.jobs import JobFilter
from jobseal.storage.database import tokens
from jobseal.storage.ledger import files, jobs
from jobseal.storage.ledger.moved import copies
from tests.harness.databases import POSTGRES, in_redis, move, new_database
from tests.harness.waiting import until


@pytest.fixture(scope="module", params=["redis", "sqlite", POSTGRES])
def site(request, lasting_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("database")
    settings = {} if request.param == "redis" else {"database_url": new_database(request, request.param, folder)}
    with lasting_cluster(False, "tests.apps.moving", **settings) as cluster:
        cluster.serve(("worker", "--concurrency", 3), ("scheduler",))
        yield cluster
        cluster.after_test()


def ended(job):
    until(lambda: job.info().settled)
    return job


def moved(site, *handles):
    """Move all that has finished, and make sure that these were among it."""
    for job in handles:
        ended(job)
    move(site)
    assert not site.deployment.database or not {job.id for job in handles} & in_redis(site)
    for copy in site.ledger.run(copies(job.id for job in handles)).values():
        check_outline(copy)


def check_outline(copy):
    """The index is made from a job's outline, and must have the tokens of all that a search reads in its record."""
    outline, record = copy.outline(), copy.history_record()
    fields = getattr(outline.job, "_fields", ())
    assert [getattr(outline.job, name) for name in fields] == [getattr(record.job, name) for name in fields]
    assert tokens.of_record("app", outline) == tokens.of_record("app", record)
    read = (text for event in record.events for _, text in searching.texts(event, record.job))
    assert tokens._of_text(" ".join(searching.strings(outline))) == tokens._of_text(" ".join(read))


def pages(http, path, **query):
    items, cursor = [], None
    while True:
        response = http.get(path, params=query | ({"cursor": cursor} if cursor else {}))
        assert response.status_code == 200, response.text
        items += response.json()["items"]
        if not (cursor := response.json()["next_cursor"]):
            return items


def test_a_job_reads_the_same(site, key):
    chatty, drawn = site.tools.chatty.submit(limits.NOTES_PER_JOB + 30), site.tools.draw.submit(key)
    failed, flow = site.tools.pay.submit(key, -1), site.tools.order.submit(key, 2)
    cancelled = site.tools.look.options(delay=600).submit(key)
    cancelled.cancel()
    every, http = [ended(job) for job in (chatty, drawn, failed, flow, cancelled)], site.http()

    ancestry = site.deployment.history.ancestry

    def read(job):
        path = f"/v1/jobs/{job.id}"
        python = job.info(), list(job.events()), list(job.stream()), job.steps(), ancestry(job.id, None)
        return python, http.get(path).json(), pages(http, f"{path}/events", limit=97), pages(http, f"{path}/steps")

    before = [read(job) for job in every]
    moved(site, *every)
    assert [read(job) for job in every] == before
    assert [step.name for step in flow.steps()] == ["reserve", "settle", "settle#2"]
    assert (chatty.result(), drawn.result().path.read_bytes()) == ("done \0 \U0001f600", key.encode())
    with pytest.raises(JobFailed, match="The bank is closed"):
        failed.result()
    assert not site.deployment.database or not {job.id for job in every} & in_redis(site), "reading recalls nothing"


def test_another_tenant_and_an_unknown_id_find_nothing(site, key):
    moved(site, job := site.tools.look.submit(key))
    stranger = site.http("submitter", key)
    for path in ("", "/events", "/steps"):
        assert stranger.get(f"/v1/jobs/{job.id}{path}").status_code == 404
        assert site.http().get(f"/v1/jobs/{'0' * 32}{path}").status_code == 404
    with pytest.raises(JobsealError, match="this tenant does not have"):
        site.tools.look.options(tenant=key, after=job).submit(key)


def test_lists_failures_and_counts_are_the_same(site, key):
    pay = site.tools.pay.options(tenant=key)
    flow = site.tools.order.options(tenant=key).submit(key, 2)
    every = [ended(job) for job in (flow, *(pay.submit(key, invoice) for invoice in (3, -1, 4, -2)))]
    waiting = pay.options(delay=600).submit(key, 5)
    http, middle = site.http(), every[2].info().finished_at.isoformat()
    filters = [{}, {"state": "failed"}, {"tool": "pay"}, {"parent": flow.id}, {"since": middle}, {"until": middle}]

    def read():
        lists = [pages(http, "/v1/jobs", tenant=key, limit=2, **where) for where in filters]
        newest = site.ledger.run(jobs.newest("failed", 2)), site.ledger.run(jobs.get_many([flow.id]))[flow.id].info()
        return lists, http.get("/v1/failures", params={"tenant": key}).json(), site.overview().counts, newest

    before = read()
    assert [len(found) for found in before[0][:4]] == [10, 2, 7, 2]
    moved(site, *every)
    assert read() == before
    waiting.cancel()


def test_pages_repeat_and_miss_nothing_while_jobs_move(site, key):
    look = site.tools.look.options(tenant=key)
    every = [look.options(delay=600 * (number % 3 > 0)).submit(key, number) for number in range(20)]
    seen, cursor, unfinished = [], None, [job for number, job in enumerate(every) if number % 3]
    while cursor or not seen:
        found, cursor = site.ledger.run(jobs.page(JobFilter(tenant=key), cursor, 3))
        seen += [job.record["id"] for job in found]
        for job in unfinished[:1] + unfinished[-1:]:
            job.cancel()
        unfinished = unfinished[1:-1]
        move(site)
    assert seen == [job.id for job in reversed(every)]


def test_a_batch_keeps_its_rows_its_export_and_its_name(site, key, tmp_path):
    rows = [{"key": key, "invoice": invoice} for invoice in (1, -2, 3)]
    batch, http = site.tools.pay.map(rows, name=key), site.http()
    until(lambda: batch.info().state == "failed")

    def read():
        batch.export(tmp_path / "rows.csv")
        rows = [pages(http, f"/v1/batches/{batch.id}/rows", **where) for where in ({"limit": 2}, {"state": "failed"})]
        return rows, pages(http, "/v1/jobs", batch=key), (tmp_path / "rows.csv").read_text(), batch.info()

    before = read()
    moved(site, *(site.app.job(job["id"]) for job in before[1]))
    assert read() == before
    assert site.tools.pay.map(rows, name=key).id == batch.id

    site.effects.open(key)
    batch.retry()
    until(lambda: batch.info().state == "succeeded")
    before = read()
    move(site)
    assert read() == before
    assert [row["job"]["result"] for row in before[0][0]] == [1, -2, 3]
    assert sorted(site.effects.story(key)) == ["-2", "1", "3"]


def test_a_key_and_a_snapshot_repeat_nothing(site, key):
    pay, snapshot = site.tools.pay.options(idempotency_key=key), site.tools.pay.prepare(key, 2)
    keyed, prepared = pay.submit(key, 1), site.app.submit(snapshot)
    moved(site, keyed, prepared)
    assert (pay.submit(key, 1).id, site.app.submit(snapshot).id) == (keyed.id, prepared.id)
    with pytest.raises(JobsealError, match="different request"):
        pay.submit(key, 9)
    assert site.client().submit("pay", {"key": key, "invoice": 1}, idempotency_key=key, confirm=True).id == keyed.id
    moved(site, keyed)
    assert pay.submit(key, 1).id == keyed.id
    assert sorted(site.effects.story(key)) == ["1", "2"]


def test_a_child_joins_the_job_that_has_its_key(site, key):
    moved(site, first := site.tools.settle.submit(key, 7))
    second = site.tools.settle.submit(key, 7)
    assert second.result(timeout=60) == 7
    moved(site, second)
    assert [step.job for step in second.steps()] == [step.job for step in first.steps()]
    assert site.effects.story(key) == ["7"]


def test_a_job_has_one_retry(site, key):
    moved(site, failed := site.tools.pay.submit(key, -1))
    site.effects.open(key)
    again = failed.retry()
    assert again.result(timeout=60) == -1
    moved(site, failed, again)
    assert failed.retry().id == failed.info().retried_as == again.id
    assert [event.type for event in failed.events()][-1] == "retried"
    assert site.effects.story(key) == ["-1"]


def test_a_workflow_resumes_with_its_steps_children_and_signals(site, key):
    flow = site.tools.order.submit(key, -2, wait=True)
    flow.signal("note", "fragile", idempotency_key=key)
    moved(site, flow)
    site.effects.open(key)
    resumed = flow.retry()
    assert resumed.result(timeout=60) == ["seat", 1, "fragile", -2]
    before = resumed.steps(), flow.steps()
    site.redis.client.hincrby(site.ledger.keys("job", resumed.id), "pins", 1)  # so that only the earlier job moves
    moved(site, flow)
    resumed.signal("note", "fragile", idempotency_key=key)
    site.redis.client.hincrby(site.ledger.keys("job", resumed.id), "pins", -1)
    moved(site, flow, resumed)
    assert (resumed.steps(), flow.steps()) == before
    assert site.effects.story(key) == ["reserved", "1", "-2"]


def test_what_an_unfinished_job_can_read_stays_in_redis(site, key):
    flow = site.tools.order.submit(key, 2, wait=True)
    until(lambda: flow.info().waiting == "signal")
    upstream = ended(site.tools.look.submit(key))
    later = site.tools.collect.options(after=[upstream, flow], when="finished").submit()
    move(site)
    assert {flow.steps()[1].job, upstream.id} <= in_redis(site)
    flow.cancel()
    later.cancel()


def test_an_upstream_job_counts_as_it_ended(site, key):
    moved(site, done := site.tools.pay.submit(key, 5), failed := site.tools.pay.submit(key, -1))
    assert site.tools.collect.options(after=done).submit().result(timeout=60) == [5]
    assert ended(site.tools.collect.options(after=failed).submit()).info().error.details["outcome"] == "failed"
    move(site)
    batch = site.tools.collect.options(after=done).map([{}], name=key)
    batch.join(60)
    assert [row.job.result for row in batch.rows()] == [[5]]


def test_acting_on_a_finished_job_is_answered_alike(site, key):
    moved(site, flow := site.tools.order.submit(key, 2))
    assert flow.cancel().state == "succeeded"
    late = partial(flow.signal, "note", "late"), partial(flow.resolve, "failed", attempt=flow.info().attempt)
    for act in (flow.release, flow.retry, *late):
        move(site)
        with pytest.raises(JobsealError) as refused:
            act()
        assert refused.value.code == "wrong_state"


def test_the_cache_and_files_outlast_the_move(site, key):
    moved(site, first := site.tools.cached.submit(key), drawn := site.tools.draw.submit(f"{key}!"))
    hit = site.tools.cached.submit(key)
    assert (hit.result(timeout=60).path.read_bytes(), hit.info().cached_from) == (key.encode(), first.id)
    assert site.effects.story(key) == ["ran"]
    sha256 = drawn.result().sha256
    assert site.ledger.run(files.not_held("default", [sha256, "0" * 64])) == ["0" * 64]
    assert not site.ledger.run(files.mark_for_deletion("default", sha256))
