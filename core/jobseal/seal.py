"""HMAC seals, made with the current secret and checked against the old ones too."""

import hmac
from collections.abc import Sequence
from typing import Literal

Purpose = Literal[
    "snapshot",
    "job",
    "key",
    "pin",
    "file",
    "decision",
    "release",
    "segment",
    "batch",
    "schedule",
    "webhook",
    "webhook-key",
    "watch",
    "message",
]


class Sealer:
    """A seal names its app and purpose, so that one cannot be passed off as another."""

    def __init__(self, app: str, secret: str, old_secrets: Sequence[str] = ()) -> None:
        self._keys = [hmac.new(key.encode(), f"{app}\n".encode(), "sha256") for key in (secret, *old_secrets)]

    def seal(self, purpose: Purpose, text: str) -> str:
        return self._sign(self._keys[0], purpose, text)

    def verify(self, purpose: Purpose, text: str, seal: str) -> bool:
        given = seal.encode(errors="replace")
        return any(hmac.compare_digest(self._sign(key, purpose, text).encode(), given) for key in self._keys)

    def derive(self, purpose: Purpose, text: str) -> list[bytes]:
        """A key from each secret, the current one first."""
        return [bytes.fromhex(self._sign(key, purpose, text)) for key in self._keys]

    def _sign(self, key: hmac.HMAC, purpose: Purpose, text: str) -> str:
        signing = key.copy()  # setting a key up costs more than signing
        signing.update(f"{purpose}\n{text}".encode(errors="surrogatepass"))
        return signing.hexdigest()
