"""Deletes files that no job refers to and that were stored more than JOBSEAL_ARTIFACT_TTL ago."""

import itertools
import random
import re
from contextlib import suppress

from jobseal import limits
from jobseal.artifacts.shelves import EXPORTS, INCOMING, Shelf, reaching
from jobseal.deployment import Deployment
from jobseal.ledger import fleet

EVERY = 30.0  # each run takes one of the 256 folders of every tenant, so all are seen in about two hours

_FOLDERS = [f"{number:02x}" for number in range(256)]
_turns = itertools.cycle(random.sample(_FOLDERS, len(_FOLDERS)))  # shuffled, so that restarts starve no folder


def run_once(deployment: Deployment, folder: str | None = None) -> None:
    if deployment.settings.artifacts is None:
        return
    shelf, folder, ttl = deployment.shelf, folder or next(_turns), deployment.settings.artifact_ttl
    with reaching():
        for tenant in (name for name in shelf.names("") if name == EXPORTS or re.fullmatch(limits.NAME_PATTERN, name)):
            for sha256 in (name for name in shelf.names(f"{tenant}/{folder}") if re.fullmatch("[0-9a-f]{64}", name)):
                key = deployment.store(tenant).key(sha256)
                # Its age is read again at the last moment, since it may just have been uploaded anew.
                if (
                    _older(shelf, key, ttl)
                    and deployment.ledger.run(fleet.condemn(tenant, sha256))
                    and _older(shelf, key, ttl)
                ):
                    shelf.remove(key)
        for draft in shelf.names(INCOMING):  # left by a process that died while writing
            if _older(shelf, f"{INCOMING}/{draft}", limits.DAY):
                shelf.remove(f"{INCOMING}/{draft}")


def _older(shelf: Shelf, key: str, seconds: float) -> bool:
    with suppress(FileNotFoundError):
        return shelf.stat(key)[1] > seconds
    return False
