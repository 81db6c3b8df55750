"""Workflows over HTTP and from the command line."""

import json
from urllib.parse import urlsplit

import httpx
import pytest

from jobseal.base import limits
from tests.harness.sharing import shared_services
from tests.harness.waiting import reaches, until

DELIVERED = {"at": "2020-01-05T10:00:00Z"}


_served = shared_services(
    "tests.apps.signalled", ("worker", "--concurrency", 2), ("scheduler",), public_url="http://127.0.0.1:1"
)


@pytest.fixture
def flows(_served, processes):
    yield (cluster := _served(processes))
    cluster.after_test()


def waits_for(job, what):
    until(lambda: job.info().waiting == what)
    return job


def link_of(flows, key):
    return flows.url + urlsplit(until(lambda: flows.effects(key=f"{key}-link"))[0].url).path


def refusal(response):
    return response.status_code, response.json()["code"]


def test_a_signal_is_checked_and_sent_once_for_a_key(flows, key):
    job = waits_for(flows.tools.fulfil.submit(key), "signal")
    path, once = f"/v1/jobs/{job.id}/signals/delivered", {"Idempotency-Key": "a"}
    for terms in [{"mode": "read_only"}, {"tools": ["double"]}]:
        with flows.http("submitter", **terms) as http:
            assert refusal(http.post(path, json=DELIVERED)) == (403, "blocked")
    with flows.http() as http:
        assert refusal(http.post(path, json={"at": "soon"})) == (422, "invalid_signal")
        assert refusal(http.post(path)) == (422, "invalid_signal")
        assert refusal(http.post(path, content="{")) == (400, "malformed_json")
        assert refusal(http.post(path, json="x" * limits.SIGNAL_BYTES)) == (413, "too_large")
        assert job.info().waiting == "signal"
        assert http.post(path, content=json.dumps(DELIVERED), headers=once).json()["id"] == job.id
        job.result(30)
        assert http.post(path, json=DELIVERED, headers={"Idempotency-Key": '"a"'}).status_code == 200
        assert refusal(http.post(path, json={"at": "2021-01-05T10:00:00Z"}, headers=once))[1] == "idempotency_mismatch"
        assert refusal(http.post(path, json=DELIVERED)) == (409, "wrong_state")
        assert refusal(http.post(path, json={"at": "soon"})) == (409, "wrong_state")


@pytest.mark.processes
def test_a_link_follows_a_retry_and_tells_nothing_of_the_job(flows, key):
    job = reaches(flows.tools.called_back.submit(key), "failed")
    job, url = flows.app.job(job.id), link_of(flows, key)
    late = httpx.post(url, json=DELIVERED)
    assert refusal(late) == (409, "wrong_state")
    assert not any(word in late.text for word in (job.id, "failed", "called_back"))
    flows.effects.open(f"{key}-mended")
    retry = waits_for(job.retry(), "signal")
    assert refusal(httpx.post(url.replace("/signals/W", "/signals/X"), json=DELIVERED)) == (403, "forbidden")
    assert refusal(httpx.post(url, json=5)) == (422, "invalid_signal")
    assert refusal(httpx.post(url, content=iter([b" " * limits.SIGNAL_BYTES, b"1"]))) == (413, "too_large")
    for _ in range(2):
        sent = httpx.post(url, json=DELIVERED, headers={"Idempotency-Key": "parcel"})
        assert (sent.status_code, sent.content) == (204, b"")
    assert retry.result(30) == 2020
    assert [event.data["by"] for event in retry.events() if event.type == "signal"] == ["link"]
    told = flows.logs() + "".join(event.model_dump_json() for event in job.events())
    assert "/signals/[secret]" in told and url.rpartition(".")[2] not in told


@pytest.mark.lengthy
def test_steps_come_in_pages_for_which_the_journal_is_not_read_again(flows):
    job = flows.tools.counting.submit(limits.PAGE_ITEMS + 5)
    job.result(60)
    with flows.client() as client:
        assert [step.result for step in client.job(job.id).steps()] == list(range(limits.PAGE_ITEMS + 5))
    path = f"/v1/jobs/{job.id}/steps"
    with flows.http() as http, flows.http("viewer", "other") as stranger:
        first = http.get(path, params={"limit": 2}).json()
        second = http.get(path, params={"limit": 2, "cursor": first["next_cursor"]}).json()
        assert refusal(stranger.get(path, params={"cursor": second["next_cursor"]}))[0] == 404
        assert refusal(http.get(path, params={"cursor": "7"})) == (422, "invalid_request")
        flows.redis.client.delete(*flows.redis.client.keys(f"*entries*{job.id}"))
        rest = http.get(path, params={"limit": 2, "cursor": second["next_cursor"]}).json()
        assert [step["result"] for page in (first, second, rest) for step in page["items"]] == list(range(6))
        assert refusal(http.get(path)) == (409, "unverified_job")


