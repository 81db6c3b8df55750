"""The database of a chaos run, which must end up with each finished job exactly once."""

from collections import Counter

from jobseal.model.kinds import FINAL
from jobseal.storage.ledger import moved
from tests.harness.databases import in_redis
from tests.harness.postgres_server import PostgresServer
from tests.harness.waiting import until


class CrashingPostgres(PostgresServer):
    def kill(self):
        """With every backend, as when its machine is lost. One that lived on would keep a new server from starting."""
        self.kill_family()


def check(cluster, server, claims):
    """`claims` has what the system says of each job, by its id."""
    until(lambda: not cluster.ledger.run(moved.status()).waiting, 600, "the copy to catch up")
    finished = Counter({(id, claimed.state): 1 for id, claimed in claims.items() if claimed.state in FINAL})
    rows = server.query("SELECT id, state FROM jobseal_jobs WHERE tenant = 'default'")
    assert Counter(rows) == finished, "the database has lost a job, or has one that it should not"
    indexed = Counter(server.query("SELECT id FROM jobseal_search"))
    assert indexed == Counter(server.query("SELECT id FROM jobseal_jobs UNION SELECT id FROM jobseal_journal"))
    verified = cluster.command("history", "verify", timeout=600)
    assert verified.stdout.startswith("Intact"), verified.stdout + verified.stderr
    gone = {id for id, _ in rows} - in_redis(cluster)
    assert gone, "no job left Redis"
    print(f"  The database has {len(rows):,} of the jobs once each, and {len(gone):,} have left Redis.", end=" ")
    print(verified.stdout.partition(" The head")[0])
