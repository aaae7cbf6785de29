"""What differs between SQLite and PostgreSQL: connecting, beginning, and giving up on a call."""

import contextlib
import fcntl
import os
import socket
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, QueuePool, create_engine, event, exc
from sqlalchemy.pool import ConnectionPoolEntry

CONNECT_SECONDS = 3
_POOL: dict[str, Any] = {
    "poolclass": QueuePool,
    "pool_size": 4,
    "max_overflow": 8,
    "pool_timeout": CONNECT_SECONDS,
    "hide_parameters": True,
}


class SQLite:
    def __init__(self, path: Path) -> None:
        self.address = str(path)
        self._path = path
        # Each connection has a page cache of its own, which another's write makes useless.
        self.engine = create_engine("sqlite://", creator=self._connect, pool_use_lifo=True, **_POOL)
        event.listen(self.engine, "checkout", self._check_file)

    def begin(self, connection: Connection, seconds: float, write: bool) -> None:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
        # A reader that begins to write would fail at once, and not wait for another writer.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    @contextlib.contextmanager
    def interrupter(self, driver: Any) -> Iterator[Callable[[], None]]:
        yield driver.interrupt

    def _check_file(self, driver: Any, entry: ConnectionPoolEntry, proxy: Any) -> None:
        """SQLite would go on writing to a file that has been deleted or replaced."""
        inode = self._path.stat().st_ino if self._path.exists() else None
        if entry.info.setdefault("inode", inode) != inode:
            raise exc.DisconnectionError

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            # Of two that turn on the write-ahead log together, SQLite fails one without waiting.
            if not self._path.exists() or not self._path.stat().st_size:
                fcntl.flock(folder, fcntl.LOCK_EX)
                # SQLite gives its other files the same permissions.
                self._path.touch(0o600)
            driver = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            driver.execute("PRAGMA journal_mode = WAL")
        finally:
            os.close(folder)
        # A Workload is let go on the word of a commit, so that must outlast a power cut.
        driver.execute("PRAGMA synchronous = FULL")
        driver.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        return driver


class PostgreSQL:
    def __init__(self, url: str) -> None:
        self.address = url.partition("://")[2].partition("?")[0].rpartition("@")[2]
        self._url = url
        self.engine = create_engine("postgresql+psycopg://", creator=self._connect, **_POOL)

    def begin(self, connection: Connection, seconds: float, write: bool) -> None:
        # The second frees the locks of a dispatcher that is paused or cut off.
        connection.exec_driver_sql(
            f"SET LOCAL statement_timeout = {seconds * 1000:.0f}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}"
        )

    @contextlib.contextmanager
    def interrupter(self, driver: Any) -> Iterator[Callable[[], None]]:
        """A frozen server keeps no timeout of its own, and its kernel keeps the socket alive."""
        with socket.socket(fileno=os.dup(driver.fileno())) as twin:
            yield lambda: twin.shutdown(socket.SHUT_RDWR)

    def _connect(self) -> Any:
        import psycopg

        # libpq reads the URL, so it means what it does to psql. Nothing is prepared, which suits
        # PgBouncer and lets each filter have its own plan.
        return psycopg.connect(
            self._url,
            connect_timeout=CONNECT_SECONDS,
            prepare_threshold=None,
            client_encoding="utf8",
            fallback_application_name="roadstead",
        )