def test_a_client_retries_from_a_step_and_with_other_input(flows, key):
    failed = reaches(flows.tools.stages.submit(key), "failed")
    flows.effects.open(f"{key}-mended")
    with flows.http() as http:
        path = f"/v1/jobs/{failed.id}/retry"
        assert refusal(http.post(path, json={"fresh": True})) == (409, "confirmation_required")
        assert refusal(http.post(path, json={"fresh": "yes"})) == (422, "invalid_request")
        assert refusal(http.post(path, json={"input": {"amount": "x"}})) == (422, "invalid_input")
    with flows.client() as client:
        client.job(failed.id).retry(from_step="charge[rest]", input={"amount": 2}, confirm=True).result(30)
    assert flows.effects.story(key) == ["charge0", "charge1", "charge2"]


def test_only_an_admin_gives_an_internal_tool_other_input(flows):
    failed = reaches(flows.tools.inner.submit(1), "failed")
    with flows.http("submitter") as http:
        assert refusal(http.post(f"/v1/jobs/{failed.id}/retry", json={"input": {"n": 2}})) == (403, "forbidden")


@pytest.mark.parametrize(("fresh", "cost"), [(False, 2), (True, 3.5)])
def test_a_row_costs_what_its_jobs_and_their_children_did(flows, key, fresh, cost):
    batch = flows.tools.spending.map([{"key": key}], name=key)
    assert batch.join(30).cost == 1.5
    flows.effects.open(f"{key}-mended")
    with flows.client() as client, flows.http() as http:
        assert client.batch(batch.id).retry(fresh=fresh) == 1
        assert batch.join(30).cost == cost
        row = http.get(f"/v1/batches/{batch.id}/export?format=jsonl").json()
    assert cost in row.values()


def test_a_bulk_retry_can_be_fresh(flows, key):
    reaches(flows.tools.stages.options(tenant=key).submit(key), "failed")
    flows.effects.open(f"{key}-mended")
    with flows.http("submitter", key) as http:
        (retry,) = http.post("/v1/failures/retry", json={"fresh": True, "confirm": True}).json()["items"]
    flows.app.job(retry["id"]).result(30)
    assert flows.effects.story(key) == ["charge0", "charge1"] * 2


@pytest.mark.processes
def test_the_command_line_follows_a_workflow_through_a_signal_an_undo_and_a_retry(flows, key):
    jobseal = flows.as_user()
    job = waits_for(flows.tools.fulfil.submit(key, refuse=True), "signal")
    assert "blocked (waiting for a signal)" in jobseal("status", job.id).stdout
    assert "Give the value as JSON" in jobseal("signal", job.id, "delivered", "soon").stderr
    assert jobseal("signal", job.id, "delivered", "-", input=json.dumps(DELIVERED)).returncode == 0
    watched = jobseal("watch", job.id).stdout
    assert "needs_review (at the step `charge`)" in watched and "it ends as failed once" in watched
    rows = [line.split()[:3] for line in jobseal("steps", job.id).stdout.splitlines()]
    assert ["delivered", "signal", "succeeded"] in rows and ["charge", "undo", "needs_review"] in rows
    flows.effects.open(f"{key}-mended")
    assert "The step `charge` is settled as `rerun`" in jobseal("resolve", job.id, "rerun").stderr
    reaches(job, "failed")
    assert "belong to one job" in jobseal("retry", "all", "--from-step", "charge").stderr
    retry = flows.app.job(
        jobseal("retry", job.id, "--fresh", "--confirm", "--input", '{"refuse": false}').stdout.strip()
    )
    retry.signal("delivered", DELIVERED)
    retry.result(30)
    assert flows.effects.story(key) == ["charge1", "refund", "charge1"]
