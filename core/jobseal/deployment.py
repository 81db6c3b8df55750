"""An app's surroundings: its settings, and the sealer, ledger and store that they lead to. All open on first use."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jobseal import scrub, settings
from jobseal.artifacts.store import Store, root_of
from jobseal.errors import JobsealError
from jobseal.ledger.link import Ledger
from jobseal.seal import Sealer

if TYPE_CHECKING:
    from jobseal.tools.catalog import Catalog
    from jobseal.tools.spec import Spec


class Deployment:
    def __init__(self, name: str, catalog: Catalog, keywords: dict[str, Any]) -> None:
        self.name = name
        self.catalog = catalog
        self.keywords = keywords

    @cached_property
    def settings(self) -> settings.Settings:
        return settings.load(self.keywords)

    @cached_property
    def sealer(self) -> Sealer:
        secrets = [self.settings.require("secret"), *(s.get_secret_value() for s in self.settings.old_secrets)]
        for secret in secrets:
            scrub.remember(secret)
        return Sealer(self.name, secrets[0], secrets[1:])

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.name, self.settings.require("redis_url"), strict=self.settings.durability == "strict")

    @cached_property
    def artifact_root(self) -> Path:
        return root_of(self.settings.require("artifacts"))

    def store(self, tenant: str) -> Store:
        return Store(lambda: self.artifact_root, tenant)

    def spec_for(self, tool: str, version: str, *, dry_run: bool = False) -> Spec | None:
        try:
            spec = self.catalog.get(f"{tool}@{version}")
        except JobsealError:
            return None
        return spec.dry_run if dry_run else spec
