"""Artifacts on a local or shared disk, at `ROOT/TENANT/ab/abcdef…`."""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from jobseal import limits
from jobseal.artifacts.artifact import Artifact, Binding, clean_name, media_type_for
from jobseal.artifacts.source import AsyncSource, Source, achunks, chunks, name_of
from jobseal.errors import JobsealError

INCOMING = ".incoming"


def root_of(location: str) -> Path:
    """The folder that JOBSEAL_ARTIFACTS names."""
    if "://" not in location:
        return Path(location).expanduser().absolute()
    url = urlsplit(location)
    if url.scheme != "file":
        raise JobsealError(
            "misconfigured", f"JOBSEAL_ARTIFACTS uses {url.scheme}://.", "Give a folder or a file:// URL."
        )
    return Path(unquote(url.path))


class Store:
    """One tenant's files. Knowing a hash gives no other tenant access to them."""

    def __init__(self, root: Callable[[], Path], tenant: str) -> None:
        self._root = root  # asked for late: jobs without files need no JOBSEAL_ARTIFACTS
        self.tenant = tenant

    def put(self, source: Source, name: str | None = None, media_type: str | None = None) -> Artifact:
        with closing(_Draft(self._root())) as draft:
            for chunk in chunks(source):
                draft.write(chunk)
            return self._keep(draft, name or name_of(source), media_type)

    async def aput(self, source: AsyncSource, name: str | None = None, media_type: str | None = None) -> Artifact:
        with closing(_Draft(self._root())) as draft:
            pending = bytearray()
            async for chunk in achunks(source):
                pending += chunk
                if len(pending) >= limits.MB:
                    await asyncio.to_thread(draft.write, pending)
                    pending = bytearray()
            await asyncio.to_thread(draft.write, pending)
            return await asyncio.to_thread(self._keep, draft, name or name_of(source), media_type)

    def bind(self, reference: Artifact) -> Artifact:
        """The same reference, able to give its content from this store."""
        return Artifact.model_validate(vars(reference), context=Binding(self))

    def require(self, artifact: Artifact) -> None:
        """Refuse a reference to a file that is not here."""
        path = self._path(artifact.sha256)
        if not path.is_file() or path.stat().st_size != artifact.size:
            raise self._missing(artifact)

    def verified(self, artifact: Artifact) -> Path:
        path = self._path(artifact.sha256)
        try:
            with path.open("rb") as file:
                actual = hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            raise self._missing(artifact) from None
        if actual != artifact.sha256:
            raise JobsealError("artifact_corrupt", f"The stored copy of `{artifact.name}` does not match its hash.")
        return path

    def _keep(self, draft: "_Draft", name: str, media_type: str | None) -> Artifact:
        sha256, name = draft.hash.hexdigest(), clean_name(name)
        draft.publish(self._path(sha256))
        return self.bind(
            Artifact(sha256=sha256, size=draft.size, name=name, media_type=media_type_for(name, media_type))
        )

    def _path(self, sha256: str) -> Path:
        return self._root() / self.tenant / sha256[:2] / sha256

    def _missing(self, artifact: Artifact) -> JobsealError:
        return JobsealError(
            "artifact_not_found",
            f"Tenant `{self.tenant}` has no file `{artifact.name}` of {artifact.size} bytes "
            f"with hash {artifact.sha256[:12]}….",
        )


class _Draft:
    """A file being written. Readers see all of it or nothing."""

    def __init__(self, root: Path) -> None:
        self.hash = hashlib.sha256()
        self.size = 0
        self._root = root
        self._path = root / INCOMING / secrets.token_hex(16)
        with _disk():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444), "wb")

    def write(self, chunk: bytes | bytearray) -> None:
        self.hash.update(chunk)
        self.size += len(chunk)
        with _disk():
            self._file.write(chunk)

    def publish(self, path: Path) -> None:
        """Put the file in place, on disk, before any record can refer to it. This also mends a bad copy."""
        with _disk():
            self._file.flush()
            os.fsync(self._file.fileno())
            path.parent.mkdir(parents=True, exist_ok=True)
            self._path.replace(path)
            for folder in (path.parent, path.parent.parent, self._root):
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        with _disk():
            self._file.close()


@contextmanager
def _disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobsealError("storage_unavailable", f"The file cannot be stored: {error.strerror}.") from error
