"""What ComfyUI lets pass in silence, or forgets."""

import pytest
from pydantic import BaseModel

from jobseal import App, testing
from jobseal.providers import ComfyUI
from tests.apps.own_servers import CUSTOM, WORKFLOW, comfyui_tool
from tests.harness.waiting import reaches, until
from tests.ledger import audit

# The preview is valid whatever the width of the image that is saved.
WITH_PREVIEW = WORKFLOW | {
    "4": {"class_type": "EmptyImage", "inputs": {"width": 8, "height": 8, "batch_size": 1, "color": 0}},
    "5": {"class_type": "PreviewImage", "inputs": {"images": ["4", 0]}},
}


class Points(BaseModel):
    points: list | dict


def execute(server, values, workflow=WORKFLOW, **options):
    tool = comfyui_tool(ComfyUI(App("tests"), base_url=server.url), "paint", workflow, **options)
    return testing.execute(tool, values)


@pytest.fixture
def fleet(new_cluster, simulate):
    server = simulate("comfyui", seconds=600)
    cluster = new_cluster("tests.apps.own_servers")
    cluster.start("poller"), cluster.spawn("scheduler")
    yield server, cluster.tools
    audit.check_cluster(cluster)


def seen(job, message):
    until(lambda: (progress := job.info().progress) and progress.message == message)
    return job


def test_a_workflow_with_an_invalid_output_fails_and_is_withdrawn(simulate):
    server = simulate("comfyui", seconds=600)
    error = execute(server, {"width": 0}, WITH_PREVIEW).job.error
    assert error.code == "provider_failed"
    assert "node 1 (EmptyImage): Value 0 smaller than min of 1: width" in error.message
    assert [charge.cancel_requested for charge in server.charges] == [True]


def test_an_invalid_output_is_noticed_though_the_submits_reply_was_lost(simulate):
    server = simulate("comfyui")
    server.fail("submit", "drop", times=2)
    assert execute(server, {"width": 0}, WITH_PREVIEW).job.error.message.endswith("These outputs are invalid: 3")
    assert len(execute(server, {"width": 1}, WITH_PREVIEW).result().files) == 2


@pytest.mark.parametrize(
    ("workflow", "place", "why"),
    [
        (WORKFLOW, "1.widht", "node 1 (EmptyImage) has no input `widht`. It has: width, height, batch_size, color"),
        (CUSTOM, "2.second", "node 2 (Slow) has no input `second`. It has: image, seconds"),
        (WORKFLOW | {"2": {"class_type": "ImageInvert", "inputs": {"image": ["1", 0], "old": 1}}}, "2.old", "`old`"),
        (WORKFLOW | {"4": WORKFLOW["1"]}, "4.width", "node 4 (EmptyImage) leads to no output"),
    ],
)
def test_a_value_that_would_be_ignored_is_not_sent(simulate, workflow, place, why):
    server = simulate("comfyui")
    error = execute(server, {"width": 16}, workflow, fields={"width": place}).job.error
    assert (error.code, error.effects, server.charges) == ("not_submitted", "none", [])
    assert why in error.message


def test_a_value_that_has_no_place_in_the_workflow_is_reported(simulate):
    server = simulate("comfyui")
    assert [warning.code for warning in execute(server, {"width": 16}, fields={}).job.warnings] == ["unused_input"]
    assert not execute(server, {}, fields={}).job.warnings


def test_an_input_that_a_custom_node_does_not_declare_is_sent_as_it_is_with_a_warning(simulate):
    server = simulate("comfyui")
    described = {"Slow": {"input": {"required": {"image": ["IMAGE"]}}, "python_module": "custom_nodes.slow"}}
    server._routes.insert(0, ("GET /object_info/Slow", "describe", lambda request: (200, described)))
    job = execute(server, {"points": [1, 0]}, CUSTOM, input=Points, fields={"points": "2.seconds"}).job
    assert [warning.code for warning in job.warnings] == ["undeclared_input"]
    assert server.charges[0].input["2"]["inputs"]["seconds"] == [1, 0]


def test_a_value_cannot_rewire_the_workflow(simulate):
    server, options = simulate("comfyui"), {"input": Points, "fields": {"points": "3.filename_prefix"}}
    error = execute(server, {"points": ["1", 0]}, **options).job.error
    assert (error.code, server.charges) == ("not_submitted", []) and "as a link" in error.message
    execute(server, {"points": (wrapped := {"__value__": ["1", 0]})}, **options).result()
    assert server.charges[0].input["3"]["inputs"]["filename_prefix"] == {"__value__": wrapped}


def test_a_list_is_not_taken_for_a_link_and_an_inputs_name_may_have_dots(simulate):
    server, workflow = simulate("comfyui"), WORKFLOW | {"2": {"class_type": "Plot", "inputs": {"curve.points": 0}}}
    execute(server, {"points": [1, 0]}, workflow, input=Points, fields={"points": "2.curve.points"}).result()
    assert server.charges[0].input["2"]["inputs"] == {"curve.points": {"__value__": [1, 0]}}


def test_a_repeated_workflow_saves_files_of_its_own(simulate):
    server = simulate("comfyui")
    execute(server, {}).result()
    server.delete_outputs()
    assert execute(server, {}).result().files[0].read() == f"made {server.charges[1].id}".encode()


def test_after_a_restart_only_what_is_harmless_and_had_not_started_is_sent_again(fleet):
    server, tools = fleet
    running = seen(tools.invert.submit(), "running")
    waiting = [tool.submit() for tool in (tools.invert, tools.harmless, tools.custom, tools.invert_once)]
    built_in, harmless, custom, once = (seen(job, "pending") for job in waiting)
    server.restart()
    assert "while it was running" in reaches(running, "failed").error.message
    assert reaches(once, "failed").error.code == "provider_lost"
    review = reaches(custom, "needs_review")
    assert review.error.code == "provider_lost" and "idempotent=True" in review.error.message
    custom.resolve("rerun", attempt=review.attempt)
    until(lambda: len(server.charges) == 8)
    server.finish()
    for job in (built_in, harmless, custom):
        assert (len(job.result(30).files), job.info().attempt) == (1, 2)
    assert len(server.charges) == 8


def test_a_file_that_is_gone_before_it_is_fetched_is_made_again(fleet):
    server, tools = fleet
    job = seen(tools.invert.submit(), "running")
    server.delete_outputs(), server.finish()
    until(lambda: len(server.charges) == 2)
    server.finish()
    assert len(job.result(30).files) == 1
    assert [request.role for request in server.requests].count("download") == 2
    assert server.charges[1].extra["cached"] == {}


def test_cancelling_a_waiting_job_spares_the_one_that_runs(fleet):
    server, tools = fleet
    running = seen(tools.invert.submit(), "running")
    (waiting := seen(tools.invert.submit(), "pending")).cancel()
    reaches(waiting, "cancelled")
    server.finish()
    assert running.result(30).files
    assert [charge.cancel_requested for charge in server.charges] == [False, True]
