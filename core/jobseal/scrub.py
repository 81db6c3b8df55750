"""Keeps the credentials that this process has read out of everything that it writes."""

import base64
import json
import os
import re
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[secret]"
SHORTEST = 6  # masking anything shorter would garble ordinary words

_SENSITIVE = r"token|secret|passw(?:or)?d|credential|signature|api[_-]?key|access[_-]?key"
# What looks like a credential wherever it came from. The first group stays.
_SHAPES = [
    re.compile(shape, re.IGNORECASE)
    for shape in (
        r"(/(?:files|watch)/)[\w-]+\.[0-9a-f]{64}",
        r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}(?=@)",
        r"(://)[^\s/:@]{16,1024}(?=@)",
        rf"([?&;](?:[\w.-]{{0,40}}(?:{_SENSITIVE})|key|sig|auth|code)=)[^\s&#'\"<>]+",
        r"(\bBearer )(?=\S{0,200}\d)[\w.~+/=-]{12,}",
        r"(\bjsk_[0-9a-f]{12}_)[0-9a-f]{48}",
    )
]
_spellings: tuple[str, ...] = ()


def remember(secret: str) -> None:
    global _spellings
    if len(secret) < SHORTEST or secret in _spellings:
        return
    forms = {
        secret,
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        quote(secret, errors="replace"),
        quote(secret, safe="", errors="replace"),
        quote_plus(secret, errors="replace"),
        base64.b64encode(secret.encode(errors="replace")).decode(),
    }
    # Longest first, or a secret that contains another would be only partly masked.
    _spellings = tuple(sorted(forms.union(_spellings), key=len, reverse=True))


def text(value: str) -> str:
    """For messages, in which it does no harm to mask what merely looks like a credential."""
    value = _credentials(value)
    for suspect in _from_environment():
        value = value.replace(suspect, MASK)
    for shape in _SHAPES:
        value = shape.sub(rf"\1{MASK}", value)
    return value


@cache
def _from_environment() -> list[str]:
    """Libraries read these by themselves, and not through `ctx.secret`."""
    named = re.compile(rf"(?:{_SENSITIVE}|_key)$", re.IGNORECASE)
    values = (value for name, value in os.environ.items() if named.search(name) and len(value) >= 12)
    return sorted(values, key=len, reverse=True)


def _credentials(value: str) -> str:
    for spelling in _spellings:
        value = value.replace(spelling, MASK)
    return value


def data(value: Any) -> Any:
    """Scrub each string in a JSON value."""
    if not _spellings:
        return value
    if isinstance(value, str):
        return _credentials(value)
    if isinstance(value, list):
        return [data(item) for item in value]
    if isinstance(value, dict):
        return {data(key): data(item) for key, item in value.items()}
    return value


def messages(value: Any) -> Any:
    """`text` for each string in a JSON value."""
    if isinstance(value, list):
        return [messages(item) for item in value]
    if isinstance(value, dict):
        return {text(key): messages(item) for key, item in value.items()}
    return text(value) if isinstance(value, str) else value


def message(value: str, limit: int) -> str:
    """Text that is safe to store: scrubbed, then cut, and valid Unicode."""
    value = text(value).encode(errors="backslashreplace").decode()
    return value if len(value) <= limit else value[: limit - 1] + "…"
