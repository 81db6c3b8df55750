"""The docs' examples run, their links resolve, and their tables agree with the code."""

import json
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import pytest
from markdown_it import MarkdownIt

from jobseal.base.errors import REFUSALS
from jobseal.base.settings import Settings
from tests.harness import manual
from tests.harness.cluster import ROOT, answering, clean_environment, search_path
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.waiting import until
from tests.ledger import audit

PAGES = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md")),
]
ONNX_RUNTIME = """
from types import SimpleNamespace as Some

def get_available_providers(): return []
def InferenceSession(path, providers):
    return Some(get_inputs=lambda: [Some(name="x")], run=lambda _, given: [Some(tolist=lambda: given["x"])])
"""


def page(name):
    return (ROOT / name).read_text()


def blocks(name):
    found = re.findall(r"^```python\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)
    assert found
    return found


def examples(name):
    return "\n\n".join(blocks(name))


def python(source, environment, folder):
    command = [sys.executable, "-c", source]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "name",
    ["generations", "packs", "providers", "chat", "files", "commands", "approvals", "agents", "skills", "deploys"],
)
def test_examples_that_need_no_services(name, tmp_path):
    python(examples(f"docs/guides/{name}.md"), clean_environment(), tmp_path)


def test_the_examples_of_unit_tests(tmp_path):
    (tmp_path / "jobs.py").write_text(examples("docs/guides/tools.md"))
    python(examples("docs/guides/testing.md"), clean_environment(), tmp_path)


def test_examples_that_need_services(cluster):
    (cluster.folder / "jobs.py").write_text(examples("docs/guides/tools.md"))
    app = {"JOBSEAL_APP": "jobs:app"}
    cluster.spawn("worker", "--concurrency", 1, **app)
    cluster.api(**app)
    key = cluster.command("keys", "create", "docs", **app).stdout
    for name in ("docs/guides/jobs.md", "docs/reference/http.md"):
        python(examples(name), cluster.environment(JOBSEAL_URL=cluster.url, JOBSEAL_KEY=key), cluster.folder)


def test_examples_that_share_the_app_of_the_batches_page(new_cluster):
    names = ("batches", "cache", "dependencies", "flow", "schedules", "webhooks", "streams", "tags", "erasure")
    every = [block for name in names for block in blocks(f"docs/guides/{name}.md")]
    tools = [block for block in every if block.startswith("# jobs.py")]
    cluster, app = new_cluster(allowed_hosts="127.0.0.1"), {"JOBSEAL_APP": "jobs:app"}
    (cluster.folder / "jobs.py").write_text("\n\n".join(tools))
    cluster.spawn("worker", "--concurrency", 1, **app)
    cluster.spawn("scheduler", **app)
    cluster.api(**app)
    key = cluster.command("keys", "create", "docs", **app).stdout
    uses = "\n\n".join(block for block in every if block not in tools)
    python(uses, cluster.environment(JOBSEAL_URL=cluster.url, JOBSEAL_KEY=key), cluster.folder)


def test_the_examples_of_workflows(cluster):
    every, app = blocks("docs/guides/workflows.md"), {"JOBSEAL_APP": "jobs:app"}
    tools = [block for block in every if block.startswith("# jobs.py")]
    (cluster.folder / "jobs.py").write_text("\n\n".join(tools))
    cluster.spawn("worker", "--concurrency", 1, **app)
    python("\n\n".join(block for block in every if block not in tools), cluster.environment(), cluster.folder)


def test_only_the_gpu_worker_needs_the_heavy_library(cluster):
    (tools, uses), folder = blocks("docs/guides/gpu.md"), cluster.folder
    (folder / "jobs.py").write_text(tools)
    for machine, library in {"light": "raise ImportError", "gpu": ONNX_RUNTIME}.items():
        (folder / machine).mkdir()
        (folder / machine / "onnxruntime.py").write_text(library)
    light, gpu = ({"JOBSEAL_APP": "jobs:app", "PYTHONPATH": folder / machine} for machine in ("light", "gpu"))
    cluster.spawn("worker", "--queues", "default", "--concurrency", 1, **light)
    cluster.spawn("worker", "--queues", "gpu", "--concurrency", 1, **gpu)
    python(uses, cluster.environment(**light), folder)


def test_the_example_of_moving_from_celery(cluster):
    tools, uses = blocks("docs/guides/celery.md")
    (cluster.folder / "jobs.py").write_text(tools)
    cluster.spawn(
        "worker", "-c", 1, program=[sys.executable, "-m", "celery", "-A", "jobs"], BROKER_URL=cluster.redis.url
    )
    python(uses, cluster.environment(BROKER_URL=cluster.redis.url), cluster.folder)


def test_the_example_of_a_pydantic_ai_agent(cluster):
    tools, uses, options = blocks("docs/guides/pydantic-ai.md")
    (cluster.folder / "jobs.py").write_text(f"{tools}\n\n{options}")
    cluster.spawn("worker", "--concurrency", 1, JOBSEAL_APP="jobs:app")
    python(uses, cluster.environment(), cluster.folder)


def test_the_readmes_tool_and_workflow(tmp_path):
    tools, script = blocks("README.md")
    (tmp_path / "jobs.py").write_text(tools)
    assert python(script, clean_environment(), tmp_path) == "4\nreceipt-7, sent by post\n"


