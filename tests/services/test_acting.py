"""Bulk requests act on exactly the jobs that they name, a denial follows its call, and a key stays within its mode."""

import pytest

from jobseal import JobsealError
from jobseal.model.record import sealed_text
from jobseal.services.jobs import precedents
from jobseal.storage.ledger import jobs
from tests.harness import traces
from tests.harness.waiting import reaches, until
from tests.ledger import audit


@pytest.fixture(scope="module")
def site(lasting_cluster):
    with lasting_cluster(False, "tests.apps.billing") as cluster:
        cluster.serve(("worker", "--concurrency", 3), ("scheduler",))
        yield cluster
        cluster.after_test()
        audit.check_cluster(cluster)


@pytest.fixture
def tool(site, key):
    return lambda name, **options: getattr(site.tools, name).options(tenant=key, **options)


def told(response):
    """What became of each job."""
    outcome = response.raise_for_status().json()
    said = {job["retry_of"] or job["id"]: "done" for job in outcome["items"]}
    said |= {job["id"]: job["message"] for job in outcome["unchanged"]}
    return said | {job["id"]: job["code"] for job in outcome["refused"]}


def test_a_bulk_request_acts_on_the_jobs_that_it_names_and_says_what_became_of_each(site, tool, key):
    first, second, later = (reaches(tool("charge").submit(n, 402, key), "failed").id for n in range(3))
    done = reaches(tool("pause").submit(), "succeeded").id
    waiting, spared = (tool("pause", delay=3600).submit().id for _ in range(2))
    foreign = site.tools.pause.options(delay=3600).submit().id
    held, released = tool("announce").submit().id, tool("announce").submit().release().id
    site.effects.open(key)
    site.app.job(second).retry(confirm=True)
    with site.http("submitter", key) as http, site.http("approver", key) as approver:
        assert told(http.post("/v1/failures/retry", json={"ids": [first, second, done], "confirm": True})) == {
            first: "done",
            second: "Already retried.",
            done: "wrong_state",
        }
        assert told(http.post("/v1/jobs/cancel", json={"ids": [waiting, done, later, foreign]})) == {
            waiting: "done",
            done: "Already succeeded.",
            later: "Already failed.",
            foreign: "job_not_found",
        }
        assert told(http.post("/v1/jobs/cancel", json={"ids": [waiting]})) == {waiting: "Already cancelled."}
        assert told(approver.post("/v1/holds/release", json={"ids": [held, released]})) == {
            held: "done",
            released: "Already released.",
        }
        assert told(http.post("/v1/failures/retry", json={"ids": [], "confirm": True})) == {}
        assert http.post("/v1/jobs/cancel", json={"ids": [spared], "tool": "charge"}).status_code == 422
        assert http.post("/v1/jobs/cancel", json={"ids": [spared] * 101}).status_code == 422
    assert (site.app.job(later).info().retried_as, site.app.job(spared).info().state) == (None, "scheduled")


def test_a_bulk_resolve_leaves_an_attempt_that_nobody_reviewed(site, tool, key):
    seen, rerun, unseen = (tool("garble").submit() for _ in range(3))
    for job in (seen, rerun, unseen):
        reaches(job, "needs_review")
    rerun.resolve("rerun", attempt=1)
    until(lambda: (info := rerun.info()).attempt == 2 and info.settled)
    with site.http("approver", key) as http:
        body = {"attempts": {seen.id: 1, rerun.id: 1}, "outcome": "failed"}
        assert told(http.post("/v1/failures/resolve", json=body)) == {seen.id: "done", rerun.id: "stale_attempt"}
    assert unseen.info().state == "needs_review"


def cannot_approve(id, *clients):
    for client in clients:
        with pytest.raises(JobsealError) as refused:
            client.job(id).approve(client.job(id).info())
        assert refused.value.code == "self_approval"


def test_a_denial_and_its_author_follow_a_call_through_its_retries(site, key):
    author, retrier, another, approver = (site.client("admin", key) for _ in range(4))
    first = author.submit("refund", {"order": 1}, confirm=True)
    approver.job(first.id).deny(first.info(), note="Refunded by hand")
    with pytest.raises(JobsealError, match="Already denied by"):
        approver.job(first.id).approve(first.info())
    second = retrier.job(first.id).retry()
    second.cancel()
    third = another.job(second.id).retry(input={"order": 2})
    approver.job(third.id).deny(third.info())
    last = another.job(third.id).retry()

    denials = last.info().approval.denials
    assert [(each.job, each.note) for each in denials] == [(first.id, "Refunded by hand"), (third.id, None)]
    assert denials[0].by == first.info().approval.decided_by
    cannot_approve(last.id, author, retrier, another)
    record = site.ledger.run(jobs.get(last.id)).record
    assert all(sealed_text(record | {name: ""}) != sealed_text(record) for name in ("authors", "denials"))
    # Release 0.1 recorded no authors, so they are found by following the retries back.
    bare = {name: value for name, value in record.items() if name != "authors"}
    assert site.ledger.run(precedents.authors(bare)) == set(last.info().approval.authors)
    approver.job(last.id).approve(last.info())
    assert last.result(30) == 2


