"""A ledger that release 0.1 began is open to that release for as long as that is safe."""

from tests.harness.databases import in_redis, move
from tests.released import stored


def test_a_ledger_keeps_format_1_until_it_holds_what_that_release_would_mishandle(new_cluster, tmp_path):
    cluster = new_cluster(stored.MODULE, database_url=f"sqlite:///{tmp_path}/history.db")
    tools, redis, meta = cluster.tools, cluster.redis.client, cluster.ledger.keys("meta")

    def format_after(action):
        redis.hset(meta, "format", 1)
        action()
        return redis.hget(meta, "format")

    first = tools.double.submit(1)
    assert redis.hget(meta, "format") == "2"
    assert format_after(lambda: tools.recite.submit("ann")) == "1"
    assert format_after(lambda: tools.fulfil.submit("order", "")) == "2"
    assert format_after(lambda: tools.lengths.submit(text="row")) == "2"
    assert format_after(lambda: tools.export.submit("ann")) == "2"
    assert format_after(lambda: move(cluster)) == "1"

    first.cancel()
    assert format_after(cluster.deployment.mover.copy) == "1"
    redis.zadd(cluster.ledger.keys("copied"), {first.id: 0})
    assert format_after(cluster.deployment.mover.drop) == "2" and first.id in in_redis(cluster)
    redis.hincrby(meta, "format_raised", -6000)
    move(cluster)
    assert first.id not in in_redis(cluster)
