import json
import os

import pytest

from tests.harness.cluster import ROOT, answering, clean_environment
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.waiting import reaches, until

pytestmark = pytest.mark.integration

PREDICTOR = """
import pathlib, tempfile, time
from typing import Optional
from cog import BasePredictor, Path

def wait_for(gate):
    while not pathlib.Path(gate).exists():
        time.sleep(0.01)

class Predictor(BasePredictor):
    def setup(self):
        wait_for("set-up")

    def predict(self, text: str, seconds: float = 0, attachment: Optional[Path] = None) -> list[Path]:
        with open("predictions", "a") as log:
            print(text, file=log)
        time.sleep(seconds)
        if text == "fail":
            wait_for("go")
            raise ValueError("not that text")
        made = pathlib.Path(tempfile.mkdtemp(dir=".")).resolve()
        (made / "text.txt").write_text(text, encoding="utf-8")
        (made / "reversed.bin").write_bytes(attachment.read_bytes()[::-1] if attachment else b"none")
        return [Path(made / "text.txt"), Path(made / "reversed.bin")]
"""


@pytest.fixture
def cog(tmp_path, monkeypatch):
    """The folder of a Cog server that listens, and has yet to finish its set-up."""
    (folder := tmp_path / "cog").mkdir()
    (folder / "predict.py").write_text(PREDICTOR)
    port, programs = free_port(), ROOT / ".venv/cog/bin"
    environment = clean_environment() | {
        "PORT": str(port),
        "COG_PREDICT_TYPE_STUB": "predict.py:Predictor",
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",  # it starts its worker as `python`
        "PYTHONUTF8": "1",
    }
    command = [programs / "python", "-m", "cog.server.http", "--host", "127.0.0.1"]
    server = Process(command, tmp_path / "cog.log", environment, folder)
    monkeypatch.setenv("PROVIDER_URLS", json.dumps({"cog": (url := f"http://127.0.0.1:{port}")}))

    try:
        answering(server, f"{url}/health-check", 120)
        yield folder
    finally:
        server.kill_family()


def predictions(folder):
    return (folder / "predictions").read_text(encoding="utf-8").split()


def turned_away(job, status):
    return (error := job.info().error) and f"HTTP {status}" in error.message


def test_the_declarative_adapter_runs_each_job_once_on_a_real_cog_server(cog, new_cluster):
    cluster = new_cluster("tests.apps.own_servers")
    cluster.start("poller"), cluster.spawn("scheduler")
    content = bytes(range(256)) * 2000
    first = cluster.tools.echo.submit(text="héllo", seconds=0.5, attachment=cluster.app.upload(content, name="a.bin"))
    until(lambda: turned_away(first, 503), 60)
    (cog / "set-up").touch()
    assert [file.read() for file in first.result(60).files] == ["héllo".encode(), content[::-1]]

    second = cluster.tools.echo.submit(text="fail")
    until(lambda: "fail" in predictions(cog), 60)
    third = cluster.tools.echo.submit(text="third")
    until(lambda: turned_away(third, 409), 60)
    (cog / "go").touch()
    error = reaches(second, "failed", 60).error
    assert error.code == "provider_failed" and "not that text" in error.message
    assert third.result(60).files[0].read() == b"third"
    assert predictions(cog) == ["héllo", "fail", "third"]
