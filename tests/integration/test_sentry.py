"""The real Sentry SDK, in real services, reports to a receiver on loopback."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness.slicing import warm_up
from tests.harness.waiting import reaches, until

pytestmark = pytest.mark.integration

CREDENTIAL = "hunter2-" + "of-the-bank\nin Zürich"


@pytest.fixture
def receiver():
    from sentry_sdk.envelope import Envelope

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Content-Encoding"] == "br":  # which the SDK prefers wherever brotli is installed
                from brotli import decompress
            else:
                decompress = gzip.decompress
            if event := Envelope.deserialize(decompress(body)).get_event():
                server.events.append(event)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.events, server.dsn = [], f"http://key@127.0.0.1:{server.server_port}/1"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def functions(event):
    return [frame["function"] for frame in event["exception"]["values"][-1]["stacktrace"]["frames"]]


def test_each_final_failure_and_each_review_is_one_event_without_secrets(new_cluster, receiver):
    cluster = new_cluster("tests.apps.reported")
    tools, env = cluster.tools, {"SENTRY_DSN": receiver.dsn, "BANK": CREDENTIAL}
    jobs = {name: getattr(tools, name).submit() for name in ("broken", "shared", "declined", "Unanswered")}
    recovered = tools.recovers.submit()
    tools.declined.options(delay=600).submit().cancel()
    worker, poller = cluster.worker(slots=1, **env), cluster.start("poller", **env)
    # The scheduler has not started, so it cannot report in the place of a slow slot.
    until(lambda: len(receiver.events) >= 3, 60)
    scheduler = cluster.start("scheduler", **env)
    reaches(recovered, "succeeded", 60)
    until(lambda: len(receiver.events) >= 4, 60)  # before a crash can take one with it

    jobs |= {"packed": tools.packed.submit(n=1), "crashes": tools.crashes.submit(), "hangs": tools.hangs.submit()}
    until(lambda: all(job.info().settled for job in jobs.values()), 60)
    jobs["abandoned"] = tools.abandoned.submit()
    until(lambda: cluster.effects("started"), 60)
    worker.kill()
    until(lambda: len(receiver.events) >= len(jobs), 60)
    jobs["crashes"].resolve("failed", attempt=1)
    assert not cluster.redis.client.exists(cluster.ledger.keys("unreported"))
    for service in (scheduler, poller):
        service.terminate()
        service.wait()

    assert sorted(event["tags"]["job_id"] for event in receiver.events) == sorted(job.id for job in jobs.values())
    events = {event["tags"]["tool"]: event for event in receiver.events}
    assert {tool: (event["tags"]["state"], event["tags"]["code"]) for tool, event in events.items()} == {
        "broken": ("failed", "exception"),
        "shared": ("failed", "exception"),
        "packed": ("failed", "exception"),
        "declined": ("failed", "tool_error"),
        "unanswered": ("needs_review", "submit_unknown"),
        "crashes": ("needs_review", "crashed"),
        "hangs": ("needs_review", "timeout"),
        "abandoned": ("needs_review", "crashed"),
    }
    assert not re.findall(".{0,80}hunter2.{0,80}", json.dumps(receiver.events))
    for tool in ("broken", "shared", "packed", "unanswered"):
        assert functions(events[tool])[-1] == "call_the_bank"
    assert functions(events["declined"])[-1] == "declined"
    assert "[secret]" in json.dumps(events["shared"]["exception"]["values"][-1]["stacktrace"]["frames"][-1]["vars"])
    assert "Calling with [secret]" in json.dumps(events["shared"]["breadcrumbs"])
    assert "bank" not in events["declined"]["tags"] and "Calling" not in json.dumps(
        events["declined"].get("breadcrumbs")
    )


def test_a_failure_in_a_slice_is_sent_by_its_slot_though_the_next_job_runs_long(new_cluster, receiver):
    cluster = new_cluster("tests.apps.sliced")
    warm_up(cluster)
    failed = cluster.tools.brief.submit("failed", act="fail")
    cluster.tools.brief.submit("long", act="wait")
    cluster.worker(slots=1, TEST_LONGEST=600, SENTRY_DSN=receiver.dsn)
    (event,) = until(lambda: receiver.events)
    assert event["tags"]["job_id"] == failed.id
    assert event["exception"]["values"][-1]["stacktrace"]["frames"][-1]["vars"]["act"] == "'fail'"
