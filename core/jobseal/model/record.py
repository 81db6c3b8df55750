"""A job's record, declared once: the fields of its hash in Redis.

`JobRequest` has those that admission writes, and `LedgerFields` those that the scripts maintain. Sealing, snapshots and
the `JobInfo` that callers see all follow from the marks on each field. Times are in milliseconds,
and money is stored as `base/money.py` describes.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_type_hints

from jobseal.base import canonical, money
from jobseal.base.errors import field_errors
from jobseal.model import packs, rules, tags
from jobseal.model.contract import exact
from jobseal.model.kinds import Mode
from jobseal.model.layout import Layout
from jobseal.model.merging import Merge
from jobseal.model.options import BatchableOptions, Options, declared
from jobseal.model.rules import Rule
from jobseal.model.tags import read as read_tags


class Mark(Enum):
    SEALED = auto()
    """The job's seal covers it, in the order of declaration. A new field must use the next mark, or old seals break."""
    SEALED_IF_SET = auto()
    """The same, but only where it has a value. Add new ones after the last that has this mark."""
    ARGUMENT = auto()
    """It is not in the hash. The admission script is given it beside the record."""
    TRANSIENT = auto()
    """It does not reach Redis as it is."""


SEALED, SEALED_IF_SET, ARGUMENT, TRANSIENT = Mark

_OF_THE_TOOL = ("queue", "timeout")  # the tool's options that a submit may override


@dataclass(frozen=True)
class Shown:
    """It is a field of `JobInfo`, under `name` if that differs, after `read` has converted it from text."""

    read: Callable[[Any], Any] = str
    name: str | None = None


@dataclass(frozen=True)
class ShownMoney:
    """It is an amount in `JobInfo`, under `name` if that differs. Its `_rounding` field is read with it."""

    name: str | None = None


@dataclass(frozen=True)
class StoredAs:
    """Its name in Redis and in snapshots, where that differs."""

    name: str


def integer(value: Any) -> int:
    """A field that is absent, or was damaged by hand, reads as 0."""
    try:
        return int(value) if value else 0
    except (TypeError, ValueError):
        return 0


def moment(milliseconds: Any) -> datetime:
    return datetime.fromtimestamp(integer(milliseconds) / 1000, UTC)


def _targets(after: str) -> list[str]:
    return [target.replace("b:", "batch:") for target in after.split(",") if target]


