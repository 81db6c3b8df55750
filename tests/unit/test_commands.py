"""Programs as tools, through the real executor."""

import json
import os
import sys
from pathlib import Path
from typing import Literal

import pytest

from jobseal import App, Artifact, JobFailed, JobsealError, testing
from tests.apps import everyday

SHOW = ["-I", "-c", "import sys; print(sys.argv[1:])"]


def declare(stub, arguments, executable=sys.executable, **options):
    return App("commands").command(executable, arguments, **{"effect": "read", "name": "subject"} | options)(stub)


def failure(tool, **input):
    with pytest.raises(JobFailed) as failed:
        testing.run(tool, **input)
    return failed.value


def test_values_stay_single_arguments_and_the_environment_is_clean(monkeypatch):
    monkeypatch.setenv("JOBSEAL_SECRET", "a-secret-of-the-worker")
    words = ["two words", "; touch pwned", "$(id)", "*", "", "ü\n"]
    execution = testing.execute(everyday.program, {"how": "show", "words": words})
    result = execution.result()
    seen = json.loads(result.stdout)
    assert (seen["argv"], result.exit_code, result.signal) == (words, 0, None)
    assert seen["env"].keys() == {"PATH", "LANG", "HOME", "TMPDIR"}
    (audit,) = [event.data for event in execution.events if event.type == "command"]
    assert (audit["argv"][0], audit["argv"][-7:], audit["cwd"]) == (sys.executable, ["show", *words], seen["cwd"])
    assert not Path(seen["cwd"]).exists()


@pytest.mark.parametrize("word", ["-rf", "--output=/etc/x", "+!id", "@options.txt", "a\0b", "x" * 100_001])
def test_a_value_cannot_turn_into_an_option(word):
    with pytest.raises(JobsealError, match="`words`") as refused:
        testing.run(everyday.program, how="show", words=["fine", word])
    assert refused.value.code == "invalid_input"


def test_slots_of_each_type():
    def stub(
        a: str, n: int, b: str = "", tag: str | None = None, loud: bool = False, level: Literal["-q", "-v"] = "-q"
    ):
        pass

    tool = declare(stub, [*SHOW, "{b}{a}", "--n={n}", ("--tag", "{tag}"), ("-L", "{loud}"), "{level}", "--", "{n}"])
    assert testing.run(tool, a="x", n=-5).stdout == "['x', '--n=-5', '-q', '--', '-5']\n"
    assert testing.run(tool, a="x", n=1, tag="t", loud=True).stdout.startswith(
        "['x', '--n=1', '--tag', 't', '-L', '-q'"
    )
    with pytest.raises(JobsealError, match="read as an option"):
        testing.run(tool, a="-x", n=1)  # behind an empty value


def test_an_empty_list_drops_its_whole_tuple():
    def stub(names: list[str]): ...

    tool = declare(stub, [*SHOW, ("--only", "{names}"), "end"])
    assert testing.run(tool, names=["a", "b"]).stdout == "['--only', 'a', 'b', 'end']\n"
    assert testing.run(tool, names=[]).stdout == "['end']\n"


def text_stub(value: str): ...


@pytest.mark.parametrize(
    ("executable", "arguments", "cause"),
    [
        ("bash", ["-c", "{value}"], "as commands"),
        ("{value}", ["{value}"], "is fixed"),
        ("ls", "-l {value}", "No shell"),
        ("ls", ["--{value}"], "choose the option"),
        ("ls", ["{other}"], "not a parameter"),
        ("ls", ["{value.__class__}"], "not a parameter"),
        ("ls", [], "none of the arguments"),
    ],
)
def test_unsafe_declarations_are_load_errors(executable, arguments, cause):
    with pytest.raises(JobsealError, match=cause):
        testing.run(declare(text_stub, arguments, executable), value="x")


