"""A deployment's settings: keywords of `App`, then `JOBSEAL_*`, then what `jobseal dev` left in `.jobseal/`."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)

from jobseal.base import environment, limits, local, scrub
from jobseal.base.errors import JobsealError, field_errors, in_words

# Seals and files may exist under these values exactly as typed, so `Sealer` and the blob store clean them.
_AS_TYPED = ("secret", "artifacts")


def _seconds(value: object) -> object:
    span = isinstance(value, str) and re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d)", value)
    return float(span[1]) * limits.SECONDS_IN[span[2]] if span else value


def _size(value: object) -> object:
    # pydantic stops reading at the first character that it does not know, and would take `1,000MB` for one byte.
    if isinstance(value, str) and not re.fullmatch(r"\d*\.?\d+ *[A-Za-z]*", value):
        raise ValueError("Write a size such as 500MB or 2GiB")
    return value


def _items(value: object, separators: str = r"[,;\s]") -> object:
    if not isinstance(value, str):
        return value
    listed = re.fullmatch(r"""\[(\s*(?:["'].*)?)\]""", value, re.DOTALL)  # as JSON or Python writes a list
    return [item for part in re.split(separators, listed[1] if listed else value) if (item := environment.clean(part))]


def _host(text: str) -> str:
    """In the form that `addresses.resolve` compares."""
    host = re.sub(r"^https?://|[][]|/$", "", text.lower())
    if not re.fullmatch(r"[\w.:%-]+", host):
        raise ValueError("Write each as HOST or HOST:PORT, with no wildcard, range or path")
    return host


def _origin(text: str) -> str:
    """In the form that a browser sends."""
    origin = text.lower().removesuffix("/")
    if not re.fullmatch(r"\*|null|[a-z][a-z+.-]*://[^/*?#]+", origin):
        raise ValueError("Write each as https://HOST or https://HOST:PORT, with no wildcard or path")
    return origin


Seconds = Annotated[float, BeforeValidator(_seconds)]
Size = Annotated[ByteSize, BeforeValidator(_size)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    redis_url: SecretStr | None = None
    database_url: SecretStr | None = None
    secret: SecretStr | None = Field(default=None, min_length=environment.SECRET_CHARS)
    old_secrets: Annotated[list[SecretStr], BeforeValidator(lambda value: _items(value, r"[,\n]"))] = []
    artifacts: str | None = None
    public_url: str | None = None
    allowed_hosts: Annotated[list[Annotated[str, AfterValidator(_host)]], BeforeValidator(_items)] = []
    secrets_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None

    durability: Annotated[Literal["strict", "relaxed"], BeforeValidator(lambda value: str(value).lower())] = "strict"
    # No shorter than a submit's own repeats after a lost reply, which must still find the job.
    retention: Seconds = Field(default=7 * limits.DAY, ge=5, le=limits.DELAY_SECONDS)
    hot_retention: Seconds = Field(default=3600, ge=5, le=limits.DELAY_SECONDS)
    snapshot_ttl: Seconds = Field(default=7 * limits.DAY, gt=0, le=limits.DELAY_SECONDS)
    artifact_ttl: Seconds = Field(default=7 * limits.DAY, ge=1)
    approval_ttl: Seconds = Field(default=7 * limits.DAY, gt=0, le=limits.DELAY_SECONDS)
    self_approval: bool = False
    hold: list[str] = []  # the names of tools, or `*`
    archive: bool = False
    max_backlog: int | None = Field(default=None, ge=1)
    cors_origins: Annotated[list[Annotated[str, AfterValidator(_origin)]], BeforeValidator(_items)] = []
    lease: Seconds = Field(default=7, ge=2, le=3600)
    grace: Seconds = Field(default=5, ge=0, le=3600)

    drain_timeout: Seconds = Field(default=300, ge=0)
    max_input: Size = ByteSize(1 * limits.MB)
    max_upload: Size = ByteSize(10 * 1024 * limits.MB)
    max_download: Size = ByteSize(10 * 1024 * limits.MB)
    max_image_bytes: Size = ByteSize(64 * limits.MB)
    max_image_pixels: int = Field(default=25_000_000, gt=0)

    @field_validator("hold", mode="before")
    @classmethod
    def _all_or_some(cls, value: object) -> object:
        if str(value).lower() in ("true", "1", "yes", "on"):
            return ["*"]
        return [] if str(value).lower() in ("false", "0", "no", "off") else _items(value)

    @field_validator("artifacts", mode="before")
    @classmethod
    def _accept_path(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, Path) else value

    @field_validator("public_url")
    @classmethod
    def _whole_url(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[^\s/?#\"']+[^\s?#\"']*", url):
            raise ValueError("Write it as https://HOST or https://HOST/PATH")
        return url

    @field_validator("redis_url")
    @classmethod
    def _numbered_database(cls, url: SecretStr | None) -> SecretStr | None:
        parts = url and re.fullmatch(r"rediss?://[^/?]*/([^?@]*)(\?[^@]*)?", url.get_secret_value())
        # redis-py takes a database that it cannot read for number 0, which may be another deployment's.
        if parts and not re.fullmatch(r"[/\d]*", parts[1]):
            raise ValueError("What follows the port must be the number of a database, as in redis://HOST:6379/0")
        return url

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match(r"postgres(ql(\+psycopg)?)?://|sqlite:///.", url.get_secret_value()):
            raise ValueError("Write it as postgresql://USER:PASSWORD@HOST:5432/NAME or sqlite:////PATH")
        return url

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

    @property
    def stored_retention(self) -> float:
        """How long the database keeps what has no retention of its own."""
        return limits.FOR_GOOD_SECONDS if self.archive else self.retention

    def check_archive(self) -> None:
        """Without a database, retention would remove the jobs that release 0.1 would have archived."""
        if self.archive and not self.database_url:
            raise JobsealError(
                "misconfigured",
                "JOBSEAL_ARCHIVE is set, but the database has replaced the archive. Nothing has been deleted.",
                "Set JOBSEAL_DATABASE_URL on every service. The scheduler then imports the archive.",
            )

    def dev_url(self) -> str | None:
        """The API's address under `jobseal dev` or `app.local()`. It is no `public_url`: no provider can reach it."""
        if self.redis_url is None:
            return None
        dev, redis_url = local.read(), self.redis_url.get_secret_value()
        return dev.get("url") if dev.get("redis_url") == redis_url else local.urls.get(redis_url)

    def credential(self, name: str) -> str | None:
        """The file of that name in JOBSEAL_SECRETS_DIR, or else the environment variable. It is masked from now on."""
        folder = self.secrets_dir
        if folder and Path(name).name == name and (folder / name).is_file():
            value = (folder / name).read_text(encoding="utf-8-sig").strip()
        else:
            value = os.environ.get(name, "").strip()
        scrub.remember(value)
        return value or None


def load(keywords: dict[str, Any]) -> Settings:
    given = environment.read([*Settings.model_fields, "log_level", "log_format"], keywords) | keywords
    # All or nothing: a development secret must never seal jobs for a Redis that was named on purpose.
    if "redis_url" not in given:
        given = local.read() | given
    values = {
        name: environment.clean(value) if isinstance(value, str) and name not in _AS_TYPED else value
        for name, value in given.items()
        if name in Settings.model_fields
    }
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = ((f"JOBSEAL_{str(e['loc'][0]).upper()}", in_words(e)) for e in error.errors())
        raise field_errors("misconfigured", "Bad settings", problems) from None
