"""The tokens under which the search index has a record, and those that a query asks for.

The index only narrows a search: every record that it gives is then matched as one from Redis is. So it may give too
many, and must never give too few. A word is indexed whole and by its trigrams, which find it by any part. Tokens are
short and alphanumeric, so nothing that a user wrote reaches a database's query syntax, and no word is stored as text.
"""

import re
import zlib
from collections.abc import Iterator
from functools import lru_cache

from jobseal.base import limits
from jobseal.model import searching
from jobseal.model.searching import Searched, Wanted

UNINDEXED = "unindexed"  # a record with too much text has this instead of its words, and every search reads it
_TERMS = 16  # a few terms narrow as well as many, and so do a few tokens of each
_WORD = re.compile(r"[^\W_]+")
_ASCII_WORDS = "".join(each.lower() if each.isalnum() else " " for each in map(chr, range(128)))
_FIRST_IDEOGRAPH = "\u2e80"  # from here on, one or two characters are often a word

Alternatives = list[set[str]]
"""A record must have every token of at least one of the sets."""


def of_record(app: str, record: Searched) -> set[str]:
    job, labels = record.job, {f"app {app}", *searching.labels(record)}
    texts = searching.strings(record)
    if job:
        texts.update(searching.resources(job))
        labels |= {f"id {job.id[: searching.ID_PREFIX]}", f"id {job.id[:4]} {job.id[-4:]}"}
    found = _of_text(" ".join(texts))
    found.update(map(_hashed, labels))
    return found


def of_query(app: str, wanted: Wanted) -> list[Alternatives]:
    """A record must satisfy each item."""
    required = [[{_hashed(label) for label in (f"app {app}", *wanted.labels)}]]
    for term in sorted(wanted.terms, key=len)[-_TERMS:]:
        if asked := _of_term(term, wanted.whole):
            required.append([asked, {UNINDEXED}, *_of_id(term)])
    if asked := _of_term(wanted.resource or "", whole=False):
        required.append([asked, {UNINDEXED}])
    return required


def _of_text(text: str) -> set[str]:
    if len(text) > limits.INDEXED_CHARS:
        return {UNINDEXED}
    found = set[str]().union(*[_of_word(word) if len(word) > 64 else _of_short_word(word) for word in _words(text)])
    return found if len(found) <= limits.INDEXED_TOKENS else {UNINDEXED}


def _of_term(term: str, whole: bool) -> set[str]:
    """The first and last words of a term may be parts of longer ones."""
    words = _words(term)
    found = {_hashed(word) for word in words} if whole else {piece for word in words for piece in _pieces(word)}
    return set(sorted(found, key=_hashed)[:_TERMS])


def _of_id(term: str) -> Alternatives:
    if not (parts := searching.id_parts(term)):
        return []
    start, end = (parts[0][:4], parts[0][-4:]) if len(parts[0]) == 32 else parts
    return [{_hashed(f"id {start} {end}" if end else f"id {start[: searching.ID_PREFIX]}")}]


def _words(text: str) -> set[str]:
    if text.isascii():  # the same words, three times as fast
        return set(text.translate(_ASCII_WORDS).split())
    # The scan ignores case as `re` does, for which these two are both `i`.
    return set(_WORD.findall(text.replace("\u0130", "i").replace("\u0131", "i").casefold()))


def _of_word(word: str) -> tuple[str, ...]:
    return _hashed(word), *_pieces(word)


_of_short_word = lru_cache(maxsize=2048)(_of_word)


def _pieces(word: str) -> Iterator[str]:
    trigrams = {word[start : start + 3] for start in range(len(word) - 2)}
    if word.isascii():
        return iter(trigrams)
    ideographs = {character for character in word if character >= _FIRST_IDEOGRAPH}
    return (piece if piece.isascii() else _hashed(piece) for piece in trigrams | ideographs)


def _hashed(text: str) -> str:
    return zlib.crc32(text.encode("utf-8", "surrogatepass")).to_bytes(4).hex()
