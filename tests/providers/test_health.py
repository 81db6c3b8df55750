"""Provider health and limits across a real fleet."""

import base64
import hashlib
import itertools
import json
import math
import time
from datetime import UTC, datetime

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from standardwebhooks import Webhook

from jobseal.storage.ledger import providers
from jobseal.testing import Simulator
from tests.apps import studio
from tests.harness.waiting import reaches, until
from tests.ledger import audit


@pytest.fixture
def fleet(new_cluster):
    """Call it once the simulators are up."""
    made = []

    def start(*services, **settings):
        made.append(cluster := new_cluster("tests.apps.studio", **settings))
        options = {"worker": ["--concurrency", 4]}
        started = [cluster.spawn(name, *options.get(name, [])) for name in services if name != "api"]
        if "api" in services:
            cluster.api()
        for process in started:
            until(lambda process=process: cluster.has_joined(process))
        return cluster

    yield start
    for cluster in made:
        audit.check_cluster(cluster)


def health(cluster, name):
    return cluster.ledger.run(providers.every())[name]


def gaps(entries):
    return [b.at - a.at for a, b in itertools.pairwise(entries)]


@pytest.mark.lengthy
def test_an_outage_backs_off_with_one_probe_at_a_time_and_spends_no_retry(fleet):
    cluster = fleet("worker", "worker", "scheduler")
    (state := cluster.folder / "llm-state").write_text("offline")
    jobs = [cluster.tools.ask.submit("first")]
    until(lambda: health(cluster, "llm").state == "offline")
    jobs += [cluster.tools.ask.submit(f"k{number}") for number in range(20)]
    until(lambda: jobs[-1].info().waiting == "provider_unhealthy")  # which it is not while a probe is due
    assert cluster.tools.local.submit().result(30) == "unaffected"

    until(lambda: len(cluster.effects("offline")) >= 3)
    state.write_text("")
    assert all(job.result(30) for job in jobs)
    assert min(gaps(cluster.effects("offline"))) >= 1 and len(cluster.effects("asked")) == 21
    assert health(cluster, "llm").state == "ready"

    state.write_text("rate_limited")
    job = cluster.tools.ask.submit("limited")
    until(lambda: health(cluster, "llm").state == "rate_limited")
    state.write_text("")
    cluster.tools.ask.submit("another").result(30), job.result(30)
    assert cluster.effects("asked")[21].at - cluster.effects("rate_limited")[0].at >= 1.5


@pytest.mark.processes
def test_a_refused_credential_holds_jobs_until_a_repair_and_a_pause_until_a_resume(fleet):
    cluster = fleet("worker", "scheduler", "api")
    admin = {"JOBSEAL_URL": cluster.url, "JOBSEAL_KEY": cluster.key()}
    (cluster.folder / "llm-state").write_text("auth_required")
    jobs = [cluster.tools.ask.submit("first")]
    until(lambda: health(cluster, "llm").state == "auth_required")
    jobs.append(cluster.tools.ask.submit("second"))
    assert jobs[1].info(wait=2.5).waiting == "provider_unhealthy"
    listed = cluster.command("providers", "list", **admin)
    assert "auth_required" in listed.stdout and "jobseal providers repair llm" in listed.stderr
    with cluster.http("submitter") as http:
        assert http.post("/v1/providers/llm/repair").status_code == 403
        assert http.post("/v1/jobs", json={"tool": "_repair.llm", "confirm": True}).status_code == 403

    assert cluster.command("providers", "pause", "llm", **admin).returncode == 0
    assert cluster.command("providers", "repair", "llm", **admin).returncode == 0
    assert jobs[1].info(wait=1.2).waiting == "paused"
    assert [entry.what for entry in cluster.effects()] == ["auth_required", "renewed"]
    assert cluster.command("providers", "resume", "llm", **admin).returncode == 0
    assert [job.result(30) for job in jobs] == ["first", "second"]


@pytest.mark.lengthy
def test_caps_on_jobs_in_flight_and_on_rate_hold_across_workers(fleet):
    cluster = fleet("worker", "worker", "scheduler")
    jobs = [cluster.tools.ask.submit(f"k{number}", "gate") for number in range(6)]
    submitted = time.monotonic()
    metered = [cluster.tools.metered.submit(f"m{number}") for number in range(60)]
    for job in metered:
        job.result(30)
    times = sorted(entry.at for entry in cluster.effects("metered"))
    assert times[-1] - submitted >= 2.7  # 60 at 20 a second
    until(lambda: len(cluster.effects("asked")) >= 3)
    assert (len(cluster.effects("asked")), jobs[-1].info().waiting) == (3, "concurrency_limit")
    cluster.effects.open("gate")
    assert all(job.result(30) for job in jobs)


