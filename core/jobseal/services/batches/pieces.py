"""Sealing a batch's rows, in pieces that are small enough for one script each."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import fields

from jobseal.base import limits, scrub
from jobseal.model.record import JobRequest
from jobseal.services.jobs.admission import Admission
from jobseal.storage.ledger import batches
from jobseal.storage.ledger.batches import Piece

# The fields that admission only stores or indexes. Any other may hold a job back, or needs work for that job alone.
_PLAIN = {
    "id", "call", "fingerprint", "tenant", "principal", "tool", "version", "kind", "effect", "repeatable", "queue",
    "contract", "parameters", "timeout", "retries", "submit_token", "unset", "provider", "priority", "rule", "mode",
    "alias", "intent", "batch", "row", "workflow", "chosen", "estimate", "estimate_rounding", "tokens", "tags",
    "retention", "trace",
}  # fmt: skip
_SPECIAL = [field.name for field in fields(JobRequest) if field.name not in _PLAIN]
_PIECE_CHARS = limits.MB // 4
_FEW_TAGS = 5  # each is one more index to write


class Pieces:
    """The next piece can be sealed while Redis loads one. It is sent only after that, so rows stay in order."""

    def __init__(self, admission: Admission, rows: Sequence[JobRequest | str], *, has_pilot: bool) -> None:
        self._rest = _pieces(admission, rows, has_pilot)
        self._next: Piece | None = None

    def prepare(self) -> None:
        self._next = self._next or next(self._rest, None)

    def take(self) -> Piece | None:
        self.prepare()
        piece, self._next = self._next, None
        return piece


def _pieces(admission: Admission, rows: Sequence[JobRequest | str], has_pilot: bool) -> Iterator[Piece]:
    texts, size, shared = list[str](), 0, None
    for row in rows:
        text = batches.skipped_row(scrub.message(row, 1000)) if isinstance(row, str) else admission.sealed(row)
        queue = None if has_pilot or isinstance(row, str) else _queue_of(row)  # after sealing, which may add a hold
        most = batches.ALIKE_ROWS_AT_ONCE if queue and queue == shared else batches.ROWS_AT_ONCE
        if texts and (len(texts) >= most or size + len(text) > _PIECE_CHARS):
            yield Piece(texts, alike=bool(shared))
            texts, size = [], 0
        shared = queue if queue == shared or not texts else None
        texts.append(text)
        size += len(text)
    if texts:
        yield Piece(texts, alike=bool(shared))


def _queue_of(row: JobRequest) -> Hashable:
    """What decides the ready queue that a plain row enters, and its priority there. None for any other row."""
    if any(map(vars(row).get, _SPECIAL)) or (row.tags and row.tags.count(",") >= _FEW_TAGS):
        return None
    return row.queue, row.tool, row.contract, row.priority, row.estimate is None
