"""Pydantic AI agents in workflows."""

import asyncio

import pytest
from pydantic_ai.exceptions import UserError

from jobseal import JobFailed
from jobseal.contrib.pydantic_ai import JobsealDurability, JobsealToolset
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def desk(lasting_cluster, request):
    with lasting_cluster(request.config.getoption("--processes"), "tests.apps.outside_agents") as cluster:
        cluster.serve(("worker", "--concurrency", 2), ("scheduler",))
        with cluster.client() as cluster.admin:
            yield cluster
        cluster.after_test()
        audit.check_cluster(cluster)


def call(tool, key, **arguments):
    return [tool, {"key": key, **arguments}]


def asking(desk, job):
    """Its child that needs approval, once the workflow has given up its slot."""
    [child] = until(lambda: list(desk.admin.jobs(parent=job.id, state="awaiting_approval")))
    reaches(job, "blocked")
    return child


def waits_for_a_signal(job):
    until(lambda: job.info().waiting == "signal")


def test_an_approval_holds_no_slot_and_the_replay_repeats_nothing(desk, key):
    first = [call("look", key), call("mail", key), call("mail", key, to="nobody")]
    job = desk.tools.serve.submit(key, [first, [call("refund", key, amount=5), call("tag", key)]])
    child = asking(desk, job)
    assert child.input == {"key": key, "amount": 5} and not desk.effects("refund", key)
    desk.app.job(child.id).approve(child)
    assert job.result(30) == ["found", "mailed ada", "There is nobody of that name.", {"refunded": 5}, "tagged"]
    assert sorted(desk.effects.story(key)) == ["ask", "ask", "ask", "look", "mail", "refund", "tag"]
    assert job.info().attempt > 1 and job.info().cost == 1.75
    steps = {step.name: step for step in job.steps()}
    assert (steps["clerk.look"].effect, steps["clerk.look"].result) == ("read", "found")
    assert (steps["clerk.mail"].effect, steps["clerk.model.request#3"].cost) == ("write", 0.25)


def test_the_model_is_told_of_a_denial_and_of_bad_arguments(desk, key):
    script = [[call("refund", key, amount=-1)], [call("look", key)], [call("refund", key, amount=9)]]
    job = desk.tools.serve.submit(key, script)
    child = asking(desk, job)
    desk.app.job(child.id).deny(child, note="Too much.")
    bad, _, denied = job.result(30)
    assert "`amount`: Input should be greater than 0" in bad
    assert "(denied)" in denied and "Too much." in denied and not desk.effects("refund", key)


def test_a_blocked_tool_is_not_offered_and_a_large_result_arrives_whole(desk, key):
    job = desk.tools.serve.options(mode="ask").submit(key, [[["files_fetch", {"size": 300_000}]]])
    job.approve(job.info())
    assert job.result(30) == ["x" * 300_000]
    offered = desk.effects("ask", key)[0].offered
    assert "refund" in offered and "privileged" not in offered


def test_a_cancel_reaches_the_child_and_a_retry_goes_on_from_it(desk, key):
    job = desk.tools.serve.submit(key, [[call("mail", key)], [call("refund", key, amount=5)]])
    child = asking(desk, job)
    job.cancel()
    reaches(job, "cancelled")
    reaches(desk.app.job(child.id), "cancelled")
    assert desk.effects.story(key) == ["ask", "mail", "ask"]
    again = asking(desk, retry := job.retry())
    desk.app.job(again.id).approve(again)
    assert retry.result(30) == ["mailed ada", {"refunded": 5}]
    assert desk.effects.story(key) == ["ask", "mail", "ask", "refund", "ask"]


def test_a_cancel_stops_a_model_call(desk, key):
    job = desk.tools.serve.submit(key, ["never"])
    until(lambda: desk.effects("ask", key))
    job.cancel()
    reaches(job, "cancelled")
    assert desk.effects.story(key) == ["ask"]


@pytest.mark.parametrize(
    ("last", "said", "before", "after"),
    [
        (401, "status_code: 401", ["ask"], ["ask"]),
        (503, "status_code: 503", ["ask"] * 3, ["ask"]),
        ("book", "The diary is locked.", ["ask"], ["book", "ask"]),
    ],
)
def test_a_retry_resumes_and_pays_only_for_what_is_left(desk, key, last, said, before, after):
    job = desk.tools.serve.submit(key, [[call("mail", key)], [call(last, key)] if last == "book" else last])
    assert said in reaches(job, "failed").error.message
    assert desk.effects.story(key) == ["ask", "mail", *before]
    desk.effects.open(f"{key}-mended")
    retry = job.retry()
    assert retry.result(30)[0] == "mailed ada"
    assert desk.effects.story(key) == ["ask", "mail", *before, *after]
    assert retry.info().cost == 0.25


def test_a_model_error_has_its_type_in_a_replay_and_no_headers_are_stored(desk, key):
    job = desk.tools.catching.submit(key, 400)
    waits_for_a_signal(job)
    job.signal("go")
    assert job.result(30) == [400, {"error": "no"}, None]
    assert desk.effects.story(key) == ["ask"] and "planted" not in str(job.steps())