@pytest.mark.lengthy
def test_the_rate_covers_polls_and_a_steps_further_requests(fleet, simulate, monkeypatch):
    provider = simulate("comfyui", seconds=1)  # one poll is two requests
    monkeypatch.setenv("ACCOUNT", json.dumps({"rate": "20/s", "max_in_flight": 5}))
    cluster = fleet("poller", "poller", "scheduler")
    start = time.monotonic()
    for job in [cluster.tools.comfyui.submit(prompt=f"p{number}") for number in range(10)]:
        job.result(60)
    times = [request.at for request in provider.requests]
    assert len(times) >= 30
    assert len(times) <= 20 * (times[-1] - start) + 3  # a tenth of a second's worth may go at once
    starts = sorted(charge.created for charge in provider.charges)
    assert all(later - earlier >= 1 for earlier, later in zip(starts, starts[5:], strict=False))


def test_polls_ride_out_trouble_and_an_unknown_status_is_shown(fleet, simulate):
    provider = simulate("replicate", seconds=600)
    cluster = fleet("poller", "scheduler")
    job = cluster.tools.replicate.submit(prompt="p")
    for fault, state in [
        (429, "rate_limited"),
        (500, "offline"),
        ("garbage", "protocol_error"),
        (401, "auth_required"),
    ]:
        until(lambda: provider.charges and health(cluster, "replicate").state == "ready")
        provider.fail("poll", fault, times=math.inf, retry_after=0.5)
        until(lambda state=state: health(cluster, "replicate").state == state)
        provider.heal()
    assert until(lambda: job.info().waiting) == "provider_unhealthy"
    assert "HTTP 401" in job.info().error.message
    provider.report("meditating")
    cluster.ledger.run(providers.act("replicate", "repair"))
    until(lambda: (progress := job.info().progress) and progress.message == "unknown status 'meditating'")
    until(lambda: job.info().error is None)
    provider.report(None)
    provider.finish()
    assert (len(job.result(30).files), len(provider.charges)) == (1, 1)


@pytest.mark.processes
def test_a_job_stays_with_the_endpoint_and_account_that_it_was_sent_to(fleet, simulate, monkeypatch):
    first = simulate("replicate", seconds=600)
    cluster = fleet("poller")
    job, tampered = (cluster.tools.replicate.submit(prompt=prompt) for prompt in "ab")
    until(lambda: job.info().generation.ref and tampered.info().generation.ref)
    cluster.processes[0].terminate()
    cluster.processes[0].wait()
    with Simulator("replicate", key="key-of-another-account") as second:
        data = cluster.ledger.keys("data", tampered.id)
        cluster.redis.client.hset(data, "pin", cluster.redis.client.hget(data, "pin").replace(first.url, second.url))
        moved = {"base_url": second.url, "credential": "OTHER_KEY"}
        cluster.start("poller", ACCOUNT=json.dumps(moved), OTHER_KEY=second.key)
        first.finish()
        assert job.result(30).files
        assert (reaches(tampered, "needs_review").error.code, second.requests) == ("bad_seal", [])
        assert cluster.tools.replicate.submit(prompt="c").result(30).files and len(second.charges) == 1


@pytest.mark.processes
def test_cancel_reaches_every_provider_and_keeps_a_batchs_partial_results(fleet, simulate):
    simulators = {
        name: simulate(name, seconds=600) for name in ("replicate", "fal", "comfyui", "http", "openai", "anthropic")
    }
    cluster = fleet("poller")
    cluster.effects.open("break-bookkeeping")
    jobs = {name: getattr(cluster.tools, name).submit(prompt="p") for name in simulators}
    for name, job in jobs.items():
        until(lambda job=job: job.info().generation.ref)
        job.cancel()
        info, (charge,) = reaches(job, "cancelled"), simulators[name].charges
        assert charge.state == "cancelled"
        assert ("results.jsonl" in [artifact.name for artifact in info.artifacts]) == (name in ("openai", "anthropic"))
        assert [warning.code for warning in info.warnings] == ["bookkeeping_failed"]
    for name, simulator in simulators.items():
        assert {request.headers.get("authorization", name).split("-")[-1] for request in simulator.requests} == {name}
        assert simulator.key not in cluster.logs()