@pytest.mark.parametrize("fresh", [False, True])
def test_a_denial_and_its_author_follow_a_child_when_its_parent_is_retried(site, key, fresh):
    author, retrier, approver = (site.client("admin", key) for _ in range(3))

    def asking():
        return until(lambda: list(approver.jobs(state="awaiting_approval", tenant=key)))[0]

    parent = author.submit("take_back", {"order": 1}, confirm=True)
    approver.job((denied := asking()).id).deny(denied, note=f"Too late for {key}")
    reaches(parent, "failed")
    retry = retrier.job(parent.id).retry(fresh=fresh, confirm=True)

    again = asking()
    assert [(each.job, each.note) for each in again.approval.denials] == [(denied.id, f"Too late for {key}")]
    cannot_approve(again.id, author, retrier)
    approver.job(again.id).approve(again)
    assert retry.result(30) == 1

    assert site.app.job(denied.id).erase().jobs == 2
    assert traces.of(site, f"Too late for {key}") == set()


def test_a_key_changes_nothing_that_its_mode_or_tools_could_not_have_started(site, tool, key):
    write, held, asking = tool("charge", delay=3600).submit(1), tool("announce").submit(), tool("refund").submit(1)
    failed, unknown = reaches(tool("charge").submit(1, 402, key), "failed"), tool("garble").submit()
    workflow, batch = tool("settle").submit(), tool("charge").map([{"order": 1}, {"order": 2}], name="rows", first=1)
    (step,) = until(lambda: list(site.app.jobs(parent=workflow.id)))
    reaches(unknown, "needs_review")
    batch.join(30)
    yearly = {"name": "yearly", "tool": "charge", "input": {"order": 1}, "cron": "0 0 1 1 *", "confirm": True}
    site.http("submitter", key).post("/v1/schedules", json=yearly).raise_for_status()
    ruling = {"approval_id": asking.info().approval.id, "fingerprint": asking.info().fingerprint}
    rows = {"tool": "charge", "name": "rows", "rows": [{"order": 1}, {"order": 2}], "budget": 9, "confirm": True}
    changes = [
        (f"jobs/{write.id}/cancel", None),
        (f"jobs/{step.id}/cancel", None),
        (f"jobs/{workflow.id}/signals/go", None),
        ("jobs/cancel", {"ids": [write.id]}),
        ("jobs/cancel", {"tenant": key, "tool": "charge"}),
        *((f"batches/{batch.id}/{verb}", None) for verb in ("cancel", "proceed")),
        (f"batches/{batch.id}/budget", {"budget": 0}),
        (f"batches/{batch.id}/rows", {"first": 2, "rows": [], "confirm": True}),
        ("batches", rows),
        *((f"schedules/yearly/{verb}", None) for verb in ("pause", "resume")),
        ("schedules", yearly | {"tool": "pause", "input": {}}),
        *((f"{noun}/{verb}", None) for noun in ("queues/default", "providers/bank") for verb in ("pause", "resume")),
        ("providers/bank/repair", None),
        ("limits/any", {}),
        (f"tenants/{key}", {"budget": 0}),
        (f"jobs/{failed.id}/erase", None),
        ("jobs/erase", {"tenant": key}),
    ]
    decisions = [
        *((f"jobs/{asking.id}/{verb}", ruling) for verb in ("approve", "deny")),
        ("approvals", {"approve": True, "jobs": {asking.id: ruling}}),
        (f"jobs/{held.id}/release", None),
        ("holds/release", {"tenant": key}),
        (f"jobs/{unknown.id}/resolve", {"attempt": 1, "outcome": "rerun"}),
        ("failures/resolve", {"tenant": key, "outcome": "rerun"}),
        (f"jobs/{failed.id}/retry", {"confirm": True}),
        ("failures/retry", {"tenant": key, "confirm": True}),
    ]

    def standing():
        return [(job.id, job.state, job.cancel_requested) for job in site.app.jobs(tenant=key)], batch.info()

    reaches(workflow, "blocked")
    before = standing()
    for terms, refused in [
        ({"mode": "read_only"}, changes + decisions),
        ({"mode": "ask"}, changes),
        ({"tools": ["find"]}, changes + decisions),
    ]:
        with site.http("admin", key, **terms) as http:
            for path, body in refused:
                response = http.post(f"/v1/{path}", json=body)
                is_refused = response.status_code == 403 or set(told(response).values()) == {"blocked"}
                assert is_refused, (terms, path)
            assert [http.delete(f"/v1/{path}").status_code for path in ("schedules/yearly", "cache")] == [403, 403]
    assert standing() == before

    with site.client("submitter", key, mode="read_only") as reader, site.client("admin", key, mode="ask") as asker:
        assert reader.job(tool("pause", delay=3600).submit().id).cancel().state == "cancelled"
        assert asker.submit("charge", {"order": 1}, confirm=True).cancel().state == "cancelled"
        assert asker.job(failed.id).retry(confirm=True).info().state == "awaiting_approval"
        assert asker.job(asking.id).deny(asking.info()).state == "cancelled"
    with site.http("submitter", key, mode="ask") as http:
        own = http.post("/v1/batches", json=rows | {"name": "own"}).json()
        assert (own["mode"], http.post(f"/v1/batches/{own['id']}/cancel").status_code) == ("ask", 200)
