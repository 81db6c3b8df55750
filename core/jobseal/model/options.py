"""The submit options, declared once.

`tool.options(...)`, the HTTP bodies, the clients, the command line and batches all follow from the three classes below.
An option is stored in the job's record if `JobRequest` has a field of the same name.
"""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Any, Protocol, Self, TypedDict, get_args, get_type_hints
from urllib.parse import urlsplit

from jobseal.base import limits, scrub
from jobseal.base.errors import field_errors
from jobseal.model import tags
from jobseal.model.kinds import CODE, DEFAULT_TENANT, MODES, Mode, When


@dataclass(frozen=True)
class Option:
    """How one option is explained, checked and converted."""

    help: str
    type: Any  # as JSON and the command line give it
    valid: Callable[[Any], object]
    must: str  # what to say about a value that is not valid
    bounds: Mapping[str, Any] = field(
        default_factory=dict
    )  # for the OpenAPI document, as pydantic's `Field` takes them
    flag: str | None = None  # on the command line, if its own name is taken there
    parse: Callable[[Any], Any] = lambda value: value  # applied before the check
    to_json: Callable[[Any], Any] = lambda value: value
    to_record: Callable[[Any], Any] = lambda value: value


def text(help: str, longest: int, *, shortest: int = 0, **more: Any) -> Option:
    size = f"{shortest} to {longest}" if shortest else f"at most {longest}"
    return Option(
        help,
        str,
        lambda value: isinstance(value, str) and shortest <= len(value) <= longest,
        f"Must be text of {size} characters",
        {"max_length": longest},
        **more,
    )


def _name(help: str) -> Option:
    return Option(
        help,
        str,
        lambda value: isinstance(value, str) and re.fullmatch(limits.NAME_PATTERN, value),
        "Must be up to 64 letters, digits, `_`, `.` or `-`",
        {"pattern": limits.NAME_PATTERN},
    )


class Upstream(Protocol):
    """The handle of a job or a batch."""

    @property
    def _as_upstream(self) -> str: ...


_TARGET = re.compile(rf"[0-9a-f]{{32}}|b:{limits.BATCH_NAME_PATTERN[1:-1]}")


def _targets(after: Any) -> tuple[str, ...]:
    """Handles, ids and `batch:NAME`, alone or several, as the ledger names them: a job's id, or `b:` and a batch's."""
    found = []
    for each in after if isinstance(after, Iterable) and not isinstance(after, str) else [after]:
        name = each if isinstance(each, str) else getattr(each, "_as_upstream", "")
        found.append(re.sub("^batch:", "b:", name))
    return tuple(dict.fromkeys(found))


def _deadline(by: datetime | timedelta) -> int:
    """In milliseconds. A span counts from now, so options that are kept and used again give each job its own."""
    seconds = time.time() + by.total_seconds() if isinstance(by, timedelta) else by.timestamp()
    return max(1, round(min(seconds, time.time() + 2 * limits.DELAY_SECONDS) * 1000))