def test_an_exception_in_a_tool_with_effects_is_for_a_person_to_settle(desk, key):
    job = desk.tools.serve.submit(key, [[call("mail", key, to="angry"), call("look", key)]])
    doubt = reaches(job, "needs_review")
    assert doubt.error.code == "step_unknown" and "clerk.mail" in doubt.error.message
    job.resolve("succeeded", attempt=doubt.attempt, result="it was sent")
    assert job.result(30) == ["it was sent", "found"]
    assert len(desk.effects("mail", key)) == 1


def test_runs_at_the_same_time_keep_their_own_results_in_any_order(desk, key):
    scripts = [[[call("mail", key, to=to)]] for to in ("ada", "bob", "bob")]
    job = desk.tools.several.submit(key, scripts)
    waits_for_a_signal(job)
    job.signal("go")
    assert job.result(30) == [["mailed ada"], ["mailed bob"], ["mailed bob"]]
    assert len({each.token for each in desk.effects("mail", key)}) == len(desk.effects("mail", key)) == 3
    assert len(desk.effects("ask", key)) == 6
    assert len({tuple(each.ids) for each in desk.effects("ids", job.id)}) == 1


def test_a_prompt_that_changes_in_a_replay_stops_before_any_call(desk, key):
    job = desk.tools.fickle.submit(key)
    waits_for_a_signal(job)
    job.signal("go")
    assert reaches(job, "needs_review").error.code == "diverged"
    assert desk.effects.story(key) == ["ask", "mail", "ask"]


def test_a_deferred_call_is_answered_with_a_signal(desk, key):
    job = desk.tools.serve.submit(key, [[call("erase", key)]])
    waits_for_a_signal(job)
    [asked] = desk.effects("asked a person", job.id)
    job.signal(asked.token, {"approvals": dict.fromkeys(asked.calls, True)})
    assert job.result(30) == ["erased"]
    assert desk.effects.story(key) == ["ask", "erase", "ask"] and len(desk.effects("asked a person", job.id)) == 1


@pytest.mark.processes
@pytest.mark.timeout(400)  # each of its processes imports Pydantic AI
def test_a_worker_killed_inside_a_call_repeats_only_what_is_safe(new_cluster, key):
    cluster = new_cluster("tests.apps.outside_agents")
    cluster.spawn("scheduler")
    worker = cluster.spawn("worker", "--concurrency", 2)
    thinking, acting = f"{key}-thinking", f"{key}-acting"
    in_model = cluster.tools.serve.submit(thinking, [[call("mail", thinking)], "kill"])
    in_tools = cluster.tools.serve.submit(
        acting, [[call(tool, acting, gate="kill") for tool in ("look", "tag", "mail")]]
    )
    until(lambda: len(cluster.effects("ask", thinking)) == 2 and len(cluster.effects.story(acting)) == 4, 90)
    worker.kill_family()
    for each in (thinking, acting):
        cluster.effects.open(f"{each}-kill")
    cluster.spawn("worker", "--concurrency", 1)

    assert in_model.result(90) == ["mailed ada"]
    assert cluster.effects.story(thinking) == ["ask", "mail", "ask", "ask"]
    doubt = reaches(in_tools, "needs_review", 90)
    assert doubt.error.details["step"] == "clerk.mail"
    in_tools.resolve("succeeded", attempt=doubt.attempt, result="it was sent")
    assert in_tools.result(60) == ["found", "tagged", "it was sent"]
    counts = {what: len(cluster.effects(what, acting)) for what in ("ask", "mail", "look", "tag")}
    assert (counts["ask"], counts["mail"]) == (2, 1) and counts["look"] >= 2 and counts["tag"] >= 2


def test_outside_a_workflow_the_agent_is_an_ordinary_one(desk):
    inside = desk.tools.plain.submit("greeter").result(30)
    assert asyncio.run(desk.tools.AGENTS["greeter"].run("Go.")).output == inside == '{"greet":"hello"}'


def test_a_stream_is_sent_once_and_a_typed_output_survives_a_replay(desk):
    job = desk.tools.streamed.submit()
    waits_for_a_signal(job)
    job.signal("go")
    assert job.result(30).text == "Once upon a time."
    assert "".join(chunk.text for chunk in job.stream(timeout=30)) == "Once upon a time."


def test_a_toolset_whose_calls_would_not_be_recorded_is_refused_with_a_way_out(desk):
    with pytest.raises(JobFailed, match="would run again in each replay"):
        desk.tools.plain.submit("homemade").result(30)
    job = desk.tools.plain.submit("wrapped")
    assert job.result(30) == '{"greet":"hello"}' and "wrapped.greet" in [step.name for step in job.steps()]


def test_mistakes_are_named(desk):
    with pytest.raises(JobFailed, match=r"`greeter\.greet` has the effect `write`"):
        desk.tools.only_reading.submit().result(30)
    with pytest.raises(UserError, match="needs `JobsealDurability`, and a workflow"):
        asyncio.run(desk.tools.clerk.run("Go."))
    with pytest.raises(TypeError, match="as one of `tools`"):
        JobsealToolset([print])
    with pytest.raises(TypeError, match="no option `retry`"):
        JobsealDurability(steps={"greet": {"retry": 1}})
