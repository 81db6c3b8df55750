"""After a limit has changed, has the lines that wait at its keys looked at again."""

from jobseal.deployment import Deployment
from jobseal.flow import controls

EVERY = 0.5


def run_once(deployment: Deployment) -> None:
    cursor = None
    while cursor := deployment.ledger.run(controls.recheck_parked(cursor)):
        pass
