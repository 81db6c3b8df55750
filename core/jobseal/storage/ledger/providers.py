"""The ledger's operations on providers."""

import json
from typing import Any, Literal

from jobseal.base import canonical
from jobseal.model.providers import ProviderInfo
from jobseal.model.record import integer, moment
from jobseal.storage.ledger.calls import Operation, call, durable_call
from jobseal.storage.ledger.refusals import accepted

Action = Literal["pause", "resume", "repair"]


def every() -> Operation[dict[str, ProviderInfo]]:
    infos = map(_info, accepted((yield call("providers"))))
    return {info.name: info for info in infos}


def act(name: str, action: Action) -> Operation[ProviderInfo]:
    return _info(accepted((yield durable_call("providers", name=name, action=action)))[0])


def pace(name: str) -> Operation[float]:
    """Returns the seconds until another request may be sent."""
    return float((yield call("pace", name=name))) / 1000


def poll_now(provider: str, id: str) -> Operation[bool]:
    return bool((yield call("poll_now", provider=provider, handle=handle(id))))


def handle(ref: Any) -> str | None:
    """What a provider's webhook would call the job that has this reference."""
    id = ref.get("id") if isinstance(ref, dict) else ref
    return canonical.digest(id)[:32] if isinstance(id, str) else None


def _info(text: str) -> ProviderInfo:
    record = json.loads(text)
    state, interval = record.get("state", "ready"), float(record.get("interval", 0))
    probed = state not in ("ready", "auth_required") or (state != "ready" and "doubtful" in record)
    return ProviderInfo(
        name=record["name"],
        state=state,
        paused="paused" in record,
        message=record.get("message"),
        since=moment(record["since"]) if "since" in record else None,
        retry_at=moment(record["retry_at"]) if probed else None,
        in_flight=record["in_flight"],
        max_in_flight=integer(record.get("max_in_flight")) or None,
        rate=round(1000 / interval, 6) if interval else None,
    )