@dataclass(kw_only=True)
class JobRequest:
    """A validated call, with everything that its admission needs.

    A new field defaults to None. A snapshot leaves defaults out, so older releases open it unless the field is used.
    """

    id: Annotated[str, SEALED, Shown()]
    call: Annotated[str, ARGUMENT]  # canonical JSON
    fingerprint: Annotated[str, SEALED, Shown()]  # stands for the call under the seal
    tenant: Annotated[str, SEALED, Shown()]
    principal: Annotated[str, SEALED, Shown(name="submitted_by")]
    tool: Annotated[str, SEALED, Shown()]
    version: Annotated[str, SEALED, Shown()]
    kind: Annotated[str, SEALED]
    effect: Annotated[str, SEALED, Shown()]
    repeatable: Annotated[int, SEALED]
    queue: Annotated[str, SEALED, Shown()]
    contract: Annotated[str, SEALED]
    parameters: Annotated[str, ARGUMENT]  # their names, for workers whose tool has gained some since
    timeout: Annotated[int, SEALED, Shown(lambda milliseconds: integer(milliseconds) / 1000)]
    retries: Annotated[int, SEALED]
    submit_token: Annotated[str, SEALED]
    unset: Annotated[str, SEALED]  # the fields that its models left unset, and its `Layout`
    provider: Annotated[str, SEALED, Shown()]
    files: Annotated[str, ARGUMENT]  # the hashes of the artifacts in its input
    delay: Annotated[int, ARGUMENT]
    priority: Annotated[int, Shown(integer)]
    rule: Annotated[Rule, SEALED]  # the preflight's
    mode: Annotated[Mode | None, SEALED_IF_SET, Shown()] = None  # None stands for `full`, and takes no room in Redis
    alias: Annotated[str | None, SEALED_IF_SET, Shown()] = None
    intent: Annotated[str | None, SEALED_IF_SET, Shown(), StoredAs("purpose")] = None
    approval: Annotated[int | None, SEALED_IF_SET] = None
    hold: Annotated[int | None, SEALED_IF_SET] = None
    start_by: Annotated[int | None, SEALED_IF_SET, Shown(moment)] = None
    parent: Annotated[str | None, SEALED_IF_SET, Shown()] = None
    after: Annotated[str | None, SEALED_IF_SET, Shown(_targets)] = None
    batch: Annotated[str | None, SEALED_IF_SET, Shown()] = None
    row: Annotated[int | None, SEALED_IF_SET, Shown(lambda row: integer(row) or None)] = None
    resumes: Annotated[str | None, SEALED_IF_SET] = None  # see `resuming.Terms`
    authors: Annotated[str | None, SEALED_IF_SET] = None  # of the jobs that it repeats; see `jobs/precedents.py`
    denials: Annotated[str | None, SEALED_IF_SET] = None  # of those jobs
    redoes: Annotated[str | None, ARGUMENT] = None  # for a child of a resumed job: the failed one in its place
    replaces: Annotated[bool, ARGUMENT] = False  # it may retry `retry_of` only while that is stranded
    workflow: Annotated[int | None, Shown(bool)] = None
    when: str | None = None  # None stands for `succeeded`
    webhook: str | None = None  # admission gives it a seal of its own
    gates: str | None = None  # the limiters of its limits that have keys
    sequences: str | None = None  # the keys under which it takes its turn; see `catalog/sequences.py`
    merge: Annotated[Merge | None, ARGUMENT] = None
    joiner: Annotated[str | None, ARGUMENT] = None  # the parent of a debounced child, which waits for it and no more
    chosen: str | None = None  # which of `queue` and `timeout` its submitter gave, in place of the tool's
    estimate: Annotated[int | None, ShownMoney()] = None
    estimate_rounding: int | None = None
    quote: Annotated[int | None, ShownMoney("estimate")] = None  # a dry run's estimate, which reserves nothing
    quote_rounding: int | None = None
    tokens: int | None = None  # its estimate, for limits that count tokens
    cache_key: str | None = None  # `cache_seal` covers this and the next three
    cache_ttl: int | None = None
    code_digest: str | None = None
    refresh: int | None = None
    tags: Annotated[str | None, Shown(read_tags)] = None  # see `tags.py`
    retention: int | None = None  # how long it is kept after its end, if its tool says so
    retry_of: Annotated[str | None, Shown()] = None
    schedule: Annotated[str | None, Shown()] = None
    tick: Annotated[int | None, Shown(moment, "scheduled_for")] = None
    trace: Annotated[str | None, Shown(lambda parent: parent[3:35], "trace_id")] = None  # a W3C `traceparent`
    dry_run: Annotated[bool, TRANSIENT] = False
    void: Annotated[bool, ARGUMENT] = False  # a dry run with no stand-in, which has only the decision to show
    key: str | None = None  # the digest of the idempotency key
    key_input: Annotated[str | None, StoredAs("request")] = None  # the digest of the call that the key stands for
    expires: Annotated[int | None, TRANSIENT] = None  # for a snapshot
    missing_file: Annotated[str | None, ARGUMENT] = None  # a file of the snapshot that is no longer stored

    if not TYPE_CHECKING:  # type checkers see the dataclass's own

        def __init__(self, **given):
            """Keeps only what is given. A job uses few fields, and each that is kept is paid for on every submit."""
            self.__dict__ = given

    @property
    def name(self) -> str:
        """What the caller called it."""
        return self.alias or self.tool

    @property
    def debounced(self) -> bool:
        return self.merge is not None and "wait" in self.merge

    def apply(self, options: Options) -> None:
        """Take on the options that were given."""
        given = options.as_record() if options.given else {}
        if "tags" in given:
            given["tags"] = tags.merged(self.tags, given["tags"])
        vars(self).update(given)
        if not self.after:
            self.when = None
        if chosen := [name for name in _OF_THE_TOOL if name in options.given or name in (self.chosen or "")]:
            self.chosen = ",".join(chosen)
        if "timeout" in chosen and self.contract.startswith(packs.MARK):
            raise field_errors("invalid_request", "Bad options", [("timeout", "The jobs of a pack share the tool's")])
        if self.debounced and (self.delay or self.after):
            why = "A later submit takes a debounced job's place, and would not wait for this"
            raise field_errors("invalid_request", "Bad options", [("after" if self.after else "delay", why)])

    def inherit(self, record: Mapping[str, Any]) -> None:
        """For a retry: keep the options of the earlier job, but not those that were about its own time or place."""
        self.chosen = record.get("chosen")
        from_the_tool = {name for name in _OF_THE_TOOL if name not in (self.chosen or "")}
        for name in (
            declared(BatchableOptions).keys()
            - from_the_tool
            - {"tenant", "delay", "start_by", "after", "webhook", "tags"}
        ):
            if (value := record.get(STORED_NAMES[name])) is not None:
                setattr(self, name, integer(value) if name in _INTEGERS else value)

    def inherit_tags(self, record: Mapping[str, Any], changed: Collection[str]) -> None:
        """For a retry: keep the earlier job's tags, except those that came from parameters which have `changed`."""
        earlier = {name: value for name, value in read_tags(record.get("tags")).items() if name not in changed}
        self.tags = tags.merged(self.tags, tags.write(earlier))

    def keep_unset(self, earlier: str) -> None:
        """For a call that was prepared from an earlier one's input, in which every default is filled in."""
        self.unset = Layout.read(self.unset).written_into(earlier)

    def digest_of_key(self, key: str) -> str:
        """Dry runs have keys of their own, so that a rehearsal leaves its key to the real call."""
        digest = canonical.digest(key)
        return digest[32:] if self.dry_run else digest[:32]

    def set_key(self, key: str, call: object) -> None:
        self.key = self.digest_of_key(key)
        self.key_input = canonical.digest(canonical.dumps(call))[:32]

    def tighten(self, rule: Rule, mode: Mode = "full") -> None:
        """Apply a rule or a mode that was learned after `prepare`. Either can only make the request stricter."""
        self.rule = rules.stricter(self.rule, rule)
        if mode != "full":
            self.mode = rules.narrower(self.mode or "full", mode)
        if rules.verdict(self.rule) == "approval_needed" and not self.approval and not self.dry_run:
            self.approval, self.contract = 1, exact(self.contract)

    def record(self) -> dict[str, Any]:
        """The fields of its hash that have a value, by their stored names."""
        own = vars(self).items()
        return {_IN_THE_HASH[name]: value for name, value in own if name in _IN_THE_HASH and value not in (None, "")}

    def arguments(self) -> dict[str, Any]:
        return {name: value for name in _ARGUMENTS if (value := getattr(self, name))}


