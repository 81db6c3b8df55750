"""The ledger's operations on providers."""

import json
from typing import Any, Literal

from jobseal import canonical
from jobseal.jobs.records import ProviderInfo
from jobseal.ledger import views
from jobseal.ledger.refusals import accepted
from jobseal.ledger.scripts import Flow, call, durable_call

Action = Literal["pause", "resume", "repair"]


def every() -> Flow[dict[str, ProviderInfo]]:
    infos = map(_info, accepted((yield call("providers"))))
    return {info.name: info for info in infos}


def act(name: str, action: Action) -> Flow[ProviderInfo]:
    return _info(accepted((yield durable_call("providers", name=name, action=action)))[0])


def pace(name: str) -> Flow[float]:
    """Seconds until a further request may be sent."""
    return float((yield call("pace", name=name))) / 1000


def nudge(provider: str, id: str) -> Flow[bool]:
    return bool((yield call("nudge", provider=provider, handle=handle(id))))


def handle(ref: Any) -> str | None:
    """What a provider's webhook would call the job that has this reference."""
    id = ref.get("id") if isinstance(ref, dict) else ref
    return canonical.digest(id)[:32] if isinstance(id, str) else None


def _info(text: str) -> ProviderInfo:
    record = json.loads(text)
    state, interval = record.get("state", "ready"), float(record.get("interval", 0))
    return ProviderInfo(
        name=record["name"],
        state=state,
        paused="paused" in record,
        message=record.get("message"),
        since=views.moment(record["since"]) if "since" in record else None,
        retry_at=views.moment(record["retry_at"]) if state not in ("ready", "auth_required") else None,
        in_flight=record["in_flight"],
        max_in_flight=views.integer(record.get("max_in_flight")) or None,
        rate=round(1000 / interval, 6) if interval else None,
    )
