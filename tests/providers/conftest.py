import json
from contextlib import ExitStack

import pytest

from jobseal.testing import Simulator
from tests.apps import studio


@pytest.fixture
def simulate(monkeypatch):
    """Starts a simulator, and sets what its adapter and any service that the test starts will need."""
    urls = {}
    with ExitStack() as stack:

        def start(dialect, **options):
            simulator = stack.enter_context(Simulator(dialect, key=f"key-for-{dialect}", **options))
            urls[dialect] = simulator.url
            monkeypatch.setenv(f"{dialect.upper()}_KEY", simulator.key)
            monkeypatch.setenv("PROVIDER_URLS", json.dumps(urls))
            monkeypatch.setenv("WEBHOOK_SECRET", studio.WEBHOOK_SECRET)
            return simulator

        yield start
