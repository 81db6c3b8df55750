import json
from contextlib import suppress

import pytest

from tests.harness.cluster import ROOT
from tests.harness.ports import free_port
from tests.harness.process import Process
from tests.harness.waiting import until


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A real S3 server, SeaweedFS, and the environment that leads s3fs to it. Gives a bucket's URL."""
    import s3fs

    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    credentials = [{"accessKey": "test-access", "secretKey": "test-secret"}]
    identities = [{"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    options = [f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", f"-s3.config={folder / 's3.json'}"]
    options += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0", "-master.telemetry=false"]
    options += [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    options += ["-master.volumeSizeLimitMB=1024", "-volume.max=20"]
    server = Process([ROOT / ".venv/seaweedfs/bin/weed", "server", *options], folder / "weed.log", cwd=folder)

    def writable():
        assert server.alive, server.output
        with suppress(Exception):
            system = s3fs.S3FileSystem()
            system.makedirs("jobs", exist_ok=True)
            return system.pipe("jobs/probe", b"x") or True

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "test-access")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            until(writable, 120)
            yield "s3://jobs"
        finally:
            server.kill_family()
