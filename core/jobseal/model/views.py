"""A job as the ledger stores it, and as callers see it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jobseal.base import canonical
from jobseal.base.errors import REFUSALS
from jobseal.base.stored_json import from_json
from jobseal.model import consent, rules, tags
from jobseal.model.jobs import (
    Approval,
    Event,
    Generation,
    JobArtifact,
    JobError,
    JobInfo,
    Message,
    Preflight,
    Progress,
    Provenance,
)
from jobseal.model.kinds import FINAL, SETTLED
from jobseal.model.layout import Layout
from jobseal.model.outline import EventOutline, JobOutline
from jobseal.model.record import STORED_NAMES, has_progress, integer, moment, shown_fields
from jobseal.model.responses import ToolError
from jobseal.model.skills import SkillUse

# Errors that the ledger raises itself have no stored message. These are their messages, by cause.
_MESSAGES = {
    "cancelled": "The job was cancelled.",
    "superseded": "Its parent was sent a message before it had started.",
    "denied": "An approver denied the job.",
    "stale": "The job had not started by its `start_by`, so it never will.",
    "approval_expired": "The job's approval expired before it was decided, or before the job could start.",
    "replaced": "No worker could run the job, so it was prepared afresh as the job in `retried_as`.",
    "debounced": "A later submit took its place, as the job in `retried_as`.",
    "duplicate": "The job in `retried_as` has the same unique key and had not ended, so it stands for this one.",
    "no_poller": "The job was cancelled, but no poller has its code, so the provider was not told.",
}

# What is known of a lost attempt. `lua/modules/lost.lua` records it.
_FATES = {
    "dead": "The job's worker died. It is known to be dead, with every process of the job.",
    "unknown": "The job's worker went silent. It is not known to be dead: it may be frozen or cut off, and go on.",
    "returned": "The job's worker was frozen or cut off. It is back, and is stopping the attempt.",
    "ended": "The job's worker was frozen or cut off. It is back, and the attempt has ended.",
}

ARCHIVED = "archived"  # in the data of a job from the archive of release 0.1: its `JobInfo`, which is all there is

_IF_DAMAGED: dict[str, Any] = dict.fromkeys(("id", "tool", "version", "queue", "tenant", "fingerprint"), "")
_IF_DAMAGED["created_at"] = moment(0)
_OUTLINED = {
    name: STORED_NAMES.get(name, name)
    for name in ("alias", "batch", "batch_name", "cached_from", "intent", "parent", "provider", "waiting")
}


@dataclass(frozen=True)
class Stored:
    record: dict[str, Any]
    data: dict[str, str]

    @classmethod
    def parse(cls, view: list[Any]) -> "Stored":
        record, data = view
        return cls(from_json(record), pairs(data))

    @property
    def settled(self) -> bool:
        return self.record["state"] in SETTLED

    def info(self) -> JobInfo:
        """A record that was damaged by hand still reads, so that it can be reviewed."""
        if ARCHIVED in self.data:
            return JobInfo.model_validate(self._json(ARCHIVED))
        record, call = self.record, self._call()
        progress, noted = self._json("progress"), self._json("annotations") or {}
        input, zones = self._input(call)
        zones |= {f"/result{pointer}": name for pointer, name in noted.get("zones", {}).items()}
        return JobInfo(
            **_IF_DAMAGED | shown_fields(record),
            waiting=record.get("waiting") or self._stalled(progress),
            input=input,
            identity=_identity(call),
            preflight=Preflight(
                **rules.describe(record.get("rule", ""), record.get("alias") or record.get("tool", ""))
            ),
            approval=self._approval(),
            dry_run=bool(call.get("dry_run")),
            progress=Progress(**progress) if progress else None,
            result=self._json("result"),
            zones=zones,
            secret_spans=noted.get("secret_spans", []),
            error=self._error(),
            generation=self._generation(),
            artifacts=self._artifacts(),
            warnings=[self._json(name) for name in sorted(self.data) if name.startswith("warning:")],
            messages=self._messages(),
            skills=self._skills(),
            finished_at=self._finished_at(),
        )

    def outline(self) -> JobInfo | JobOutline:
        if ARCHIVED in self.data or "secret_spans" in self.data.get("annotations", ""):
            return self.info()
        record, call = self.record, self._call()
        optional: dict[str, Any] = {name: record.get(stored) or None for name, stored in _OUTLINED.items()}
        return JobOutline(
            **{name: record.get(name, "") for name in ("id", "tool", "version", "state", "fingerprint")},
            **optional,
            tags=tags.read(record.get("tags")),
            input=call["input"] if isinstance(call.get("input"), dict) else None,
            identity=_identity(call),
            result=self._json("result"),
            error=self._error(),
            generation=self._generation(),
            artifacts=self._artifacts(),
            finished_at=self._finished_at(),
        )

    def messages(self) -> list[tuple[str, str]]:
        """Each one's seal and JSON."""
        texts = (self.data.get(f"message:{n + 1}", "") for n in range(integer(self.record.get("messages"))))
        return [(text[:64], text[65:]) for text in texts]

    def _call(self) -> dict[str, Any]:
        if "approval" in self.record and canonical.digest(self.data.get("call", "")) != self.record.get("fingerprint"):
            return {}  # an approver must never be shown one input beside the fingerprint of another
        return call if isinstance(call := self._json("call"), dict) else {}

    def _finished_at(self) -> datetime | None:
        return moment(self.record.get("changed")) if self.record["state"] in FINAL else None

    def _input(self, call: dict[str, Any]) -> tuple[dict[str, Any] | None, dict[str, str]]:
        """In the order that the tool gets it in, and with the zones of its times."""
        if not isinstance(input := call.get("input"), dict):
            return None, {}
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            layout = Layout.read(self.record.get("unset"))
            return layout.ordered(input), {f"/input{pointer}": str(name) for pointer, name in layout.zones.items()}
        return input, {}

    def _stalled(self, progress: dict[str, Any] | None) -> str | None:
        """What the attempt under way last said that it waits for."""
        current = progress and "token" in self.record and progress.get("attempt") == integer(self.record.get("attempt"))
        return progress.get("waiting") if progress and current else None

    def _messages(self) -> list[Message]:
        with suppress(ValueError):
            return [Message.model_validate_json(body) for _, body in self.messages()]
        return []

    def _skills(self) -> list[SkillUse]:
        uses = [SkillUse(**each) for each in self._json("skills") or ()]
        for use in uses:
            use.used = not use.skipped and f"used:{use._id(self.record['tenant'])}" in self.data
        return uses

    def _approval(self) -> Approval | None:
        record = self.record
        if "approval" not in record:
            return None
        shown: dict[str, Any] = {"state": "pending" if record["state"] == "awaiting_approval" else "withdrawn"}
        if decision := consent.claimed("decision", record):
            shown = {
                "state": "approved" if decision.get("approved") else "denied",
                "decided_by": str(decision.get("by")),
                "decided_at": moment(decision.get("at")),
                "note": str(decision["note"]) if decision.get("note") else None,
            }
        if record.get("code") == "approval_expired":
            shown["state"] = "expired"
        shown |= {"authors": consent.authors(record), "denials": consent.earlier_denials(record)}
        return Approval(id=consent.approval_id(record), expires_at=moment(record.get("valid_until")), **shown)

    def _artifacts(self) -> list[JobArtifact]:
        files = [self._json(name) for name in sorted(self.data) if name.startswith("file:")]
        return [self._artifact(file) for file in files if file]

    def _artifact(self, listing: dict[str, Any]) -> JobArtifact:
        origin = {name: self.record.get(name, "") for name in ("tool", "version", "fingerprint")}
        origin |= {"job": self.record["id"], "provider": self.record.get("provider")}
        return JobArtifact(provenance=Provenance(**origin | listing), **listing)

    def _error(self) -> JobError | None:
        record = self.record
        if "code" not in record:
            return None
        cause, effects = record.get("cause", record["code"]), record.get("effects", "none")
        fields: dict[str, Any] = {"message": _MESSAGES.get(cause, record["code"]), "next": self._advice(effects)}
        if cause == "worker_lost":
            fields |= self._lost(fields["next"])
        fields |= self._json("error") or {}
        if "erased" in record and record["code"] != "replaced":
            message, advice = "The job has been erased, and its error with it.", REFUSALS["job_erased"][1]
            return JobError(code=record["code"], cause=cause, effects=effects, message=message, next=advice)
        if record["state"] in FINAL and (resuming := self._advice_on_resuming(effects)):
            own = fields["next"] not in (self._advice(effects), ToolError.next)
            fields["next"] = f"{fields['next']} {resuming}" if own else resuming
        error = JobError(code=record["code"], cause=cause, effects=effects, **fields)
        error._raised_with = fields.get("exact_details")
        return error

    def _lost(self, advice: str) -> dict[str, Any]:
        attempt, _, fate = self.record.get("fate", "").partition(" ")
        # While the job runs again, the error is still that of the attempt before.
        lost = integer(self.record.get("attempt")) - (self.record["state"] == "running")
        fate = fate if fate in _FATES and integer(attempt) == lost else "unknown"
        if fate in ("unknown", "returned") and self.record["state"] == "needs_review":
            advice = f"Make sure that {self.record.get('worker', '').rpartition('~')[0]} has stopped it. {advice}"
        return {"message": _FATES[fate], "next": advice, "details": {"worker": fate}}

    def _advice(self, effects: str) -> str:
        state, job = self.record["state"], self.record["id"]
        if "unverified" in self.record:
            return f"Find out what changed, then `jobseal resolve {job} failed` and submit the call afresh."
        if state == "needs_review" and "ending" in self.record:
            return f"`jobseal resolve {job} rerun` goes on with its undos, and `failed` ends it without them."
        if state == "needs_review" and "workflow" in self.record:
            return f"Mend the cause. `jobseal resolve {job} rerun` resumes it, and `failed` undoes its steps."
        if state == "needs_review":
            return f"Find out whether it took effect, then `jobseal resolve {job}` as succeeded, failed or rerun."
        if state not in FINAL:
            return f"Nothing: {'its steps are being undone' if 'ending' in self.record else 'it is being tried again'}."
        if self.record["code"] == "replaced":
            return f"Follow the job that took its place: `jobseal watch {self.record.get('retried_as')}`."
        if self.record["code"] == "upstream_failed":
            return f"Retry what it was to run after, and then `jobseal retry {job}`."
        if effects == "none":
            return f"To run it again: `jobseal retry {job}`."
        return f"Check what it changed. To run it again: `jobseal retry {job} --confirm`."

    def _advice_on_resuming(self, effects: str) -> str | None:
        """Submitting such a job again would repeat what its steps and children did, so its advice must not say that."""
        record, retry = self.record, f"jobseal retry {self.record['id']}"
        if not has_progress(record) or "unverified" in record or record["code"] in ("replaced", "upstream_failed"):
            return None
        kept = "what succeeded is kept, and is not run again"
        if "workflow" in record:
            kept += " unless it was undone"
        if step := record.get("doubtful"):
            return f"Check what the step `{step}` changed. `{retry} --confirm` runs that again; {kept}."
        if child := record.get("doubtful_child"):
            return f"Check what its child {child} changed. `{retry} --confirm` runs that again; {kept}."
        if record.get("repeatable") != "1" and effects != "none":
            return f"Check what its own code changed. `{retry} --confirm` runs that again; of its children, {kept}."
        return f"`{retry}` resumes it: {kept}."

    def _generation(self) -> Generation | None:
        record = self.record
        if record.get("kind") != "generation":
            return None
        phase, token = record.get("pack_phase", record.get("phase")), record.get("submit_token", "")
        return Generation(phase=phase, submit_token=record.get("pack_token", token), ref=self._json("ref"))

    def _json(self, name: str) -> Any:
        try:
            return json.loads(self.data[name]) if name in self.data else None
        except (ValueError, RecursionError):
            return None


def event(number: int | str, text: str) -> Event:
    kind, at, attempt, data = json.loads(text)
    return Event(id=str(number), type=kind, at=moment(at), attempt=attempt, data=data)


def event_outline(number: int, text: str) -> EventOutline:
    kind, at, _, data = json.loads(text)
    return EventOutline(str(number), kind, moment(at), data)


def _identity(call: dict[str, Any]) -> str | None:
    return None if call.get("identity") is None else str(call["identity"])


def pairs(flat: list[Any]) -> dict[str, Any]:
    """A hash as Redis sends it."""
    return dict(zip(flat[::2], flat[1::2], strict=True))
