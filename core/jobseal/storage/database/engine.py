"""An app's database: its transactions, and reads that end in time whatever the server does."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Table, any_, exc, literal
from sqlalchemy.dialects import postgresql, sqlite

from jobseal.base import scrub
from jobseal.base.errors import JobsealError
from jobseal.base.seal import Sealer
from jobseal.storage.database import connecting, schema

T = TypeVar("T")

DEADLINE = 4.5  # seconds


@dataclass(frozen=True)
class Session:
    """One connection, for one app."""

    app: str
    connection: Connection
    sealer: Sealer

    @property
    def dialect(self) -> str:
        return self.connection.dialect.name

    def execute(
        self, statement: Executable, values: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None
    ) -> CursorResult[Any]:
        return self.connection.execute(statement, values)

    def among(self, column: ColumnElement[T], values: Sequence[T]) -> ColumnElement[bool]:
        """As `in_`. PostgreSQL gets one array, which costs far less than a parameter for each value."""
        if self.dialect == "sqlite":
            return column.in_(values)
        return column == any_(literal(list(values), postgresql.ARRAY(column.type)))

    def insert_many(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """The fastest way to add rows of plain values, which all have the same keys in the same order."""
        if not rows:
            return
        quote, values = self.connection.dialect.identifier_preparer.quote, [tuple(row.values()) for row in rows]
        target = f"{table.name} ({', '.join(map(quote, rows[0]))})"
        if self.dialect == "sqlite":
            self.connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(rows[0]))})", values)
            return
        driver: Any = self.connection.connection.driver_connection
        failure = self.connection.dialect.loaded_dbapi.Error
        try:
            with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        except failure as error:
            raise exc.DBAPIError.instance(None, None, error, failure, hide_parameters=True) from None

    def insert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that has `on_conflict_do_update`."""
        return sqlite.insert(table) if self.dialect == "sqlite" else postgresql.insert(table)


class Database:
    """It connects, and migrates the schema, on first use. Whatever goes wrong there is `database_unavailable`."""

    def __init__(self, app: str, url: str, sealer: Sealer) -> None:
        self.app = app
        self._sealer = sealer
        self._url = connecting.parse(url)
        self.address = connecting.address(self._url)
        self._engine = connecting.engine(self._url)
        self._migrated = False
        self._pid = os.getpid()
        self._readers = threading.Semaphore(connecting.CONNECTIONS)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Each statement sees what is committed when it begins. There is no deadline: see `ask`."""
        with self._connected() as connection:
            yield Session(self.app, connection, self._sealer)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """One transaction. An app's writers take turns, in whichever processes they are."""
        with self._connected() as connection:
            connecting.begin_locked(connection, f"app:{self.app}")
            yield Session(self.app, connection, self._sealer)
            connection.commit()

    def ask(self, read: Callable[[Session], T], seconds: float = DEADLINE) -> T:
        try:
            return self._start(read, seconds).result(seconds)
        except TimeoutError:
            raise self._unavailable("no answer in time") from None

    async def aask(self, read: Callable[[Session], T], seconds: float = DEADLINE) -> T:
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._start(read, seconds)), seconds)
        except TimeoutError:
            raise self._unavailable("no answer in time") from None

    def forget_old_rows(self) -> None:
        """Empty SQLite's log, which still has the pages that were overwritten. PostgreSQL does so in its own time."""
        with self._connected() as connection:
            is_sqlite = connection.dialect.name == "sqlite"
            if is_sqlite and connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise self._unavailable("a reader keeps its log from being emptied")

    def close(self) -> None:
        self._engine.dispose()

    def _start(self, read: Callable[[Session], T], seconds: float) -> Future[T]:
        """No timeout of a driver ends a call to a frozen server, so a thread makes it. Few can be stuck at a time."""
        self._notice_fork()
        future, readers, end = Future[T](), self._readers, time.monotonic() + seconds

        def run() -> None:
            if not (future.set_running_or_notify_cancel() and readers.acquire(timeout=seconds)):
                return
            try:
                with self.reading() as db:
                    if db.dialect == "postgresql":  # the server stops working once nobody waits
                        left = max(1, round((end - time.monotonic()) * 1000))
                        db.connection.exec_driver_sql(f"SET LOCAL statement_timeout = {left}")
                    answer = read(db)
                future.set_result(answer)
            except Exception as error:
                future.set_exception(error)
            finally:
                readers.release()

        threading.Thread(target=run, name="jobseal-database", daemon=True).start()
        return future

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        self._notice_fork()
        try:
            with self._engine.connect() as connection:
                if not self._migrated:
                    self._migrate(connection)
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            self._migrated = False  # the next answer may come from another database
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise self._unavailable(reason) from None

    def _migrate(self, connection: Connection) -> None:
        current = schema.is_current(connection)
        connection.rollback()
        if not current:
            connecting.begin_locked(connection, "schema")
            schema.upgrade(connection)
            connection.commit()
        self._migrated = True

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            self._engine.dispose(close=False)
            self._pid, self._readers = os.getpid(), threading.Semaphore(connecting.CONNECTIONS)

    def _unavailable(self, reason: str) -> JobsealError:
        message = f"The database at {self.address} is unavailable: {reason.rstrip('.')}."
        return JobsealError("database_unavailable", scrub.text(message))
