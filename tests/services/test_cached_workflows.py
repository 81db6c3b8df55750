"""Where the cache meets signals and resumed jobs."""

import pytest

from jobseal.storage.ledger import families
from tests.harness.waiting import reaches, until
from tests.ledger import audit

pytestmark = pytest.mark.lengthy


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster("tests.apps.cached_flows")
    cluster.start("scheduler")
    yield cluster
    audit.check_cluster(cluster)


def listening(job):
    until(lambda: job.info().waiting == "signal")
    return job


def test_no_duplicate_waits_for_another_jobs_signal(cluster):
    batch = cluster.tools.poll.map([{}] * 2, name="polls")
    cluster.worker()
    first, second = (listening(cluster.app.job(row.job.id)) for row in batch.rows())
    second.signal("vote", "no")
    assert second.result(30) == "no" and first.info().waiting == "signal"


def test_a_job_that_was_sent_a_signal_takes_no_cached_result(cluster):
    cluster.worker()
    assert cluster.tools.poll.submit(0).result(30) == "nobody voted"
    upstream = listening(cluster.tools.poll.submit())
    job = cluster.tools.poll.options(after=upstream).submit(0)
    job.signal("vote", "yes")
    upstream.signal("vote", "go on")
    assert job.result(30) == "yes"


def test_a_result_that_rests_on_a_childs_signal_is_not_kept(cluster):
    cluster.worker()
    for vote in "yes", "no":
        job = cluster.tools.election.submit()
        [child] = until(lambda job=job: cluster.ledger.run(families.children(job.id)))
        cluster.app.job(child.id).signal("vote", vote)
        assert job.result(30) == vote


def test_a_retry_from_a_step_runs_that_step(cluster):
    cluster.worker()
    reaches(failed := cluster.tools.survey.submit(), "failed")
    assert cluster.tools.survey.submit().result(30) == 2
    assert failed.retry(from_step="look").result(30) == 3
