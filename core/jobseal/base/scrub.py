"""Keeps credentials out of what is written for people to read. A value that a program reads is never masked."""

import base64
import json
import os
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[secret]"
SHORTEST = 6  # masking anything shorter would garble ordinary words
MOST_SPANS = 1000  # the last one then covers the rest of the document

Span = tuple[int, int]

_UNMISTAKABLE = 12  # a secret of this many characters does not turn up by chance
_NESTING = 3  # as in the `repr` of an exception whose message holds the `repr` of a JSON body
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_SENSITIVE = r"token|secret|passw(?:or)?d|credential|signature|api[_-]?key|access[_-]?key"
# Patterns that look like a credential, whatever their source. The first group is left unmasked.
_SHAPES = [
    re.compile(shape, re.IGNORECASE)
    for shape in (
        r"(/(?:files|watch|signals)/)[\w-]+\.[0-9a-f]{64}",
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
    if secret not in _spellings:
        # Longest first, or a secret that contains another would be only partly masked.
        _spellings = tuple(sorted(_forms(secret).union(_spellings), key=len, reverse=True))


def _forms(secret: str) -> set[str]:
    if len(secret) < SHORTEST:
        return set()
    escaped = {secret}
    for _ in range(_NESTING):
        escaped |= {form for each in escaped for form in _escapes(each)}
    return escaped | {
        quote(secret, errors="replace"),
        quote(secret, safe="", errors="replace"),
        quote_plus(secret, errors="replace"),
        base64.b64encode(secret.encode(errors="replace")).decode(),
    }


def _escapes(value: str) -> set[str]:
    """As it stands within JSON or a `repr`, which escapes `'` only if the rest of the text has a `"`."""
    shown = {repr(value + '"')[1:-2], repr(value.encode(errors="replace") + b'"')[2:-2]}
    return {_escaped(value), *shown, *(each.replace("\\'", "'") for each in shown)}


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


def known() -> tuple[str, ...]:
    """Every spelling of the secrets that this process has read or has in its environment, the longest first."""
    return tuple(sorted({*_spellings, *_from_environment()}, key=lambda secret: (-len(secret), secret)))


def _credentials(value: str) -> str:
    return _replaced(value, _spellings)


def only(secrets: Iterable[str], value: str) -> str:
    """Mask these secrets, and no others that the process happens to have read."""
    forms = {form for secret in secrets for form in _forms(secret)}
    return _replaced(value, sorted(forms, key=len, reverse=True))


def _replaced(value: str, spellings: Iterable[str]) -> str:
    for spelling in spellings:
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


def spans(document: str) -> list[Span]:
    """Where secrets lie in JSON that `canonical.plain` wrote, so that a process which never read them can mask them.

    A short secret within a longer word or number is taken for chance, as `202612` is in `20261229`.
    """
    present = [spelling for spelling, escaped in _in_json(_spellings) if escaped in document]
    if not present:
        return []
    pattern = re.compile("|".join(map(_as_a_whole, present)))
    found: list[Span] = []
    for string in _STRING.finditer(document):
        value, done, offset = json.loads(string[0]), 0, string.start() + 1
        for secret in pattern.finditer(value):
            start = offset + len(_escaped(value[done : secret.start()]))
            if len(found) == MOST_SPANS - 1:
                return [*found, (start, len(document))]
            done, offset = secret.end(), start + len(_escaped(secret[0]))
            found.append((start, offset))
    return found


def without(document: str, hidden: Iterable[Span]) -> str:
    """The text with those spans masked."""
    parts, done = [], 0
    for start, end in hidden:
        parts += [document[done:start], MASK]
        done = end
    return "".join([*parts, document[done:]])


def _as_a_whole(spelling: str) -> str:
    literal = re.escape(spelling)
    return literal if len(spelling) >= _UNMISTAKABLE else rf"(?<![^\W_]){literal}(?![^\W_])"


@lru_cache(maxsize=1)
def _in_json(spellings: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(spelling, _escaped(spelling)) for spelling in spellings]


def _escaped(value: str) -> str:
    return json.dumps(value)[1:-1]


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
