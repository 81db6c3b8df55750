import sys

import pytest

from tests.harness.cluster import ROOT, clean_environment
from tests.harness.process import Process

pytestmark = pytest.mark.integration


def test_each_row_is_charged_once_though_everything_is_killed_midway(tmp_path):
    command = [sys.executable, ROOT / "examples/reviews_run.py", "--rows", "400", "--speedup", "4"]
    run = Process(command, tmp_path / "run.log", clean_environment(), tmp_path)
    try:
        assert run.wait(150) == 0, run.output
    finally:
        run.kill_family()
    assert "ok: Each row was charged once: 400 charges." in run.output
