"""The declarative adapter, on a service that does the work within the request, as Cog does."""

import pytest

from jobseal import App, testing
from jobseal.providers import Http
from tests.apps.own_servers import cog_tool
from tests.harness.waiting import reaches, until
from tests.ledger import audit


def execute(server, **options):
    adapter = Http(App("tests"), name="cog", base_url=server.url, call_timeout=0.1)
    return testing.execute(cog_tool(adapter, "echo", **options), {"text": "hi"})


def test_the_submits_reply_is_the_output_and_may_take_longer_than_the_call_timeout(simulate):
    server = simulate("cog", seconds=0.3)
    made, (charge,) = execute(server).result(), server.charges
    assert charge.input == {"text": "hi", "seconds": 0}
    assert (made.data, made.files[0].read()) == ("output.txt", f"made {charge.id}".encode())


def test_a_failed_prediction_fails_the_job_though_its_http_status_is_200(simulate):
    error = execute(simulate("cog", ending="failed")).job.error
    assert (error.code, error.message) == ("provider_failed", "cog reports `failed`: The model failed.")


def test_a_reply_with_another_status_is_no_success_unless_replies_have_no_status(simulate):
    server = simulate("cog")
    server.report("processing")
    job = execute(server).job
    assert (job.state, job.error.code) == ("needs_review", "submit_unknown") and "`processing`" in job.error.message
    assert execute(server, done=None, failed=()).result().files


def test_a_prediction_that_outlasts_the_jobs_timeout_is_in_doubt(simulate):
    job = execute(simulate("cog", seconds=600), timeout=1).job
    assert (job.state, job.error.code) == ("needs_review", "submit_unknown")


def test_files_are_found_under_several_wildcards(simulate):
    server = simulate("cog")
    reply = {"status": "succeeded", "output": [{"pages": ["data:,a", "data:,b"]}, {"pages": ["data:,c"]}]}
    server._routes.insert(0, ("POST /predictions", "submit", lambda request: (200, reply)))
    assert [file.read() for file in execute(server, files_at="output.*.pages.*").result().files] == [b"a", b"b", b"c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cancel": "POST /cancel"}, "need a `status` route"),
        ({"done": None}, "`done` must list"),
        ({"busy": 409}, "`busy` must list"),
        ({"busy": [200]}, "`busy` must list"),
    ],
)
def test_a_description_that_cannot_work_is_refused(options, message):
    with pytest.raises(TypeError, match=message):
        cog_tool(Http(App("tests"), name="cog", base_url="http://127.0.0.1:1"), "echo", **options)


@pytest.mark.lengthy
def test_a_job_that_finds_the_server_busy_waits_and_a_lost_reply_is_reviewed(new_cluster, simulate):
    server = simulate("cog", seconds=600)
    cluster = new_cluster("tests.apps.own_servers")
    cluster.start("poller"), cluster.spawn("scheduler")
    first = cluster.tools.echo.submit(text="first")
    until(lambda: server.charges)
    second = cluster.tools.echo.submit(text="second")
    until(lambda: (error := second.info().error) and "409" in error.message)
    first.cancel()
    with server._lock:  # so that the reply which is lost is not one more 409
        server.fail("submit", "drop"), server.finish()
    until(lambda: server.finish() or second.info().state == "needs_review")
    assert first.result(30).files  # it was paid for, so its result wins over the cancel
    assert first.info().generation.ref == first.info().generation.submit_token

    second.resolve("attach", attempt=second.info().attempt, ref="unknown")
    assert reaches(second, "needs_review").error.code == "provider_lost"
    assert [charge.input["text"] for charge in server.charges] == ["first", "second"]
    audit.check_cluster(cluster)
