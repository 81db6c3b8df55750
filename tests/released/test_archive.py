"""The archive of release 0.1 goes into the database whole."""

import gzip
import hashlib
import json
import math
from pathlib import Path

import pytest

from jobseal import JobsealError
from jobseal.base import limits
from jobseal.model.history import Query
from jobseal.services.history import verifying
from jobseal.services.history.importing import Imported
from jobseal.storage import segments
from jobseal.storage.blobs import pins
from jobseal.storage.ledger import history, moved
from jobseal.storage.ledger.history import Hints
from tests.harness.databases import in_redis, move
from tests.harness.waiting import until
from tests.released import stored

FORMAT_1 = Path(__file__).with_name("format-1")


def write_segment(cluster, previous, records):
    """As release 0.1 did."""
    body, number = b"".join(each.model_dump_json().encode() + b"\n" for each in records), segments.number(previous) + 1
    seal = cluster.deployment.sealer.seal("segment", f"1 {number} {previous} {hashlib.sha256(body).hexdigest()}")
    content = gzip.compress(json.dumps({"format": 1, "previous": previous, "seal": seal}).encode() + b"\n" + body)
    name = f"{number:010d}-{hashlib.sha256(content).hexdigest()}.jsonl.gz"
    cluster.deployment.files.blobs.write(f".archive/{name}", content)
    cluster.redis.client.hset(cluster.ledger.keys("meta"), "archive", name)
    return name


def records_in(cluster):
    return cluster.ledger.run(history.read_range(None, 0, None, Hints())).records


def verify(cluster, expected=None):
    parts = cluster.deployment
    return verifying.verify(parts.ledger, parts.database, parts.sealer, parts.files, expected)


def expire_everything(cluster):
    brief = cluster.load(cluster.module).app.deployment
    brief.settings = brief.settings.model_copy(update={"retention": -1})
    move(cluster)
    while brief.mover.expire() | brief.keeper.tend():
        pass


@pytest.mark.processes
def test_the_released_archive_stops_services_until_there_is_a_database_to_take_it(new_cluster, database_url):
    cluster = new_cluster(stored.MODULE, database_url=database_url, archive=True, retention=5)
    id = stored.restore(FORMAT_1, cluster)["archived"]
    before, (name,) = stored.dump(cluster.redis.client), segments.names(cluster.deployment.files.blobs)
    for service in ("scheduler", "worker", "api"):
        refused = cluster.command(service, JOBSEAL_DATABASE_URL="")
        assert refused.returncode and "Set JOBSEAL_DATABASE_URL" in refused.stderr, refused.stderr
    assert stored.dump(cluster.redis.client) == before

    cluster.start("scheduler")
    until(lambda: "records are in the database" in cluster.logs(), 60)
    assert cluster.app.job(id).result() == 2
    with pytest.raises(JobsealError, match="archive of release"):
        cluster.app.job(id).erase()
    assert "have been deleted" in cluster.command("history", "import", "--delete").stdout
    cluster.app.job(id).erase()
    assert not cluster.deployment.history.page(Query(q='"for the archive"'), 10).items
    assert not segments.names(cluster.deployment.files.blobs)
    assert cluster.command("history", "verify", "--expect", name).stdout.startswith("Intact")


@pytest.mark.processes
def test_jobs_of_every_kind_come_whole_and_are_kept_for_good(new_cluster, database_url):
    source, cluster = new_cluster(stored.MODULE), new_cluster(stored.MODULE, database_url=database_url)
    stored.restore(FORMAT_1, source)
    for record in records_in(source):
        if record.job and not source.app.job(record.job.id).info().settled:
            source.app.job(record.job.id).cancel()
    records = [each for each in records_in(source) if not each.job or each.job.finished_at]
    assert len(records) > 10 and any(each.proof.get("decision") for each in records)
    write_segment(cluster, None, records)
    assert cluster.deployment.importer.run(delete=True).records == len(records)
    expire_everything(cluster)

    jobs = {each.job.id: each for each in records if each.job}
    assert {id: copy.history_record() for id, copy in cluster.ledger.run(moved.copies(jobs)).items()} == jobs
    assert {job.id for job in cluster.app.jobs()} == jobs.keys()
    for id, record in jobs.items():
        assert (cluster.app.job(id).info(), list(cluster.app.job(id).events())) == (record.job, record.events)
    assert len(cluster.deployment.history.page(Query(), 100).items) == sum(len(each.events) for each in records)
    with pytest.raises(JobsealError, match="did not keep what a retry needs"):
        cluster.app.job(next(id for id, each in jobs.items() if each.job.state == "failed")).retry()
    assert verify(cluster).problems == []


