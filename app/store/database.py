"""Connections and transactions, alike on SQLite and PostgreSQL."""

import errno
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, AnyStr

import orjson
from sqlalchemy import URL, Connection, LargeBinary, Select, create_engine, event, exc, make_url, text
from sqlalchemy.orm import Session

from gmat.errors import GmatError
from gmat_app.refusals import StorageFullError, UnavailableError
from gmat_app.settings import ServiceSettings

BUSY_SECONDS = 60  # how long a SQLite writer waits for another, which may be storing a large batch
SCRUB_WAIT_SECONDS = 2
SHORTEST_IDLE_SECONDS = 10
POSTGRES_DISK_FULL, POSTGRES_READ_ONLY = "53100", "25006"
IDS_PER_QUERY = 5000


class Database:
    def __init__(self, settings: ServiceSettings) -> None:
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.scrub_due = True  # the last process may have died between an erasure and its scrub
        self._idle_seconds = max(settings.lease_seconds, SHORTEST_IDLE_SECONDS)
        self.engine = create_engine(
            url,
            connect_args={"timeout": BUSY_SECONDS} if self.is_sqlite else _postgres_options(url),
            pool_pre_ping=not self.is_sqlite,
            pool_size=5,
            max_overflow=45 if self.is_sqlite else 10,
            pool_timeout=10,
            hide_parameters=True,  # they would carry samples into logs
            json_serializer=_dump_json,
            json_deserializer=orjson.loads,
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            event.listen(self.engine, "connect", _note_opening)
            event.listen(self.engine, "before_cursor_execute", _read_bytes_as_binary)
        self._writer = self.engine.execution_options(writes=True)
        self._reader = (
            self.engine
            if self.is_sqlite
            else self.engine.execution_options(isolation_level="REPEATABLE READ")
        )

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One snapshot of the database. The rows it loaded stay readable afterwards."""
        with Session(self._reader) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed unless the block raises."""
        with Session(self._writer, expire_on_commit=False) as session:
            if not self.is_sqlite:
                self._begin_postgres(session)
            # Closing alone would leave added rows looking stored, and a retry would then update nothing.
            with session.get_transaction() or session.begin():
                yield session
        if session.info.get("erased"):
            self.scrub()

    def scrub(self) -> None:
        """Empty SQLite's write-ahead log, which keeps deleted bytes. A long reader leaves it still due."""
        self.scrub_due = False
        if not self.is_sqlite:
            return
        connection = self.engine.raw_connection()
        cursor = connection.cursor()
        try:
            cursor.execute(f"PRAGMA busy_timeout = {SCRUB_WAIT_SECONDS * 1000}")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if cursor.fetchall()[0][0]:
                self.scrub_due = True
        except sqlite3.OperationalError:  # a full disk must not fail an erasure that is already committed
            self.scrub_due = True
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
            connection.close()

    def close(self) -> None:
        self.engine.dispose()

    def _begin_postgres(self, session: Session) -> None:
        """Begin on a connection that can write, or else on a new one, whose writes are then refused."""
        began = time.monotonic()
        # A process that freezes inside a transaction must not keep its row locks for ever.
        opening = text(
            "SELECT current_setting('transaction_read_only') = 'on', "
            f"set_config('idle_in_transaction_session_timeout', '{int(self._idle_seconds * 1000)}', true)"
        )
        # One that was opened during a failover stays read-only, or stays with the standby.
        while session.scalar(opening) and session.connection().info["opened"] < began:
            session.invalidate()


def mark_erasure(session: Session) -> None:
    """Have the deleted bytes removed from SQLite's files once this transaction commits."""
    session.info["erased"] = True


def in_groups(ids: Iterable[AnyStr]) -> Iterator[list[AnyStr]]:
    """Each id once, in lists short enough for one statement's parameters."""
    distinct = sorted(set(ids))
    for start in range(0, len(distinct), IDS_PER_QUERY):
        yield distinct[start : start + IDS_PER_QUERY]


def storage_error(error: BaseException) -> GmatError | None:
    """What to tell a user, if this is the database or the disk failing rather than a bug."""
    cause = getattr(error, "orig", error)
    if (
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        or getattr(cause, "sqlite_errorname", None)
        in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
        or getattr(cause, "sqlstate", None) == POSTGRES_DISK_FULL
    ):
        return StorageFullError(
            "The disk is full or can't be written, so nothing was stored. Free some space and try again."
        )
    if getattr(cause, "sqlstate", None) == POSTGRES_READ_ONLY:
        return UnavailableError(
            "The database is read-only, so nothing was stored. Try again shortly.",
            code="database_unavailable",
        )
    lost = isinstance(error, exc.DBAPIError) and error.connection_invalidated
    if lost or isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
        return UnavailableError(
            "The database is not answering. Try again shortly.", code="database_unavailable"
        )
    return None


def _url(settings: ServiceSettings) -> URL:
    if settings.database_url is None:
        path = settings.make_data_dir() / "gmat.db"
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
        return URL.create("sqlite", database=str(path))
    try:
        url = make_url(settings.database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise GmatError("GMAT_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.")
    return url


def _postgres_options(url: URL) -> dict[str, Any]:
    """How soon a silent server is given up, where the operator hasn't said."""
    options = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
    unsaid = {name: value for name, value in options.items() if name not in url.query}
    if os.environ.get("PGCONNECT_TIMEOUT"):
        unsaid.pop("connect_timeout", None)
    # A pooler in transaction mode shares a connection's state among its clients, so we leave none.
    return {**unsaid, "prepare_threshold": None}


def _note_opening(_connection: object, record: Any) -> None:
    record.info["opened"] = time.monotonic()


def _dump_json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()  # NaN becomes null


def _read_bytes_as_binary(
    _: Connection, cursor: Any, _sql: str, _values: Any, context: Any, _many: bool
) -> None:
    """As text, PostgreSQL sends two hexadecimal digits for each byte."""
    query = context and context.invoked_statement
    if isinstance(query, Select) and any(
        isinstance(each.type, LargeBinary) for each in query.selected_columns
    ):
        cursor.format = type(cursor.format).BINARY


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `_begin_sqlite` starts transactions instead of the driver
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute(f"PRAGMA journal_size_limit = {64 * 1024 * 1024}")


def _begin_sqlite(connection: Connection) -> None:
    # Under WAL, a reader that turns into a writer fails at once, so a writer takes its lock first.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
