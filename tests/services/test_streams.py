"""Streams, from a tool on a worker to each kind of reader."""

import asyncio
import json

import httpx
import pytest

from jobseal import AsyncClient, JobsealError, testing
from jobseal.base import limits
from jobseal.storage.ledger import fleet
from tests.apps import streaming
from tests.harness.waiting import until
from tests.ledger import audit

SSE = {"Accept": "text/event-stream"}


@pytest.fixture(scope="module")
def services(request, lasting_cluster):
    with lasting_cluster(request.config.getoption("--processes"), "tests.apps.streaming") as cluster:
        cluster.serve(("worker", "--concurrency", 2), ("poller",), ("scheduler",))
        yield cluster
        cluster.after_test()
        audit.check_cluster(cluster)


def told(chunks):
    return [chunk.text or chunk.data or (chunk.type, chunk.step or chunk.attempt) for chunk in chunks]


def server_events(lines):
    event = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            event[name] = value
        else:
            if "event" in event:
                yield event.get("id"), event["event"], json.loads(event["data"])
            event = {}


@pytest.mark.parametrize("door", ["redis", "http"])
def test_chunks_arrive_while_the_job_runs_and_a_cursor_resumes(services, key, door):
    id = services.tools.say.submit(["one\n", {"step": [1, None]}], key, ["", "twö"]).id
    job = (services.app if door == "redis" else services.client()).job(id)
    chunks = job.stream(timeout=30)
    first = [next(chunks), next(chunks)]
    assert (told(first), job.info().state) == (["one\n", {"step": [1, None]}], "running")
    with pytest.raises(TimeoutError, match="has not ended"):
        list(job.stream(first[-1].id, timeout=0.05))
    services.effects.open(key)
    rest = list(chunks)
    assert told(rest) == ["twö"]
    assert list(job.stream(first[0].id)) == [first[1], *rest]
    assert list(job.stream(rest[-1].id)) == []


@pytest.mark.parametrize("door", ["redis", "http"])
def test_astream_follows_a_running_job(services, key, door):
    id = services.tools.say.submit(["a"], key, ["b"]).id

    async def read():
        async with AsyncClient(services.url, services.key()) as client:
            found = []
            async for chunk in (services.app if door == "redis" else client).job(id).astream(timeout=30):
                found.append(chunk.text)
                services.effects.open(key)
            return found

    assert asyncio.run(read()) == ["a", "b"]


@pytest.mark.parametrize("tool", ["count", "count_shared"])
def test_the_stream_is_whole_once_the_job_has_finished_and_took_few_calls(services, tool):
    job = getattr(services.tools, tool).submit(5000)
    job.result(30)
    assert told(job.stream(timeout=0)) == [f"{number} " for number in range(5000)]
    assert int(services.redis.client.hget(services.ledger.keys("job", job.id), "noted")) < 500


def test_a_generations_roles_stream(services, key):
    chunks = [(chunk.step, chunk.text) for chunk in services.tools.render.submit(key).stream(timeout=30)]
    assert chunks == [("submit", "sent"), ("poll", "polled"), ("accept", "fetched")]


def test_an_attempt_is_marked_after_a_failure_and_not_after_a_wait(services):
    job = services.tools.fail_then_wait.submit()
    assert told(job.stream(timeout=30)) == ["wrong", ("restart", 2), "before", "after"]


def test_a_parent_relays_its_childs_stream(services):
    assert told(services.tools.relay.submit().stream(timeout=30)) == ["A", "B"]
    assert told(testing.execute(streaming.relay, {}).chunks) == ["A", "B"]


def test_a_secret_sent_a_letter_at_a_time_never_reaches_redis(services, key, monkeypatch):
    monkeypatch.setenv("STREAMED", f"sk-{key}")
    job = services.tools.leak.submit("STREAMED")
    assert "".join(told(job.stream(timeout=30))) == "The key is [secret]."


def test_a_full_stream_says_so_and_the_job_goes_on(new_cluster):
    cluster = new_cluster("tests.apps.streaming")
    cluster.worker(slots=1)
    job = cluster.tools.flood.submit(100_000, 45)
    assert job.result(60) == "went on"
    *texts, last = job.stream()
    size = sum(len(chunk.text.encode()) for chunk in texts)
    assert last.type == "truncated" and limits.STREAM_BYTES - limits.CHUNK_BYTES < size <= limits.STREAM_BYTES
    until(lambda: cluster.ledger.run(fleet.purge(0)))
    assert not cluster.redis.client.exists(cluster.ledger.keys("stream", job.id))


def test_server_sent_events_are_live_and_resume(services, key):
    job = services.tools.say.submit(["a\n\nb"], key, [{"n": 1}])
    path = f"/v1/jobs/{job.id}/stream"
    with services.http("viewer") as http:
        with http.stream("GET", path, headers=SSE) as response:
            events = server_events(response.iter_lines())
            assert next(events) == ("1", "text", {"id": "1", "type": "text", "text": "a\n\nb"})
            services.effects.open(key)
            rest = list(events)
        assert rest == [("2", "data", {"id": "2", "type": "data", "text": "", "data": {"n": 1}}), (None, "end", {})]
        assert list(server_events(http.get(path, headers=SSE | {"Last-Event-ID": "1"}).iter_lines())) == rest
        assert http.get(path, headers=SSE | {"Last-Event-ID": "2"}).status_code == 204
        assert http.get(path, headers=SSE | {"Last-Event-ID": "x"}).json()["code"] == "invalid_request"


def test_only_the_jobs_tenant_and_a_link_to_the_stream_may_read_it(services, key):
    job = services.client("submitter", key).submit("say", {"chunks": ["private"]})
    job.result(30)
    with pytest.raises(JobsealError, match="There is no job"):
        list(services.client("viewer", "other").job(job.id).stream())
    with services.http("viewer", "other") as http:
        assert http.get(f"/v1/jobs/{job.id}/stream", headers=SSE).status_code == 404
    assert "private" in httpx.get(job.stream_url()).text
    assert httpx.get(f"{job.watch_url()}/stream").status_code == 403
    expired = job.stream_url(expires=0.001)
    until(lambda: httpx.get(expired).is_client_error)


def test_a_command_streams_its_output_while_it_runs(services, tmp_path):
    job = services.tools.program.submit(str(tmp_path / "gate"))
    chunks = job.stream(timeout=30)
    first = next(chunks)
    assert (first.channel, first.text, job.info().state) == ("stdout", "caf", "running")
    (tmp_path / "gate").touch()
    assert {(chunk.channel, chunk.text) for chunk in chunks} == {("stdout", "é!"), ("stderr", "done")}
    assert job.result(30).stdout == "café!"
