"""Connections to PostgreSQL, directly or through a pooler such as PgBouncer. Nothing outlives a transaction."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.pool import ConnectionPoolEntry

from cacheblame_collector.db.engines import BUSY_SECONDS, has_citus

_CONNECT_SECONDS = 4
_SILENCE_SECONDS = 2  # after which the server is asked whether it is still there

# Compiling a plan costs more than these statements do.
_READER_SETTINGS = "SET LOCAL jit = off; SET LOCAL idle_in_transaction_session_timeout = 0"
# A collector that froze or vanished in mid-transaction must not keep a project locked.
_WRITER_SETTINGS = f"SET LOCAL jit = off; SET LOCAL idle_in_transaction_session_timeout = '{BUSY_SECONDS}s'"
# Without this, Citus's workers would take neither those settings nor the transaction's isolation level.
_CITUS_SETTINGS = "SET LOCAL citus.propagate_set_commands = 'local'"

T = TypeVar("T")


class _WatchedConnection(psycopg.Connection[Any]):
    """Gives up on a server that has stopped answering, which no timeout on the server's side can do.

    A statement may take any time, as long as the server meanwhile answers on a second connection.
    """

    server_answers: Callable[[], bool] = staticmethod(lambda: False)

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg resumes this when the socket is ready, and ten times a second when it is not."""
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > _SILENCE_SECONDS:
                    if not self.server_answers():
                        self.pgconn.finish()
                        raise psycopg.OperationalError("the server has stopped answering")
                    heard = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as finished:
            result: T = finished.value
            return result


def postgresql_engine(url: URL, *, writes: bool) -> Engine:
    engine = create_engine(
        url,
        pool_size=4,
        max_overflow=12,
        pool_timeout=BUSY_SECONDS,
        pool_pre_ping=True,
        hide_parameters=True,
        isolation_level="READ COMMITTED" if writes else "REPEATABLE READ",
        connect_args={
            "connect_timeout": url.query.get("connect_timeout", _CONNECT_SECONDS),
            "client_encoding": "utf8",
            "prepare_threshold": None,  # a plan made while a table was empty would scan it for ever
            "keepalives_idle": url.query.get("keepalives_idle", 5),  # these notice a peer that is gone for good
            "tcp_user_timeout": url.query.get("tcp_user_timeout", BUSY_SECONDS * 1_000),
        },
    )

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: list[Any], options: dict[str, Any]) -> _WatchedConnection:
        connection = _WatchedConnection.connect(*arguments, **options)
        connection.server_answers = partial(_server_answers, arguments, options)
        return connection

    @event.listens_for(engine, "connect")
    def look_for_citus(connection: _WatchedConnection, entry: ConnectionPoolEntry) -> None:
        entry.info["has_citus"] = bool(
            connection.execute("SELECT 1 FROM pg_extension WHERE extname = 'citus'").rowcount
        )
        connection.rollback()

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        settings = _WRITER_SETTINGS if writes else _READER_SETTINGS
        if not connection.get_execution_options().get("durable", True):
            settings += "; SET LOCAL synchronous_commit = off"
        connection.exec_driver_sql(f"{_CITUS_SETTINGS}; {settings}" if has_citus(connection) else settings)

    return engine


def _server_answers(arguments: list[Any], options: dict[str, Any]) -> bool:
    """A pooler accepts connections by itself, so this also runs a statement."""
    options = {**options, "connect_timeout": 2, "autocommit": True}
    try:
        with _WatchedConnection.connect(*arguments, **options) as probe:
            probe.execute("SELECT 1")
    except psycopg.OperationalError as error:
        return "too many clients" in str(error) or "slots are reserved" in str(error)  # which is an answer too
    return True
