"""Just enough HTTP/1.1 to load a server on loopback, at a small part of a full client's cost."""

import asyncio
import json
import re
from typing import Any, Self

from benchmarks.work import PAYLOAD

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def request(
    path: str, key: str, body: object = None, accept: str = "application/json", idempotency_key: str | None = None
) -> bytes:
    """A POST if it has a body, and otherwise a GET."""
    head = f"{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nAccept: {accept}\r\n"
    if idempotency_key:
        head += f"Idempotency-Key: {idempotency_key}\r\n"
    if body is None:
        return f"GET {head}\r\n".encode()
    text = json.dumps(body)
    return f"POST {head}Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


def submission(key: str, tool: str = "noop", path: str = "/v1/jobs", **more: object) -> bytes:
    return request(path, key, {"tool": tool, "input": {"payload": PAYLOAD}, **more})


class Connection:
    """One that is kept alive."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    @classmethod
    async def open(cls, url: str) -> Self:
        return cls(*await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2])))

    async def ask(self, request: bytes, status: int = 200) -> Any:
        self.writer.write(request)
        return await self.answer(status)

    async def answer(self, status: int = 200) -> Any:
        head = await self.reader.readuntil(b"\r\n\r\n")
        length = _LENGTH.search(head)
        assert length, f"An answer has no length: {head!r}"
        body = await self.reader.readexactly(int(length[1]))
        assert int(head[9:12]) == status, f"Expected {status}, and got {head[9:12].decode()}: {body[:500]!r}"
        return json.loads(body)

    def close(self) -> None:
        self.writer.close()
