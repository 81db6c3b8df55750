"""Provider health, stepped by hand through the real scripts."""

import itertools

import pytest

from jobseal.storage.ledger import attempts, fleet, providers
from jobseal.storage.ledger.attempts import Outcome
from tests.ledger import audit


@pytest.fixture
def stage(cluster):
    """Four generations that are being polled, and verbs to move them."""
    render = cluster.app.generation(name="g", provider="p")(cluster.tools.provider.Complete)
    run, turns = cluster.ledger.run, itertools.count(1)
    run(
        fleet.heartbeat(
            "w", fleet.Offer("generation", 1, [render._spec.lane], {"p": {"max_in_flight": 0, "interval": 0}}), {}, 3600
        )
    )

    def claim():
        return run(attempts.claim_phases("w", f"s.{next(turns)}", 10, alone=False))[0]

    def finish(claim, kind, **more):
        run(attempts.finish(claim.id, claim.token, Outcome(kind, value="{}", **more)))

    for number in range(4):
        render.submit(f"k{number}")
    for submit in claim():
        finish(submit, "submitted")
    yield claim, finish
    audit.check_cluster(cluster)


def test_output_that_expires_is_fetched_through_an_outage_even_after_a_failed_try(stage):
    claim, finish = stage
    pending, lasting, expiring, failing = claim()
    finish(pending, "pending")
    finish(lasting, "ready")
    finish(expiring, "ready", expires=True)
    finish(failing, "error", code="poll_failed", health="offline", retry_after=60_000)
    for _ in range(2):
        (fetch,) = claim()
        assert fetch.id == expiring.id
        finish(fetch, "error", code="accept_failed")


def test_only_a_probe_moves_the_back_off_and_a_slow_one_still_ends_it(cluster, stage):
    claim, finish = stage

    def health():
        return cluster.ledger.run(providers.every())["p"]

    def time_passes():
        cluster.redis.client.hset(cluster.ledger.keys("provider", "p"), mapping={"retry_at": 0, "probe_until": 0})

    first, second, third, _ = claim()
    finish(first, "error", code="poll_failed", health="offline")
    before = health()
    finish(second, "error", code="poll_failed", health="offline")
    finish(third, "pending")
    assert (health(), before.state) == (before, "offline")

    time_passes()
    (slow,) = claim()
    assert claim() == []
    time_passes()
    assert len(claim()) == 1
    finish(slow, "pending")
    assert health().state == "ready"