@pytest.fixture
def archived(new_cluster, database_url):
    """Three segments, each with a job that only the archive has. The newest has the first job again, as retried."""
    source, cluster = new_cluster(), new_cluster(database_url=database_url)
    jobs, names = [source.tools.echo.submit(text=f"note-{number}") for number in range(3)], [None]
    for job in jobs:
        job.cancel()
        if job is jobs[2]:
            jobs[0].retry()
        wanted = {job.id, *[jobs[0].id] * (job is jobs[2])}
        names.append(write_segment(cluster, names[-1], [each for each in records_in(source) if each.job.id in wanted]))
    cluster.ids, cluster.names = [job.id for job in jobs], names[1:]
    return cluster


def test_an_import_may_be_interrupted_and_repeated(archived, caplog):
    importer = archived.deployment.importer
    next(importer.pieces(archived.names[-1], Imported()))
    assert importer.run() == importer.run() == Imported(archived.names[::-1], 4)
    assert "Redis does not know of" not in caplog.text, "an import looked like a restore"
    assert ((report := verify(archived, archived.names[1])).problems, report.records) == ([], 3)
    assert archived.app.job(archived.ids[0]).info().retried_as
    segments.remove(archived.deployment.files.blobs, archived.names[0])  # as a deletion that was cut short
    assert importer.run(delete=True).problems == [] and importer.run() == Imported()
    new = archived.tools.echo.submit()
    assert [job.id for job in archived.app.jobs()] == [new.id, *archived.ids[::-1]]


def test_a_damaged_segment_is_left_out_and_left_alone(archived):
    blobs, name = archived.deployment.files.blobs, archived.names[1]
    content = gzip.decompress(blobs.fetch(f".archive/{name}").read_bytes())
    blobs.write(f".archive/{name}", gzip.compress(content.replace(b"note-1", b"note-9")))
    assert verify(archived).problems == [f"Segment {name} was edited."]
    assert archived.deployment.importer.run(delete=True).problems == [f"Segment {name} was edited."]
    assert [job.id for job in archived.app.jobs()] == [archived.ids[2], archived.ids[0]]
    assert segments.names(blobs) == [name] and "not imported" in verify(archived).problems[0]


def test_an_archived_job_that_has_not_gone_yet_is_kept_too_and_its_result_loses_its_pin(new_cluster, database_url):
    cluster = new_cluster(database_url=database_url)
    moved_away = cluster.tools.echo.submit().cancel().id
    records = records_in(cluster)
    move(cluster)
    still_here, _ = (cluster.tools.echo.submit().cancel().id for _ in range(2))
    records += [each for each in records_in(cluster) if each.job.id == still_here]
    file, blobs = cluster.app.upload(b"[1]", name="result.json"), cluster.deployment.files.blobs
    listing = {"name": file.name, "sha256": file.sha256, "size": 3, "media_type": "application/json", "attempt": 1}
    origin = {"job": "f" * 32, "tool": "gone", "version": "1", "fingerprint": "", "provider": None, "attempt": 1}
    large = records[0].model_dump(mode="json")
    large["job"] |= {"id": "f" * 32, "tool": "gone", "state": "succeeded", "result_artifact": file.name}
    large["job"]["artifacts"] = [listing | {"provenance": origin}]
    pins.add(blobs, key := cluster.deployment.files.of("default").key(file.sha256), math.inf)
    write_segment(cluster, None, [*records, type(records[0]).model_validate(large)])

    cluster.deployment.importer.run(delete=True)
    expire_everything(cluster)
    assert {job.id for job in cluster.app.jobs()} == {moved_away, still_here, "f" * 32} and not in_redis(cluster)
    assert cluster.app.job("f" * 32).result() == [1]
    assert max(pins.read(blobs, key.rpartition("/")[0]).get(key, [0])) < 2**31 + limits.DAY