def test_a_signed_webhook_only_brings_the_next_poll_forward(fleet, simulate, monkeypatch):
    simulators = {name: simulate(name, seconds=600) for name in ("replicate", "openai", "fal")}
    monkeypatch.setenv("POLL_EVERY", "600")
    fal_key = Ed25519PrivateKey.generate()
    published = {
        "keys": [{"x": base64.urlsafe_b64encode(fal_key.public_key().public_bytes_raw()).decode().rstrip("=")}]
    }
    simulators["fal"]._books.published_keys = published
    cluster = fleet("poller", "api")

    def signed(name, id, user="user-1"):
        body, now = json.dumps({"id": id, "data": {"id": id}, "status": "succeeded"}), datetime.now(UTC)
        sent = str(int(now.timestamp()))
        if name != "fal":
            signature = Webhook(studio.WEBHOOK_SECRET).sign("m1", now, body)
            return body, {"webhook-id": "m1", "webhook-timestamp": sent, "webhook-signature": signature}
        signature = fal_key.sign("\n".join([id, user, sent, hashlib.sha256(body.encode()).hexdigest()]).encode()).hex()
        facts = {"request-id": id, "user-id": user, "timestamp": sent, "signature": signature}
        return body, {f"x-fal-webhook-{fact}": value for fact, value in facts.items()}

    def deliver(name, body, headers):
        return httpx.post(f"{cluster.url}/hooks/{name}", content=body, headers=headers).status_code

    for name, simulator in simulators.items():
        job = getattr(cluster.tools, name).submit(prompt="p")
        body, headers = signed(name, id := until(lambda job=job: job.info().generation.ref)["id"])
        assert deliver(name, body + " ", headers) == deliver(name, body, {}) == 403
        assert name != "fal" or deliver(name, *signed(name, id, user="someone-else")) == 403
        assert not any(request.role == "poll" for request in simulator.requests)
        assert deliver(name, body, headers) == 204
        until(lambda job=job: job.info().progress)
        assert job.info().state == "generating"  # the webhook's word that it succeeded is not taken
        simulator.finish()
        assert deliver(name, body, headers) == 204
        assert job.result(30)


def test_a_forbidden_account_holds_new_jobs_through_early_repairs_and_never_those_that_are_paid_for(fleet, simulate):
    provider = simulate("replicate", seconds=600)
    cluster = fleet("poller", "scheduler")
    paid = cluster.tools.replicate.submit(prompt="paid")
    until(lambda: paid.info().generation.ref)
    provider.fail("submit", 403, times=math.inf)
    held = [cluster.tools.replicate.submit(prompt=prompt) for prompt in "ab"]
    until(lambda: health(cluster, "replicate").state == "auth_required")
    provider.finish()
    assert paid.result(30).files and health(cluster, "replicate").state == "auth_required"
    for _ in range(2):
        cluster.ledger.run(providers.act("replicate", "repair"))
        until(lambda: health(cluster, "replicate").state == "auth_required")
    provider.heal()
    cluster.ledger.run(providers.act("replicate", "repair"))
    for job in held:
        until(lambda job=job: job.info().generation.ref)
    assert len(provider.charges) == 3


def test_a_request_that_alone_is_forbidden_fails_without_a_repair(fleet, simulate):
    provider = simulate("replicate", seconds=600)

    def picky(handle):
        refusal = (403, {"detail": "Not this prompt."})
        return lambda request, *parts: refusal if b"forbidden" in request.body else handle(request, *parts)

    provider._routes = [(pattern, role, picky(handle)) for pattern, role, handle in provider._routes]
    cluster = fleet("poller", "scheduler")
    forbidden = cluster.tools.replicate.submit(prompt="forbidden")
    until(lambda: health(cluster, "replicate").state == "auth_required")
    other = cluster.tools.replicate.submit(prompt="p")
    error = reaches(forbidden, "failed").error
    assert error.code == "provider_refused" and "Not this prompt." in error.message
    assert other.info().generation.ref and health(cluster, "replicate").state == "ready"


@pytest.mark.processes
def test_attach_fetches_the_stored_output_though_the_provider_has_forgotten_the_job(fleet, simulate):
    provider = simulate("fal", output_size=5000)
    cluster = fleet()
    strict = cluster.start("poller", JOBSEAL_MAX_DOWNLOAD=100)
    job = cluster.tools.fal.submit(prompt="p")
    review = reaches(job, "needs_review")
    strict.terminate()
    strict.wait()
    provider.fail("poll", 404, times=1000)
    cluster.start("poller")
    job.resolve("attach", attempt=review.attempt)
    assert job.result(30).files[0].size == 5000
