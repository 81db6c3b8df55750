import pytest

from jobseal import App
from tests.harness.cluster import SECRET


@pytest.fixture
def app(tmp_path):
    """An app without Redis."""
    return App("unit", secret=SECRET, artifacts=tmp_path / "artifacts")