class LedgerFields(TypedDict, total=False):
    """The scripts in `storage/ledger/lua` write these. Redis holds every value as text."""

    # Where the job stands
    state: Annotated[str, Shown()]
    seal: str
    seq: int  # its number in the order of admission
    first: str  # its first state and the preflight's decision, from which its first event is told
    created: Annotated[int, Shown(moment, "created_at")]
    changed: int  # when it reached its state
    due: Annotated[int, Shown(moment, "due_at")]
    started: Annotated[int, Shown(moment, "started_at")]
    begun: int  # an attempt has counted as its start, so `start_by` no longer applies
    ended: int
    keep: int  # retention may not remove it before then, since its snapshot could be admitted again
    erased: Annotated[int, Shown(moment, "erased_at")]  # `lua/modules/erasing.lua` says which fields it still has
    origin: int  # the earliest time at which the same work could have started; see `rewinds.py`
    runs_as: str  # the contract of the lane that it was moved to after a deploy
    # Approval and release
    decision: str
    valid_until: int
    release: str
    # Attempts
    attempt: Annotated[int, Shown(integer)]
    worker: Annotated[str, Shown(lambda worker: worker.rpartition("~")[0])]
    token: str  # of its lease
    sliced: int  # its lease is one of a slice
    start: int  # the number of its last unrepeatable start
    fallback: Annotated[str, Shown()]  # the tool whose provider the last attempt called in place of the job's own
    fallback_provider: str
    failures: int
    crashes: int
    cancel: Annotated[int, Shown(lambda _: True, "cancel_requested")]
    lost: str  # the token of an attempt whose worker went silent
    fate: str  # what is known of that attempt
    warned: str
    given_up: int  # an attempt was given up as lost, so its data may have `lost:TOKEN` fields
    # Its error or result
    code: str
    cause: str
    effects: str
    unverified: int
    resolved: str  # the nonce of the decision that resolved it
    result_artifact: Annotated[str, Shown()]
    retried_as: Annotated[str, Shown()]
    replacements: int
    keyed: int  # it retries a job whose idempotency key also covers this one
    # Notes and events. Each type of note also has a count, `TYPE_notes`.
    noted: int
    noted_by: str
    dropped: int  # events that have gone to make room
    skills: str
    # Its stream
    streamed: int  # bytes
    streamed_by: str  # the token of the last lease that added to it
    stream_full: int
    stream_resumes: int  # the last attempt ended in a wait, so the next is not marked
    # A generation
    phase: str
    intent: str  # the submit marker: the token of the call that may have sent the submit
    sent: int
    deadline: int
    tries: int
    stopping: str
    expires: int
    handle: str
    nudged: int  # a webhook asked for a poll during a phase call
    suspect: int  # a poller died during one of its phase calls
    late: str
    # Its provider's answers; `rejections.lua` explains the last six
    probe: int
    refused: int
    rejected_by: str
    rejections: int
    tried_at: int
    rejected_at: int
    passed_before: int
    strikes: int
    # A row of a pack
    pack: Annotated[str, Shown()]  # the one that it is in, or was in last
    pack_most: int  # the most rows that its next pack may have
    deferrals: int
    # Limits and budgets
    taken: str
    cost: Annotated[int, ShownMoney()]
    cost_rounding: int
    reserved: int
    charged: int
    attempt_cost: int  # in trillionths, while it runs under a budget without an estimate
    assumed: int
    assumed_rounding: int
    tokens_held: int
    token_dates: str
    tokens_reported: int
    # The cache
    cache_seal: str
    cache_ran: str  # the sealed key of the code that ran, if that is not `cache_key`
    cache_skip: str  # the seal of an entry that it could not use
    cached_from: Annotated[str, Shown()]
    saved: Annotated[int, ShownMoney()]  # what that job cost, with its children
    saved_rounding: int
    aside: str  # why it is in no ready queue: `cache` or `duplicate`
    uncacheable: int  # its result rests on more than its key stands for
    waited: int  # its last attempt ended in a wait
    children_cost: int  # of all its descendants
    children_cost_rounding: int
    children_estimate: int
    children_estimate_rounding: int
    # Its journal
    entries: int  # how many writes it has had
    stepping: int  # how many steps have started and not ended
    undid: int  # one of its undos has succeeded, so a retry's waits begin again
    undone: int  # its parent has undone it, so it gives up its idempotency key
    owes: int  # how many undos are due if it fails or is cancelled
    ending: Annotated[str, Shown()]  # the state that it is to end in, once they have run
    step: Annotated[str, Shown(lambda id: id.partition(" ")[2].removeprefix("step "))]  # the entry under review
    doubtful: str  # a failed step that may have had effects
    doubtful_child: str
    resumed: int  # the job in `retried_as` reads its journal
    signals: int
    asleep: int
    listens: str  # the names of the signals that it waits for
    wakes: Annotated[int, Shown(moment, "due_at")]
    # Its sequences; see `lua/modules/sequences.lua` and `merging.lua`
    awaits_turn: int
    debounced: int
    due_by: int  # further triggers do not put it off beyond this time
    burst: str  # the first of the triggers that it stands for
    # Other jobs
    waits: int
    pins: int  # how many jobs need it to be kept
    keeps: str
    depth: int
    group: str  # the batch whose budget a child counts against
    open_children: int
    cancel_children: int
    unkeyed: str
    messages: int
    heard: int
    steered_after: int
    # The database
    copied: str  # the version and the digest of its last copy
    recalled: int  # when it was last asked to stay in Redis
    kept: str  # its `keeps`, while it is being recalled
    # Added when it is read, and not stored
    now: int
    waiting: str
    position: Annotated[int, Shown(integer)]
    behind: Annotated[str, Shown()]
    batch_name: Annotated[str, Shown()]
    last_event: int
    pack_phase: str
    pack_token: str  # its pack's submit token


