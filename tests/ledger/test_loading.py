"""Rows that are alike are loaded together, and must leave the ledger as loading them one by one does."""

import json
import re
from types import SimpleNamespace

import pytest

from jobseal import JobsealError
from jobseal.model.batches import BatchOptions
from jobseal.services.batches import pieces
from jobseal.storage.ledger import batches
from tests.harness.cluster import Cluster
from tests.harness.emptying import start_afresh
from tests.harness.redis_server import RedisServer
from tests.ledger import audit
from tests.ledger.stepping import Stepper


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loading")
    redis = RedisServer(folder / "redis", appendonly="no")
    with Cluster(folder, "tests.apps.pipeline", redis, durability="relaxed", max_backlog=100) as cluster:
        yield cluster


def loaded(cluster, load):
    """The ledger after `load`, without what differs from run to run, and how many rows each script was given."""
    start_afresh(cluster)
    Stepper(cluster)
    cluster.redis.client.hset(cluster.ledger.keys("meta"), "rewound_at", 9_000_000_000_000)  # so rows get an origin
    cluster.redis.client.config_resetstat()
    load(cluster.tools)
    writes = cluster.redis.client.info("commandstats")["cmdstat_zadd"]["calls"]
    ledger = audit.dump(cluster.redis.client, cluster.ledger.keys)
    audit.check(ledger)
    ledger["meta"] = ledger["meta"][""]["jobs"]
    ledger = {name: ledger[name] for name in ledger.keys() - {"workers", "worker", "secrets"} if ledger[name]}
    text = re.sub(r"(?<![-\w])[12]\d{12}(?!\w)|wake-\d+", "TIME", json.dumps(ledger))
    return json.loads(text, object_hook=in_order), writes


def in_order(values):
    return {name: sorted(value) if isinstance(value, list) else value for name, value in values.items()}


def over_the_cap(tools):
    with pytest.raises(JobsealError) as refused:
        submission = tools.plain._submission([{}] * 150, None, {}, None)
        submission.submit(BatchOptions(tool="plain", name="b"), skip_invalid=False, patient=False)
    assert refused.value.code == "backlog_full"
    assert tools.app.batch("b").info().loaded == 100


TOGETHER = {
    "plain": lambda tools: tools.plain.map([{}] * 90, name="b"),
    "options": lambda tools: tools.plain.options(priority=3, tenant="t", tags={"a": "b"}).map([{}] * 90, name="b"),
    "estimates": lambda tools: tools.price.map([{"code": "c", "count": n} for n in range(90)], name="b", budget=5),
    "skipped": lambda tools: tools.plain.map([{}] * 70 + [{"bad": 1}, {}], name="b", skip_invalid=True),
    "cap": over_the_cap,
}
ONE_BY_ONE = {
    "pilot": lambda tools: tools.plain.map([{}] * 30, name="b", first=2),
    "delay": lambda tools: tools.plain.options(delay=60).map([{}] * 30, name="b"),
    "approval": lambda tools: tools.price.options(mode="ask").map([{"code": "c"}] * 30, name="b"),
    "limits": lambda tools: tools.visit.map([{"host": f"h{n % 3}", "amount": 1} for n in range(30)], name="b"),
}


@pytest.mark.parametrize("case", [*TOGETHER, *ONE_BY_ONE])
def test_the_ledger_is_the_same_however_rows_are_loaded(cluster, monkeypatch, case):
    load = (TOGETHER | ONE_BY_ONE)[case]
    monkeypatch.setattr(batches, "secrets", SimpleNamespace(token_hex=lambda size: "ab" * size))
    ledger, writes = loaded(cluster, load)
    monkeypatch.setattr(pieces, "_queue_of", lambda row: None)
    expected, writes_one_by_one = loaded(cluster, load)
    assert ledger == expected and len(ledger["job"]) >= 30
    assert (writes < writes_one_by_one / 2) == (case in TOGETHER)
