"""API keys. Redis holds only a hash of each, in a sealed record, so write access to Redis mints none."""

import hmac
import json
import re
import secrets
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from jobseal import canonical, limits
from jobseal.errors import JobsealError, field_errors
from jobseal.ledger.scripts import Flow, call, durable_call
from jobseal.seal import Sealer
from jobseal.tools.codec import problems

Role = Literal["viewer", "submitter", "approver", "admin"]

_FORM = re.compile(r"jsk_([0-9a-f]{12})_[0-9a-f]{48}")


class Key(BaseModel):
    id: str
    name: str = Field(pattern=limits.NAME_PATTERN)
    role: Role
    tenant: str = Field(pattern=limits.NAME_PATTERN)
    created_at: datetime
    hash: str

    @property
    def principal(self) -> str:
        return f"key:{self.id}"


def create(sealer: Sealer, name: str, role: Role, tenant: str) -> Flow[str]:
    """The key itself, which cannot be read again."""
    id = secrets.token_hex(6)
    text = f"jsk_{id}_{secrets.token_hex(24)}"
    try:
        key = Key(id=id, name=name, role=role, tenant=tenant, created_at=datetime.now(UTC), hash=canonical.digest(text))
    except ValidationError as error:
        raise field_errors("invalid_request", "Bad key", problems(error)) from None
    yield durable_call("write_key", id=id, record=_sealed(sealer, key))
    return text


def reseal(sealer: Sealer) -> Flow[int]:
    keys = yield from every_key(sealer)
    for key in keys:
        yield durable_call("write_key", id=key.id, record=_sealed(sealer, key), replace=True)
    return len(keys)


def authenticate(sealer: Sealer, text: str) -> Flow[Key]:
    if form := _FORM.fullmatch(text):
        (record,) = yield call("read_keys", id=form[1])
        key = _open(sealer, record)
        if key and hmac.compare_digest(key.hash, canonical.digest(text)):
            return key
    raise JobsealError("unauthorized", "The key is unknown or revoked." if text else "The request has no key.")


def every_key(sealer: Sealer) -> Flow[list[Key]]:
    records = yield call("read_keys")
    return sorted(filter(None, (_open(sealer, record) for record in records)), key=lambda key: key.created_at)


def revoke(sealer: Sealer, name_or_id: str) -> Flow[Key]:
    matches = [key for key in (yield from every_key(sealer)) if name_or_id in (key.id, key.name)]
    if not matches:
        raise JobsealError("key_not_found", f"No key has the name or id `{name_or_id}`.")
    if len(matches) > 1:
        ids = ", ".join(key.id for key in matches)
        raise JobsealError("invalid_request", f"Several keys are named `{name_or_id}`.", f"Give one id: {ids}.")
    yield durable_call("write_key", id=matches[0].id)
    return matches[0]


def _sealed(sealer: Sealer, key: Key) -> str:
    body = key.model_dump_json()
    return f"{sealer.seal('key', body)} {body}"


def _open(sealer: Sealer, record: str | None) -> Key | None:
    seal, _, body = (record or "").partition(" ")
    return Key(**json.loads(body)) if sealer.verify("key", body, seal) else None
