"""Makes delayed jobs and retries ready when their time comes."""

from jobseal.deployment import Deployment
from jobseal.ledger import fleet

EVERY = 0.1


def run_once(deployment: Deployment) -> bool:
    return deployment.ledger.run(fleet.release_due()) == fleet.BATCH