def test_output_is_capped_at_both_ends():
    result = testing.run(everyday.program, how="flood")
    assert result.stdout.startswith("first") and result.stdout.endswith("last\n") and len(result.stdout) < 10_100
    assert (result.stdout_truncated, result.stderr_truncated) == (True, False)
    assert "4,990,010 bytes left out" in result.stdout


def test_how_it_ended():
    error = failure(everyday.program, how="fail")
    assert (error.code, error.details["exit_code"]) == ("command_failed", 1) and "it broke" in error.message
    assert failure(everyday.program, how="spin").details["signal"] == "SIGXCPU"
    killed = testing.run(declare(lambda: None, ["-c", "import os; os.kill(os.getpid(), 9)"], ok=None))
    assert (killed.exit_code, killed.signal) == (None, "SIGKILL")


def test_files_go_in_and_come_out(tmp_path):
    (source := tmp_path / "-n weird%d.txt").write_text("content")
    (made,) = testing.run(everyday.duplicate, file=source).files
    assert (made.name, made.read()) == ("copy.txt", b"content")
    assert failure(everyday.duplicate, file=source, name="../../escaped").code == "outside_workspace"

    def link(file: Artifact): ...

    assert testing.run(declare(link, ["-s", "{file}", "{out}/link"], "ln"), file=source).files == []


def test_paths_stay_inside_the_workspace_after_links_are_resolved(tmp_path):
    (workspace := tmp_path / "work").mkdir()
    (workspace / "sub").mkdir()
    (workspace / "-inside").write_text("fine")
    (tmp_path / "work-private").write_text("private")
    (workspace / "link").symlink_to(tmp_path / "work-private")
    (workspace / "up").symlink_to(tmp_path)

    def stub(path: Path, folder: Path = Path()): ...

    tool = declare(stub, ["{path}"], "cat", workspace=workspace, cwd="{folder}")
    assert testing.run(tool, path="sub/../-inside", folder="sub").stdout == "fine"
    for path in ("link", "../work-private", "up/work-private", tmp_path / "work-private"):
        assert failure(tool, path=path).code == "outside_workspace"
    assert failure(tool, path="-inside", folder="up").code == "outside_workspace"


def test_a_bound_is_enforced_or_else_the_job_is_blocked(tmp_path):
    def attempt(code, **bounds):
        (mark := tmp_path / "ran").unlink(missing_ok=True)
        tool = declare(lambda: None, ["-I", "-c", f"open({str(mark)!r}, 'w').close()\n{code}"], **bounds)
        job = testing.execute(tool, {}).job
        assert mark.exists() == (not job.error or job.error.code != "blocked")
        return job

    error = attempt("", open_files=2**40).error
    assert (error.code, error.details["bound"], error.effects) == ("blocked", "open_files", "none")
    assert "too large" in attempt("open('f', 'w').write('x' * 99999)", max_file_size=1000).error.message
    forked = attempt("import os; os.fork()", processes=1).error
    assert forked.code == ("blocked" if os.getuid() == 0 else "command_failed")
    alone = attempt("import socket; print([name for _, name in socket.if_nameindex() if 'eth' in name])", network=False)
    assert alone.error.details["bound"] == "network" if alone.error else alone.result["stdout"] == "[]\n"


def test_a_missing_program_blocks_the_job():
    error = failure(declare(lambda: None, [], "/no/such/program"))
    assert (error.code, error.effects, error.details["bound"]) == ("blocked", "none", None)
    assert "No such file" in error.message


def test_the_identity_changes_with_the_environment_and_each_bound():
    def identity(**options):
        return testing.execute(declare(lambda: None, [], "true", **options), {}).job.identity

    environments = [{"env": {"REGION": "north"}}, {"env": {"REGION": "south"}}, {"secrets": ["REGION"]}]
    bounds = [{name: n} for name in ("cpu", "max_file_size", "open_files", "processes") for n in (500, 501)]
    identities = [identity(**options) for options in ({}, *environments, *bounds, {"network": False})]
    assert len(set(identities)) == len(identities)
    assert identity(env={"REGION": "north"}) == identities[1] and "north" not in identities[1]
