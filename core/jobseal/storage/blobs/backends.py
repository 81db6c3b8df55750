"""Blob stores: a folder, or any store that fsspec can reach. An app's files are at `ROOT/APP/TENANT/ab/abcdef…`."""

import os
import secrets
import tempfile
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from jobseal.base import environment, limits
from jobseal.base.errors import JobsealError

INCOMING = ".incoming"
EXPORTS = ".exports"  # used like a tenant's name, for files that can be reached only through a signed link


class _LocalCopy(PosixPath):
    """The file is removed once nothing refers to this path any more. A plain `Path` cannot be weakly referenced."""


class BlobStore(ABC):
    """Keys are relative paths. A file appears whole or not at all."""

    location: str
    mode = 0o444  # files are read-only, because a tool must not change the file that it is given
    renames = True  # whether `move` is one step, and keeps the file's age

    @abstractmethod
    def draft_path(self) -> Path:
        """A new local path at which to write a file before it is published."""

    @abstractmethod
    def publish(self, draft: Path, key: str) -> None: ...

    @abstractmethod
    def fetch(self, key: str) -> Path:
        """Raises FileNotFoundError."""

    @abstractmethod
    def stat(self, key: str) -> tuple[int, float]:
        """The size, and the age in seconds. Raises FileNotFoundError."""

    @abstractmethod
    def names(self, folder: str) -> list[str]: ...

    @abstractmethod
    def remove(self, key: str) -> None: ...

    @abstractmethod
    def move(self, key: str, to: str) -> None:
        """Raises FileNotFoundError."""

    def write(self, key: str, content: bytes = b"") -> None:
        """For a small file."""
        draft = self.draft_path()
        try:
            draft.write_bytes(content)
            self.publish(draft, key)
        finally:
            draft.unlink(missing_ok=True)

    def touch(self, key: str, *, sync: bool, instead_of: Sequence[str]) -> None:
        """Make an empty file, and remove other empty ones of its folder. Without `sync`, a power loss may undo that."""
        self.write(key)
        for old in instead_of:
            self.remove(old)

    def is_on_a_disk(self) -> bool:
        """Whether no network or other process stands between this machine and the store."""
        return False

    def age(self, key: str) -> float | None:
        """In seconds, or None if there is no such file."""
        try:
            return self.stat(key)[1]
        except FileNotFoundError:
            return None


def at(typed: str, app: str) -> BlobStore:
    """Release 0.1 treated quotes or a CR as part of the location. If it stored files there, they are still used."""
    if (location := environment.clean(typed)) != typed:
        # In a URL, such characters can only have worked at the end. If the store cannot be reached, this raises,
        # because a wrong guess would split the files between two locations.
        with reaching():
            if ("://" not in typed or (typed.startswith(location) and urlsplit(location).path)) and (
                literal := _at(typed, app)
            ).names(""):
                return literal
    return _at(location, app)


def _at(location: str, app: str) -> BlobStore:
    if "://" not in location:
        return Folder(Path(location).expanduser().absolute() / app)
    url = urlsplit(location)
    return Folder(Path(unquote(url.path)) / app) if url.scheme == "file" else Remote(f"{location.rstrip('/')}/{app}")


@contextmanager
def reaching() -> Iterator[None]:
    """Turn the exceptions of any kind of store into `storage_unavailable`."""
    try:
        yield
    except (FileNotFoundError, JobsealError):
        raise
    except Exception as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise JobsealError("storage_unavailable", f"The artifact store failed: {reason}.") from error