def test_the_examples_of_a_local_deployment(tmp_path):
    script, notebook, fixture = blocks("docs/guides/local.md")
    assert python(script, clean_environment(), tmp_path) == "[1, 4, 9]\n"
    python(notebook, clean_environment(), tmp_path)
    (tmp_path / "jobs.py").write_text(script.partition("with app.local")[0])
    (tmp_path / "test_jobs.py").write_text(fixture)
    assert "1 passed" in python("import pytest; pytest.main(['test_jobs.py'])", clean_environment(), tmp_path)


@pytest.fixture
def terminal(tmp_path):
    """Starts a command that a reader would leave running, and presses Ctrl-C after the test."""
    started = []

    def start(command):
        environment = clean_environment() | {"PATH": search_path()}
        started.append(Process(command.split(), tmp_path / f"terminal-{len(started)}.log", environment, tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.popen.send_signal(signal.SIGINT)
    for process in started:
        process.wait(60)


def test_the_tutorial(terminal, tmp_path):
    """Follows every section but the installation, with free ports in place of the usual ones."""
    port = free_port()

    def commands(heading):
        return [block.replace("8080", str(port)) for block in manual.blocks("tutorial.md", heading)]

    def follow(block, **variables):
        return manual.follow(block, tmp_path, clean_environment() | variables)

    def state(job):
        return httpx.get(f"http://127.0.0.1:{port}/jobs/{job}").json()["state"]

    tools, submit, bill, web = blocks("docs/tutorial.md")
    (tmp_path / "jobs.py").write_text(f"{tools}\n\n{bill}")
    (tmp_path / "web.py").write_text(web)

    (start,) = commands("Start jobseal")
    dev = terminal(f"{start} --port {free_port()} --concurrency 1")
    until(lambda: "Ctrl-C" in dev.output or not dev.alive, 90)
    assert dev.alive, dev.output

    (render,) = commands("Run a job")
    assert follow(render).endswith("Invoice for order 1\n")
    assert python(submit, clean_environment(), tmp_path).strip() == "Invoice for order 2"

    (serve,) = commands("Put a web service in front")
    answering(terminal(serve), f"http://127.0.0.1:{port}/openapi.json")
    request_twice, watch = commands("Send an invoice")
    first, second = re.findall(r'"job":"(\w+)"', follow(request_twice))
    assert first == second
    assert '{"state":"succeeded","result":"sent"}' in follow(watch, JOB=first)

    crash, look, resolve = commands("Recover from a crash")
    job = json.loads(follow(crash))["job"]
    until(lambda: "send_email" in follow(look), 60)
    assert state(job) == "blocked"
    follow(resolve)
    until(lambda: state(job) == "succeeded", 60)
    assert (tmp_path / "outbox.txt").read_text().splitlines() == [
        "invoice-7.txt to ada@example.com",
        "invoice-8.txt to crash@example.com",
    ]


def parse(path):
    return MarkdownIt("commonmark").enable("table").parse(path.read_text())


def links(path):
    inline = [child for token in parse(path) for child in token.children or []]
    return [token.attrGet("href") or token.attrGet("src") for token in inline if token.type in ("link_open", "image")]


def anchors(path):
    """The anchors that GitHub gives a page's headings. It numbers a heading that is repeated."""
    tokens = parse(path)
    titles = [tokens[at + 1].children for at, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ["".join(part.content for part in title) for title in titles]
    counts = Counter(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts)
    return {f"{anchor}-{n}" if n else anchor for anchor, count in counts.items() for n in range(count)}


def broken_links(path):
    def resolves(link):
        target = path.parent / unquote(link.path) if link.path else path
        return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))

    return [link.geturl() for link in map(urlsplit, links(path)) if not link.scheme and not resolves(link)]


@pytest.mark.parametrize("name", PAGES)
def test_every_relative_link_and_anchor_resolves(name):
    assert broken_links(ROOT / name) == []


def test_the_check_of_links_finds_missing_files_and_anchors(tmp_path):
    (tmp_path / "other.md").write_text("# The `max_cost` option, again\n\n```sh\n# a comment\n```\n")
    good = "[a](other.md#the-max_cost-option-again) [b](#here) [c](https://example.com/#gone)"
    (path := tmp_path / "page.md").write_text(
        f"# Here\n\n{good} [d](gone.md) ![e](gone.png)\n\n| [f](#gone) | [g](other.md#a-comment) |\n|---|---|\n"
    )
    assert broken_links(path) == ["gone.md", "gone.png", "#gone", "other.md#a-comment"]


def test_the_index_lists_every_page():
    listed = {str(Path("docs", link)) for link in links(ROOT / "docs/README.md")}
    assert {name for name in PAGES if name.startswith("docs/")} - listed == {"docs/README.md"}


def test_the_table_of_states_is_the_one_that_the_ledger_is_held_to():
    table = manual.sections("reference/states.md")["States"]
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| (.*) \|$", table, re.MULTILINE)
    assert {state: set(re.findall(r"\w+", moves)) for state, moves in rows} == {
        state: moves for state, moves in audit.MOVES.items() if state
    }


def test_every_route_code_and_setting_is_documented(live):
    http, settings = page("docs/reference/http.md"), page("docs/reference/settings.md")
    paths = httpx.get(f"{live.url}/openapi.json", timeout=60).json()["paths"]
    served = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert set(re.findall(r"^\| `((?:GET|POST|PUT|DELETE) \S+)`", http, re.MULTILINE)) == served
    assert {code for code in REFUSALS if f"`{code}`" not in http} == {
        "address_refused",
        "key_not_found",
    }
    assert [name for name in Settings.model_fields if f"JOBSEAL_{name.upper()}" not in settings] == []
