"""A deployment's settings: keywords of `App`, then `JOBSEAL_*`, then what `jobseal dev` left in `.jobseal/`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from jobseal import limits, local
from jobseal.errors import JobsealError, field_errors


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="JOBSEAL_", env_ignore_empty=True, frozen=True)

    redis_url: SecretStr | None = None
    secret: SecretStr | None = Field(default=None, min_length=16)
    old_secrets: Annotated[list[SecretStr], NoDecode] = []
    artifacts: str | None = None
    public_url: str | None = Field(default=None, pattern=r"^https?://")
    allowed_hosts: Annotated[list[str], NoDecode] = []
    secrets_dir: Path | None = None

    durability: Literal["strict", "relaxed"] = "strict"
    # No shorter than a submit's own repeats after a lost reply, which must still find the job.
    retention: float = Field(default=7 * limits.DAY, ge=5, le=limits.DELAY_SECONDS)
    snapshot_ttl: float = Field(default=7 * limits.DAY, gt=0, le=limits.DELAY_SECONDS)
    artifact_ttl: float = Field(default=7 * limits.DAY, ge=1)
    approval_ttl: float = Field(default=7 * limits.DAY, gt=0, le=limits.DELAY_SECONDS)
    self_approval: bool = False
    hold: Annotated[list[str], NoDecode] = []  # the names of tools, or `*`
    archive: bool = False
    max_backlog: int | None = Field(default=None, ge=1)
    cors_origins: Annotated[list[str], NoDecode] = []
    lease: float = Field(default=7, ge=2, le=3600)
    grace: float = Field(default=5, ge=0, le=3600)

    drain_timeout: float = Field(default=300, ge=0)
    max_input: ByteSize = ByteSize(1 * limits.MB)
    max_upload: ByteSize = ByteSize(10 * 1024 * limits.MB)
    max_download: ByteSize = ByteSize(10 * 1024 * limits.MB)
    max_image_bytes: ByteSize = ByteSize(64 * limits.MB)
    max_image_pixels: int = Field(default=25_000_000, gt=0)

    @field_validator("old_secrets", "allowed_hosts", "cors_origins", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value

    @field_validator("hold", mode="before")
    @classmethod
    def _all_or_some(cls, value: object) -> object:
        if str(value).lower() in ("true", "1", "yes", "on"):
            return ["*"]
        return [] if str(value).lower() in ("false", "0", "no", "off") else cls._split(value)

    @field_validator("artifacts", mode="before")
    @classmethod
    def _accept_path(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, Path) else value

    def require(self, name: Literal["redis_url", "secret", "artifacts", "public_url"]) -> str:
        """The value of a setting that has no default."""
        value: SecretStr | str | None = getattr(self, name)
        if value is None:
            raise JobsealError(
                "misconfigured",
                f"JOBSEAL_{name.upper()} is not set.",
                "Set it, or run `jobseal dev` in this folder for a private local deployment.",
            )
        return value.get_secret_value() if isinstance(value, SecretStr) else value


def load(keywords: dict[str, Any]) -> Settings:
    fallback: dict[str, Any] = {}
    # All or nothing: a development secret must never seal jobs for a Redis that was named on purpose.
    if "redis_url" not in keywords and not os.environ.get("JOBSEAL_REDIS_URL"):
        fallback = {
            name: value
            for name, value in local.read().items()
            if name in Settings.model_fields and not os.environ.get(f"JOBSEAL_{name.upper()}")
        }
    try:
        return Settings(**fallback | keywords)
    except ValidationError as error:
        problems = ((f"JOBSEAL_{str(e['loc'][0]).upper()}", e["msg"]) for e in error.errors())
        raise field_errors("misconfigured", "Bad settings", problems) from None
