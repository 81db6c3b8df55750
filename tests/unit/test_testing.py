"""The executor, through `jobseal.testing`."""

import asyncio
import math
import time
from typing import Any

import pytest

from jobseal import App, Artifact, Context, JobFailed, JobsealError, NeedsReview, Pending, Ready, ToolError, testing


@pytest.fixture
def app():
    """With no settings at all."""
    return App("unit")


def test_run_takes_a_path_for_an_artifact_and_reports_what_happened(app, tmp_path):
    @app.tool(effect="read")
    def pages(ctx: Context, file: Artifact) -> list[Artifact]:
        ctx.progress(0.5, "half")
        ctx.checkpoint({"page": ctx.restored["page"] + 1})
        return [ctx.save(b"1", name="page.txt"), ctx.save(b"2", name="page.txt"), file]

    (tmp_path / "in.txt").write_text("source")
    run = testing.execute(pages, {"file": tmp_path / "in.txt"}, restored={"page": 4})
    assert [(made.name, made.read()) for made in run.result()] == [
        ("page.txt", b"1"),
        ("page-2.txt", b"2"),
        ("in.txt", b"source"),
    ]
    assert {artifact.name for artifact in run.job.artifacts} == {"page.txt", "page-2.txt", "in.txt"}
    assert (run.checkpoint, run.job.progress.message) == ({"page": 5}, "half")


def test_run_takes_arguments_as_submit_does(app):
    @app.tool(effect="read")
    def divide(ctx: Context, a: int, b: int) -> float:
        return a / b

    assert testing.run(divide, 6, 3) == testing.run(divide, 6, b=3) == testing.run(divide, b=3, a=6) == 2
    with pytest.raises(JobsealError, match="Given twice"):
        testing.run(divide, 6, a=3)


def test_run_validates_and_fails_as_a_worker_would(app):
    @app.tool(effect="write", timeout=0.1)
    async def slow() -> None:
        await asyncio.sleep(60)

    @app.tool(effect="write")
    async def subject(how: str) -> int:
        if how == "declared":
            raise ToolError("No.", code="nope", effects="applied", detail=[1])
        return {"error": lambda: 1 / 0, "wrong": lambda: "text", "fine": lambda: 1}[how]()

    assert testing.run(subject, how="fine") == 1
    with pytest.raises(JobsealError, match="`how`"):
        testing.run(subject, how=5)
    with pytest.raises(NeedsReview, match=r"timeout of 0\.1 s"):
        testing.run(slow)
    with pytest.raises(NeedsReview, match="does not fit the return type"):
        testing.run(subject, how="wrong")
    for how, expected in {
        "error": ("exception", "possible"),
        "declared": ("nope", "applied"),
    }.items():
        with pytest.raises(JobFailed) as failed:
            testing.run(subject, how=how)
        assert (failed.value.code, failed.value.effects) == expected


def test_results_keep_their_order_and_numbers_that_json_lacks(app):
    @app.tool(effect="read")
    def scores() -> dict[str, float]:
        return {"z": math.inf, "a": 1}

    @app.tool(effect="read")
    def unstorable(surrogate: bool) -> Any:
        return "\ud800" if surrogate else object()

    assert list(testing.run(scores).items()) == [("z", math.inf), ("a", 1.0)]
    for surrogate in (True, False):
        assert testing.execute(unstorable, {"surrogate": surrogate}).job.error.code == "invalid_result"


class Render:
    def submit(self, ctx: Context, prompt: str) -> dict:
        return {"prompt": prompt}

    async def poll(self, ctx: Context, ref: dict) -> Pending | Ready:
        if ref["prompt"] == "broken":
            raise KeyError("status")
        if ctx.restored:
            return Ready(ref["prompt"].upper())
        ctx.checkpoint(True)
        return Pending(0.5)

    def accept(self, ctx: Context, ref: dict, output: str) -> str:
        return output


def test_run_drives_a_generation_even_from_async_code(app):
    render = app.generation(poll_every=600)(Render)

    async def main():
        return testing.run(render, prompt="cat")

    assert (render.name, asyncio.run(main())) == ("render", "CAT")
    with pytest.raises(JobFailed, match="`poll` failed with KeyError"):
        testing.run(render, prompt="broken")