def has_progress(record: Mapping[str, object]) -> bool:
    """Whether there is anything for a retry of this job to resume."""
    return "entries" in record or "open_children" in record or "resumes" in record


def sealed_text(record: Mapping[str, object]) -> str:
    """What a job's seal is made over."""
    lines = [str(record.get(name, "")) for name in _SEALED]
    for name in filter(record.get, _SEALED_IF_SET):
        lines.append(f"{name}={canonical.plain(str(record[name]))}")
    return "\n".join(lines)


def shown_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `JobInfo` that come straight from a record."""
    shown = {name: read(record[stored]) for stored, name, read in _SHOWN if record.get(stored) not in (None, "")}
    shown |= {name: money.read(record, stored) for stored, name in _SHOWN_MONEY if stored in record}
    for name in ("cost", "estimate"):
        if f"children_{name}" in record:
            shown[name] = money.total([shown.get(name), money.read(record, f"children_{name}")])
    return shown


def _marks(schema: type) -> dict[str, tuple[Any, ...]]:
    hints = get_type_hints(schema, include_extras=True)
    return {name: getattr(hint, "__metadata__", ()) for name, hint in hints.items()}


_MARKS = _marks(JobRequest)
STORED_NAMES = {
    name: next((mark.name for mark in marks if isinstance(mark, StoredAs)), name) for name, marks in _MARKS.items()
}
_SEALED, _SEALED_IF_SET, _ARGUMENTS = (
    [STORED_NAMES[name] for name, marks in _MARKS.items() if mark in marks]
    for mark in (SEALED, SEALED_IF_SET, ARGUMENT)
)
_IN_THE_HASH = {name: STORED_NAMES[name] for name, marks in _MARKS.items() if not {ARGUMENT, TRANSIENT} & set(marks)}
HASH_FIELDS = frozenset(_IN_THE_HASH.values()).union(LedgerFields.__annotations__)
_INTEGERS = {name for name, hint in get_type_hints(JobRequest).items() if hint in (int, int | None)}
_SHOWN = [
    (stored_names.get(name, name), mark.name or name, mark.read)
    for schema, stored_names in ((JobRequest, STORED_NAMES), (LedgerFields, {}))
    for name, marks in _marks(schema).items()
    for mark in marks
    if isinstance(mark, Shown)
]
_SHOWN_MONEY = [
    (name, mark.name or name)
    for name, marks in (_MARKS | _marks(LedgerFields)).items()
    for mark in marks
    if isinstance(mark, ShownMoney)
]
