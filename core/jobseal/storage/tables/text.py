"""From a file's bytes to its text."""

import codecs
from functools import partial
from pathlib import Path

from jobseal.base import limits
from jobseal.storage.tables.options import unreadable

_SAMPLE_BYTES = 256 * limits.KB  # more than chardet reads, so it never sees the cut
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ADVICE = "Save it as UTF-8, or name its encoding, as in --encoding cp1251."


def encoding_of(path: Path, given: str | None) -> str:
    """An encoding in which the whole file can be read: the one that its BOM or the user states, or else chardet's."""
    with path.open("rb") as file:
        start = file.read(4)
    encoding = next((name for bom, name in _BOMS.items() if start.startswith(bom)), given) or _detect(path)
    _check(path, encoding)
    return encoding


def guess(path: Path, encoding: str) -> str | None:
    """What to tell someone who named no encoding. Any other than Unicode is a guess, which they can judge by a line."""
    if encoding.startswith("utf"):
        return None
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if not line.isascii():
                at = next(place for place, character in enumerate(line) if not character.isascii())
                shown = "".join(each if each.isprintable() else " " for each in line[max(0, at - 20) : at + 30]).strip()
                return f"The file is not Unicode, and was read as {encoding}. Line {number:,} then has `{shown}`."
    return None


def _detect(path: Path) -> str:
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(_sample(path), encoding_era=era, prefer_superset=True, compat_names=False)["encoding"]
    if not found:
        advice = "Give CSV, TSV, JSON Lines, JSON, xlsx or Parquet. If it is text after all, give --encoding."
        raise unreadable(
            "The file is not plain text: it has NUL bytes or other control characters.", advice, option="encoding"
        )
    return found


def _sample(path: Path) -> bytes:
    """The first line and those that are not plain ASCII. chardet weighs only the first 16 kB of what it is given."""
    sample = bytearray()
    with path.open("rb") as file:
        for line in iter(partial(file.readline, _SAMPLE_BYTES), b""):
            if not sample or not line.isascii() or 0 in line:
                sample += line
                if len(sample) >= _SAMPLE_BYTES:
                    break
    return bytes(sample)


def _check(path: Path, encoding: str) -> None:
    try:
        "".encode(encoding)
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    except LookupError:
        raise unreadable(f"`{encoding}` is not an encoding.", _ADVICE, option="encoding") from None
    with path.open("rb") as file:
        try:
            while chunk := file.read(limits.MB):
                before, nul, _ = decoder.decode(chunk).partition("\0")
                line += before.count("\n")
                if nul:
                    raise unreadable(f"The file is not plain text: line {line:,} has a NUL byte.", "Remove it.")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            line += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
            raise unreadable(f"Line {line:,} is not valid {encoding}.", _ADVICE, option="encoding") from None
