"""Keeps the credentials that this process has read out of everything that it writes."""

import base64
import json
import re
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[secret]"
SHORTEST = 6  # masking anything shorter would garble ordinary words

_SIGNED_LINK = re.compile(r"(?<=/files/)[\w-]+\.[0-9a-f]{64}")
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
    """For messages. A signed link is masked too, as when a provider's error repeats the request."""
    return _SIGNED_LINK.sub(MASK, _credentials(value))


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


def message(value: str, limit: int) -> str:
    """Text that is safe to store: scrubbed, then cut, and valid Unicode."""
    value = text(value).encode(errors="backslashreplace").decode()
    return value if len(value) <= limit else value[: limit - 1] + "…"