def test_hooks_wrap_every_tool_and_role_in_order_and_cannot_swallow(app):
    seen = []

    @app.around_job
    def outer(ctx):
        seen.append(ctx.role or ctx.tool)
        try:
            yield
        except ZeroDivisionError:
            seen.append("swallowed")

    @app.around_job
    async def inner(ctx):
        await asyncio.sleep(0)
        seen.append("(")
        try:
            yield
        finally:
            seen.append(")")

    @app.tool(effect="read")
    def plain(by: int) -> float:
        return 1 / by

    @app.tool(effect="read")
    async def waits(by: int) -> float:
        return 1 / by

    for tool in (plain, waits):
        seen.clear()
        assert testing.run(tool, by=2) == 0.5
        with pytest.raises(JobFailed, match="ZeroDivisionError"):
            testing.run(tool, by=0)
        assert seen == [tool.name, "(", ")", tool.name, "(", ")", "swallowed"]
    seen.clear()
    testing.run(app.generation()(Render), prompt="cat")
    assert "".join(seen) == "submit()poll()poll()accept()"


def test_tasks_that_a_tool_leaves_behind_end_with_it(app):
    ended = []

    async def background():
        try:
            await asyncio.sleep(60)
        finally:
            ended.append(True)

    @app.tool(effect="read")
    async def subject() -> None:
        subject.task = asyncio.create_task(background())
        await asyncio.sleep(0)

    testing.run(subject)
    assert ended == [True]


def test_secrets_come_from_a_folder_before_the_environment(tmp_path, monkeypatch):
    app = App("unit", secrets_dir=tmp_path)

    @app.tool(effect="read")
    def length(ctx: Context, name: str) -> int:
        return len(ctx.secret(name))

    monkeypatch.setenv("UNIT_TOKEN", "abc")
    assert testing.run(length, name="UNIT_TOKEN") == 3
    (tmp_path / "UNIT_TOKEN").write_bytes(b"\xef\xbb\xbfabcd\r\n")
    assert testing.run(length, name="UNIT_TOKEN") == 4
    with pytest.raises(JobFailed, match="The secret `ABSENT` is not set"):
        testing.run(length, name="ABSENT")


def test_capture_lists_submissions_and_runs_nothing_unasked(app):
    ran = []

    @app.tool(effect="write")
    def send(to: str, attachment: Artifact | None = None) -> str:
        ran.append(to)
        return attachment.read().decode() if attachment else to

    with testing.capture(app) as jobs:
        first = send.options(delay=5, idempotency_key="k").submit("ann")
        assert send.options(idempotency_key="k").submit("ann").id == first.id
        second = app.submit(send.prepare("bob", app.upload(b"report")))
        with pytest.raises(JobsealError, match="`to`"):
            send.submit(5)
        assert (first.info().state, ran) == ("queued", [])
        assert second.result() == second.result() == "report"
    assert [(job.tool, job.input["to"], job.delay) for job in jobs] == [("send", "ann", 5), ("send", "bob", 0)]
    assert (jobs[0].run(), ran) == ("ann", ["bob", "ann"])
    with pytest.raises(JobsealError, match="is not set"):
        send.submit("after")


def test_a_result_that_comes_after_the_timeout_does_not_pass(app):
    @app.tool(effect="read", timeout=0.02)
    def slow() -> None:
        time.sleep(0.1)

    assert testing.execute(slow, {}).job.error.code == "timeout"


def test_first_mistakes_say_what_to_do(app, tmp_path):
    @app.resource
    async def pool():
        yield

    @app.tool(effect="read")
    def subject(ctx: Context, file: Artifact | None = None) -> None:
        ctx.resource(pool)

    with testing.capture(app):
        for mistake, advice in [
            (subject, r"Use `\.submit"),
            (lambda: subject.delay(), r"Use `\.submit"),
            (lambda: subject.submit(file=tmp_path), r"upload\(\.\.\.\)"),
            (lambda: subject.submit(delay=3), r"\.options\(delay="),
            (lambda: subject.submit().result(), "only an `async def` can await it"),
        ]:
            with pytest.raises((TypeError, AttributeError, JobsealError), match=advice):
                mistake()
