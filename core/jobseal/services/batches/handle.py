"""The handle of a batch, the same whether it speaks to Redis or to the HTTP API."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from jobseal.base import limits, money
from jobseal.base.action import Action
from jobseal.base.copies import writing
from jobseal.base.errors import JobsealError
from jobseal.model.artifact import Artifact
from jobseal.model.batches import BatchInfo, BatchRow
from jobseal.model.bulk import BulkOutcome
from jobseal.model.jobs import Page, RetryOptions, checked
from jobseal.services import paging
from jobseal.services.batches import folders
from jobseal.services.batches import progress as bars
from jobseal.services.batches.results import Results
from jobseal.services.jobs.handle import Patience
from jobseal.storage.tables.writing import Format, format_of


class Batches(Protocol):
    def info(self, reference: str, wait: float) -> Action[BatchInfo]: ...

    def rows(self, id: str, cursor: str | None) -> Action[Page[BatchRow]]: ...

    def cancel(self, id: str) -> Action[BatchInfo]: ...

    def proceed(self, id: str, allow_changed: bool) -> Action[BatchInfo]: ...

    def set_budget(self, id: str, budget: float | None) -> Action[BatchInfo]: ...

    def retry(self, id: str, cursor: str | None, cancelled: bool, how: RetryOptions) -> Action[BulkOutcome]: ...

    def export(self, id: str, format: Format) -> Iterator[bytes]: ...

    def results(self, id: str) -> Results: ...

    def download(self, tenant: str, job: str, file: Artifact, path: Path) -> None: ...


class Batch:
    """A batch, known by its `id`. Pass it as `after=` to run a job once it has ended."""

    def __init__(self, backend: Batches, id: str) -> None:
        self.id = id
        self._backend = backend

    def info(self, *, wait: float = 0) -> BatchInfo:
        """Its counts and cost: now, or once it has settled if that is within `wait` seconds (at most 60)."""
        return self._backend.info(self.id, min(wait, limits.WAIT_SECONDS)).run()

    async def ainfo(self, *, wait: float = 0) -> BatchInfo:
        return await self._backend.info(self.id, min(wait, limits.WAIT_SECONDS)).arun()

    def join(self, timeout: float | None = None, *, progress: bool | None = None) -> BatchInfo:
        """Wait, through outages, until it ends or needs a review, more budget or `proceed`. Raises `TimeoutError`.

        Unless `progress` says otherwise, a bar is shown on a terminal and in a notebook.
        """
        patience, shown = Patience(timeout), bars.is_watched() if progress is None else progress
        with bars.running(shown) as show:
            while True:
                try:
                    show(info := self.info(wait=_pause(patience, shown)))
                    if _settled(info, patience):
                        return info
                except JobsealError as error:
                    time.sleep(patience.after_error(error))

    async def ajoin(self, timeout: float | None = None, *, progress: bool | None = None) -> BatchInfo:
        patience, shown = Patience(timeout), bars.is_watched() if progress is None else progress
        with bars.running(shown) as show:
            while True:
                try:
                    show(info := await self.ainfo(wait=_pause(patience, shown)))
                    if _settled(info, patience):
                        return info
                except JobsealError as error:
                    await asyncio.sleep(patience.after_error(error))

    def rows(self) -> Iterator[BatchRow]:
        """Each row with its latest job, in order."""
        return paging.every(partial(self._backend.rows, self.id))

    def arows(self) -> AsyncIterator[BatchRow]:
        return paging.aevery(partial(self._backend.rows, self.id))

    def cancel(self) -> BatchInfo:
        """Start no more of its rows, and cancel each."""
        return self._backend.cancel(self.id).run()

    async def acancel(self) -> BatchInfo:
        return await self._backend.cancel(self.id).arun()

    def proceed(self, *, allow_changed: bool = False) -> BatchInfo:
        """Run the rows that `first=` held back. If the tool's code has changed since, that needs `allow_changed`."""
        return self._backend.proceed(self.id, allow_changed).run()

    async def aproceed(self, *, allow_changed: bool = False) -> BatchInfo:
        return await self._backend.proceed(self.id, allow_changed).arun()

    def set_budget(self, budget: float | None) -> BatchInfo:
        money.millionths(budget)
        return self._backend.set_budget(self.id, budget).run()

    def retry(self, *, cancelled: bool = False, confirm: bool = False, fresh: bool = False) -> int:
        """Run the failed rows again, and the `cancelled` ones if asked. Returns how many.

        Each keeps the steps and children that succeeded, unless `fresh` is given.
        Rows that may have had effects need `confirm`. Without it the others are retried, and then this raises.
        """
        count, cursor, refused = 0, None, []
        how = checked(RetryOptions, "Bad retry", confirm=confirm, fresh=fresh)
        while True:
            outcome = self._backend.retry(self.id, cursor, cancelled, how).run()
            count, cursor = count + len(outcome.items), outcome.next_cursor
            refused += outcome.refused
            if cursor is None and refused:
                message = f"Retried {count:,} rows, and {len(refused):,} were refused. {refused[0].message}"
                raise JobsealError(refused[0].code, message)
            if cursor is None:
                return count

    def export(self, path: str | Path, *, files: str | Path | None = None, pattern: str = folders.PATTERN) -> Path:
        """Write its rows with their outcomes. The name's ending chooses CSV, TSV, JSON Lines, JSON, xlsx or Parquet.

        With `files`, the rows' files are saved in that folder as by `export_files`, and a column has their paths.
        """
        format = format_of(Path(path).name)
        if files is not None:
            chunks = self._saving(files, pattern).write(format, saved=True)
        elif format == "parquet":  # written here, so that the API need not have pyarrow
            chunks = self._backend.results(self.id).write(format)
        else:
            chunks = self._backend.export(self.id, format)
        with writing(Path(path)) as file:
            file.writelines(chunks)
        return Path(path)

    def export_files(self, folder: str | Path, pattern: str = folders.PATTERN) -> list[list[Path]]:
        """Save the files of the rows that have succeeded, and return each row's paths. No file is ever replaced.

        The pattern may use any column, as in `{shop}/{sku}`, and `{row}`, `{file.name}`, `{file.stem}`, `{file.ext}`.
        """
        return [list(map(Path, row.saved)) for row in self._saving(folder, pattern).rows]

    def to_pandas(self) -> Any:
        """Its rows with their outcomes, as a DataFrame. If the rows came from one, this has the same index."""
        return self._backend.results(self.id).to_pandas()

    def _saving(self, folder: str | Path, pattern: str) -> Results:
        results = self._backend.results(self.id)
        return folders.save(results, Path(folder), pattern, partial(self._backend.download, results.layout.tenant))

    @property
    def _as_upstream(self) -> str:
        return f"batch:{self.id}"

    def __repr__(self) -> str:
        return f"<Batch {self.id}>"


def _pause(patience: Patience, shown: bool) -> float:
    return min(patience.left(), bars.REFRESH_SECONDS) if shown else patience.left()


def _settled(info: BatchInfo, patience: Patience) -> bool:
    if not info.settled and not patience.left():
        raise TimeoutError(
            f"Batch {info.name} has {info.done:,} of {info.total:,} rows done after {patience.timeout} s."
        )
    return info.settled
