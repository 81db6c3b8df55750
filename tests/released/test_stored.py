"""What each release stored opens whole, and its unfinished work goes on."""

from pathlib import Path

import httpx
import pytest

from tests.harness.waiting import reaches, until
from tests.ledger import audit
from tests.released import stored

pytestmark = pytest.mark.processes

LIVE = {"waiting", "position"}  # told from the fleet, as it is now


def kept(then, now):
    """`now`, without the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: then[name] if name in LIVE else kept(then[name], now.get(name)) for name in then}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(kept, then, now))
    return now


def open_stored(new_cluster, tmp_path, folder):
    cluster = new_cluster(stored.MODULE, database_url=f"sqlite:///{tmp_path}/history.db", **stored.LASTING)
    known = stored.restore(folder, cluster)
    return cluster, known, {name: cluster.app.job(id) for name, id in known["jobs"].items()}


def reads_as_it_did(cluster, known, job):
    cluster.api()
    with httpx.Client(base_url=cluster.url, headers={"Authorization": f"Bearer {known['key']}"}) as http:
        for path, then in known["answers"].items():
            assert kept(then, http.get(path).raise_for_status().json()) == then, path
        assert http.get(f"/v1/jobs/{job['with a file'].id}/artifacts/loud.txt").content == b"QUIET"
        assert http.get("/v1/schedules/yearly").json()["cron"] == "0 0 29 2 *"
    assert cluster.command("history", "verify").returncode == 0
    assert cluster.tools.double.options(idempotency_key="once").submit(21).id == job["succeeded"].id


def goes_on(cluster, known, job):
    cluster.effects.open("rendered")
    for service in (["worker", "--concurrency", 2], ["poller"], ["scheduler"]):
        cluster.spawn(*service)
    with cluster.client("approver") as approver:
        approver.job(job["unapproved"].id).approve(job["unapproved"].info())
    results = {"queued": 2, "dependant": 8, "parent": 7, "unapproved": 1.5, "approved": 2.5, "running": 41}
    assert {name: job[name].result(timeout=60) for name in results} == results
    assert job["generating"].result(timeout=60) == "A FOX"
    assert cluster.app.submit(known["snapshot"]).result(timeout=60) == 16
    assert job["in review"].resolve("failed", attempt=1).state == "failed"
    batch = cluster.app.batch("rows")
    batch.join(timeout=60)
    batch.export(cluster.folder / "out.csv")
    assert "2,Lima,succeeded,3" in (cluster.folder / "out.csv").read_text()
    audit.check(audit.dump(cluster.redis.client, cluster.ledger.keys))


def what_happened(cluster):
    return sorted((each.what, each.key) for each in cluster.effects() if each.what not in ("measuring", "polled"))


def test_format_1(new_cluster, tmp_path):
    cluster, known, job = open_stored(new_cluster, tmp_path, Path(__file__).with_name("format-1"))
    assert cluster.command("history", "import").returncode == 0
    reads_as_it_did(cluster, known, job)
    goes_on(cluster, known, job)
    assert what_happened(cluster) == [("paid", 1.5), ("paid", 2.5)]


def test_format_2(new_cluster, tmp_path, monkeypatch):
    stored.restore_databases(folder := Path(__file__).with_name("format-2"), tmp_path)
    monkeypatch.setenv("RELEASED_SHOP", str(tmp_path / "shop.db"))
    cluster, known, job = open_stored(new_cluster, tmp_path, folder)
    tools = cluster.tools
    assert cluster.redis.client.hget(cluster.ledger.keys("meta"), "format") == "2"
    reads_as_it_did(cluster, known, job)
    for name, customer in {"moved": "ann", "streamed": "bob"}.items():
        assert [chunk.data or chunk.text for chunk in job[name].stream()] == ["Dear ", {"customer": customer}]
        assert [found.id for found in cluster.app.jobs(tags={"customer": customer})] == [job[name].id]
        assert job[name].result().read() == customer.encode()
    assert tools.recite.options(idempotency_key="letter").submit("ann").id == job["moved"].id
    assert tools.export.submit("ann").id == job["unique"].id

    for gate in ("measured", "mended"):
        cluster.effects.open(gate)
    goes_on(cluster, known, job)
    job["awaiting a signal"].signal("more", 1)
    job["asleep"].cancel()
    doubt = reaches(job["in a step without find"], "needs_review", 60)
    job["in a step without find"].resolve("succeeded", attempt=doubt.attempt, result="checked")
    job |= {"retry": job["moved failure"].retry(confirm=True), "another hit": tools.quote.submit("tea")}
    results = {
        "awaiting a signal": "receipt for waiting: 5",
        "in a step": "found receipt for findable: 4",
        "in a step without find": "checked: 4",
        "retry": "receipt for returned: 4",
        "another hit": "tea: 3",
        "packed a": 1,
        "packed bc": 2,
        "sent on": "no",
        "sent pot": "top",
        "entry 3": None,
        "unique": "ann",
        "overtaken": 2,
        "debounced": 2,
    }
    assert {name: job[name].result(timeout=60) for name in results} == results
    reaches(job["asleep"], "cancelled", 60)
    until(lambda: not tools.outbox.tables()[0].oldest("released", 1), 60)
    assert cluster.app.job(known["in the outbox"]).result(timeout=60) == 100
    assert [each.key for each in cluster.effects("booked")] == [1, 2, 3]
    assert [each for each in what_happened(cluster) if each[0] != "booked"] == [
        ("gave back", "receipt for sleeping"),
        ("paid", 1.5),
        ("paid", 2.5),
        ("took", "returned"),  # its charge was undone, so its retry makes it again
    ]
    audit.check(audit.dump(cluster.redis.client, cluster.ledger.keys))