class Folder(BlobStore):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def draft_path(self) -> Path:
        (self.root / INCOMING).mkdir(parents=True, exist_ok=True)
        return self.root / INCOMING / secrets.token_hex(16)

    def publish(self, draft: Path, key: str) -> None:
        """The file is on disk before any record can refer to it. A damaged copy is overwritten."""
        path = self.root / key
        _sync(draft)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(path)
        for folder in (path.parent, path.parent.parent, self.root):
            _sync(folder)

    def touch(self, key: str, *, sync: bool, instead_of: Sequence[str]) -> None:
        if not (instead_of and self._renamed(instead_of[0], key)):  # which costs far less than a new file
            (self.root / key).parent.mkdir(parents=True, exist_ok=True)
            (self.root / key).touch(self.mode)
        if sync:
            _sync((self.root / key).parent)
        for old in instead_of[1:]:
            self.remove(old)

    def is_on_a_disk(self) -> bool:
        return os.major(self.root.stat().st_dev) != 0  # Linux gives NFS, FUSE and overlays the major number 0

    def _renamed(self, key: str, to: str) -> bool:
        try:
            os.replace(f"{self.location}/{key}", f"{self.location}/{to}")  # noqa: PTH105
        except OSError:
            return False
        return True

    def fetch(self, key: str) -> Path:
        return self.root / key

    def stat(self, key: str) -> tuple[int, float]:
        status = (self.root / key).stat()
        return status.st_size, time.time() - status.st_mtime

    def names(self, folder: str) -> list[str]:
        try:
            return [child.name for child in (self.root / folder).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def remove(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def move(self, key: str, to: str) -> None:
        (self.root / to).parent.mkdir(parents=True, exist_ok=True)
        (self.root / key).replace(self.root / to)


class Remote(BlobStore):
    """Files pass through the temporary folder on their way in and out."""

    mode = 0o400
    renames = False

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._url = url
        self._is_s3 = parts.scheme in ("s3", "s3a")
        self._options: dict[str, Any] = {"use_listings_cache": False} | (_s3_options() if self._is_s3 else {})
        self._open()

    def _open(self) -> tuple[Any, str]:
        """fsspec keeps one instance for each process, so this is cheap, and is safe after a fork."""
        import fsspec

        try:
            system, root = fsspec.core.url_to_fs(self._url, **self._options)
        except (ImportError, ValueError) as error:
            advice = "Install the store's fsspec package; for S3 that is the extra `s3`."
            raise JobsealError("misconfigured", f"{self.location} cannot be opened: {error}.", advice) from None
        return system, root

    def draft_path(self) -> Path:
        return Path(tempfile.gettempdir(), f"jobseal-{secrets.token_hex(16)}")

    def publish(self, draft: Path, key: str) -> None:
        system, root = self._open()
        if self._is_s3:  # an upload is atomic there. Its default parts would take 500 MB of memory.
            part = max(8 * limits.MB, draft.stat().st_size // 9000)
            system.put_file(str(draft), f"{root}/{key}", chunksize=part, max_concurrency=2)
            return
        incoming = f"{root}/{INCOMING}/{draft.name}"
        for path in (incoming, f"{root}/{key}"):
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
        system.put_file(str(draft), incoming)
        system.mv(incoming, f"{root}/{key}")

    def fetch(self, key: str) -> Path:
        system, root = self._open()
        copy = _LocalCopy(self.draft_path())
        weakref.finalize(copy, _remove_if_ours, Path(copy), os.getpid())
        copy.touch(mode=0o600)
        system.get_file(f"{root}/{key}", str(copy), **{"max_concurrency": 1} if self._is_s3 else {})
        return copy

    def stat(self, key: str) -> tuple[int, float]:
        system, root = self._open()
        info, age = system.info(f"{root}/{key}"), 0.0
        with suppress(NotImplementedError):  # a store that keeps no times is never collected from
            age = time.time() - (info.get("LastModified") or system.modified(f"{root}/{key}")).timestamp()
        return info["size"], age

    def names(self, folder: str) -> list[str]:
        system, root = self._open()
        try:
            return [
                path.rstrip("/").rpartition("/")[2] for path in system.ls(f"{root}/{folder}".rstrip("/"), detail=False)
            ]
        except FileNotFoundError:
            return []

    def remove(self, key: str) -> None:
        system, root = self._open()
        with suppress(FileNotFoundError):
            system.rm_file(f"{root}/{key}")

    def move(self, key: str, to: str) -> None:
        system, root = self._open()
        if not self._is_s3:
            system.makedirs(f"{root}/{to}".rpartition("/")[0], exist_ok=True)
        system.mv(f"{root}/{key}", f"{root}/{to}")


def _s3_options() -> dict[str, Any]:
    """botocore would send even the requests for a server on this machine to a proxy."""
    import fsspec

    from jobseal.base import http

    given = fsspec.config.conf.get("s3", {})
    endpoint = given.get("endpoint_url") or given.get("client_kwargs", {}).get("endpoint_url")
    endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    direct = endpoint and http.is_loopback(endpoint)
    return {"config_kwargs": given.get("config_kwargs", {}) | {"proxies": {}}} if direct else {}


def _remove_if_ours(path: Path, pid: int) -> None:
    if os.getpid() == pid:  # a tool's forked child must not take the file from under it
        path.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
