import pytest

from tests.harness.cluster import ROOT, answering, clean_environment
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.waiting import reaches

pytestmark = pytest.mark.integration

SERVICE = """
import time
import bentoml

@bentoml.service(workers=1)
class Gen:
    @bentoml.task
    def render(self, text: str) -> bytes:
        time.sleep(1)
        if text == "fail":
            raise ValueError(text)
        return b"\\x89\\xff" + text.encode() * 1000
"""


@pytest.fixture
def bento(tmp_path, monkeypatch):
    (tmp_path / "service.py").write_text(SERVICE)
    port = free_port()
    command = [ROOT / ".venv/bentoml/bin/bentoml", "serve", "service:Gen", "--host", "127.0.0.1", "--port", str(port)]
    environment = clean_environment() | {"BENTOML_DO_NOT_TRACK": "true", "BENTOML_HOME": str(tmp_path / "home")}
    server = Process(command, tmp_path / "bento.log", environment, tmp_path)
    monkeypatch.setenv("BENTO_URL", url := f"http://127.0.0.1:{port}")

    try:
        answering(server, f"{url}/readyz", 120)
        yield
    finally:
        server.kill_family()


def test_the_declarative_adapter_runs_a_generation_on_a_real_bentoml_server(bento, new_cluster):
    cluster = new_cluster("tests.apps.bento_client")
    cluster.start("poller")
    (file,) = cluster.tools.render.submit(text="héllo").result(60).files
    assert file.read() == b"\x89\xff" + "héllo".encode() * 1000
    assert reaches(cluster.tools.render.submit(text="fail"), "failed").error.code == "provider_failed"