def is_url(url: object) -> bool:
    try:
        parts = urlsplit(url) if isinstance(url, str) and url.isprintable() and " " not in url else None
        return (
            bool(parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
            and len(str(url)) <= limits.URL_CHARS
        )
    except ValueError:
        return False


class BatchableOptions(TypedDict, total=False):
    """The options that a batch can give to all its rows."""

    delay: Annotated[
        float | None,
        Option(
            "Seconds before it may start.",
            float,
            lambda value: isinstance(value, int | float) and 0 <= value <= limits.DELAY_SECONDS,
            f"Must be a number of seconds, from 0 to {limits.DELAY_SECONDS}",
            {"ge": 0, "le": limits.DELAY_SECONDS, "strict": True},
            to_record=lambda seconds: round(seconds * 1000),
        ),
    ]
    priority: Annotated[
        int | None,
        Option(
            f"From -{limits.PRIORITY} to {limits.PRIORITY}. Higher starts first.",
            int,
            lambda value: type(value) is int and abs(value) <= limits.PRIORITY,
            f"Must be a whole number from -{limits.PRIORITY} to {limits.PRIORITY}",
            {"ge": -limits.PRIORITY, "le": limits.PRIORITY},
        ),
    ]
    queue: Annotated[
        str | None, _name("The queue to use in place of the tool's. Of the API's keys, only an admin's may choose it.")
    ]
    timeout: Annotated[
        float | None,
        Option(
            "Seconds for each attempt, in place of the tool's. Of the API's keys, only an admin's may raise it.",
            float,
            lambda value: type(value) in (int, float) and 0 < value <= limits.TIMEOUT_SECONDS,
            f"Must be a number of seconds, above 0 and up to {limits.TIMEOUT_SECONDS}",
            {"gt": 0, "le": limits.TIMEOUT_SECONDS, "strict": True},
            flag="--job-timeout",
            to_record=lambda seconds: max(1, round(seconds * 1000)),
        ),
    ]
    tenant: Annotated[str | None, _name("Whose job it is. Only an admin's key may name another tenant than its own.")]
    intent: Annotated[
        str | None,
        text(
            "Why it is submitted. An approver sees this.",
            limits.INTENT_CHARS,
            to_record=lambda intent: scrub.message(intent, limits.INTENT_CHARS) or None,
        ),
    ]
    tags: Annotated[
        Mapping[str, str | int] | None,
        Option(
            "Names and values to find it by. Its children and retries inherit them.",
            tags.Tags,
            tags.valid,
            tags.RULE,
            parse=tags.parse,
            to_json=lambda given: given or None,
            to_record=tags.write,
        ),
    ]
    start_by: Annotated[
        datetime | timedelta | None,
        Option(
            "If it has not started by then, it fails.",
            datetime,
            lambda value: isinstance(value, timedelta) or getattr(value, "tzinfo", None),
            "Must be a timedelta, or a datetime with a time zone",
            to_json=lambda by: datetime.fromtimestamp(_deadline(by) / 1000, UTC),
            to_record=_deadline,
        ),
    ]
    after: Annotated[
        Upstream | str | Iterable[Upstream | str] | None,
        Option(
            "What to wait for: jobs by their ids, and batches as `batch:NAME`.",
            list[str],
            lambda targets: len(targets) <= limits.UPSTREAM and all(map(_TARGET.fullmatch, targets)),
            f"Must name up to {limits.UPSTREAM} jobs by their whole ids, of 32 hex digits, or batches as `batch:NAME`",
            parse=_targets,
            to_json=lambda targets: [re.sub("^b:", "batch:", target) for target in targets] or None,
            to_record=lambda targets: ",".join(targets) or None,
        ),
    ]
    when: Annotated[
        When | None,
        Option(
            "With `finished`, it runs even if what it waits for has failed.",
            When,
            lambda value: value in get_args(When),
            "Must be succeeded or finished",
            to_record=lambda when: when if when == "finished" else None,
        ),
    ]
    webhook: Annotated[
        str | None,
        Option(
            "A URL that is told when it ends or needs a person.",
            str,
            is_url,
            f"Must be an HTTP or HTTPS URL of at most {limits.URL_CHARS} characters",
        ),
    ]
    refresh: Annotated[
        bool | None,
        Option(
            "Run it even if the cache has its result, and keep the new result.",
            bool,
            lambda value: isinstance(value, bool),
            "Must be true or false",
            {"strict": True},
            to_record=lambda refresh: 1 if refresh else None,
        ),
    ]


class RemoteOptions(BatchableOptions, total=False):
    """The options that the body of an HTTP request can give to one job."""

    dry_run: Annotated[
        bool | None,
        Option(
            "Show the decision, and run only the tool's stand-in.",
            bool,
            lambda value: True,
            "",
            {"strict": True},
            parse=bool,
        ),
    ]


class SubmitOptions(RemoteOptions, total=False):
    """All of them. Over HTTP, the idempotency key is a header and the mode is the key's."""

    idempotency_key: Annotated[
        str | None, text("The same key and input give the same job.", limits.IDEMPOTENCY_KEY_CHARS, shortest=1)
    ]
    mode: Annotated[
        Mode | None,
        Option("The permission mode.", Mode, lambda value: value in MODES, f"Must be one of {', '.join(MODES)}"),
    ]


@cache
def declared(options: type) -> dict[str, Option]:
    """The options of one of the classes above, by name."""
    return {name: hint.__metadata__[0] for name, hint in get_type_hints(options, include_extras=True).items()}


@dataclass(frozen=True)
class Options:
    """Who submits a call, and the checked options that they gave. None of it changes what runs, except `dry_run`."""

    tenant: str = DEFAULT_TENANT
    principal: str = CODE
    mode: Mode = "full"
    given: Mapping[str, Any] = field(default_factory=dict)

    @property
    def dry_run(self) -> bool:
        return bool(self.given.get("dry_run"))

    @property
    def idempotency_key(self) -> str | None:
        return self.given.get("idempotency_key")

    def changed(self, **given: Any) -> Self:
        """A copy with these options too. One that is None stays as it was, and tags are added to those it has."""
        known = declared(SubmitOptions)
        if unknown := given.keys() - known.keys():
            raise TypeError(f"There is no submit option `{min(unknown)}`. There are: {', '.join(known)}.")
        new = {name: known[name].parse(value) for name, value in given.items() if value is not None}
        if "tags" in self.given and isinstance(new.get("tags"), dict):
            new["tags"] = self.given["tags"] | new["tags"]
        if wrong := [(name, known[name].must) for name, value in new.items() if not known[name].valid(value)]:
            raise field_errors("invalid_request", "Bad options", wrong)
        tenant, mode = new.get("tenant", self.tenant), new.get("mode", self.mode)
        return replace(self, tenant=tenant, mode=mode, given={**self.given, **new})

    def narrowed(self, mode: Mode) -> Self:
        return replace(self, mode=min(self.mode, mode, key=MODES.index))

    def as_json(self, among: type) -> dict[str, Any]:
        """Those of the class `among` that were given, as the API takes them."""
        known = declared(among)
        values = {name: known[name].to_json(value) for name, value in self.given.items() if name in known}
        return {name: value for name, value in values.items() if value is not None}

    def as_record(self) -> dict[str, Any]:
        """Those that were given, as `JobRequest` holds them. The tenant and the mode are the submitter's own."""
        known = declared(BatchableOptions)
        return {
            name: known[name].to_record(value)
            for name, value in self.given.items()
            if name in known.keys() - {"tenant"}
        }
