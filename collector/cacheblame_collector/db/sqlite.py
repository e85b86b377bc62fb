"""Connections to SQLite, set up so that a commit is durable, a reader sees one moment and deleted text is erased."""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event

from cacheblame_collector.db.engines import BUSY_SECONDS, DatabaseError

OLDEST_VERSION = (3, 34)

_READER_PRAGMAS = ("query_only = ON", "cache_size = -8000")
_WRITER_PRAGMAS = (
    "synchronous = FULL",
    "secure_delete = ON",
    "cache_size = -48000",
    "wal_autocheckpoint = 8000",
    "journal_size_limit = 0",
)
_CHECKPOINT_WAIT_SECONDS = 0.05  # for readers to finish. Writers are held up meanwhile

log = logging.getLogger(__name__)


def prepare_file(path: Path) -> None:
    """Creates the file if need be, for its owner alone. Raises `DatabaseError`."""
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        raise DatabaseError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and cacheblame needs "
            f"{'.'.join(map(str, OLDEST_VERSION))} or later. Use a newer Python build, or PostgreSQL"
        )
    try:
        _create_private_file(path)
    except OSError as error:
        raise DatabaseError(f"cannot use {path}: {error.strerror}") from None


def sqlite_engine(url: URL, *, writes: bool) -> Engine:
    # A writer's pool of one is the queue in which this process's writers wait their turn.
    engine = create_engine(
        url,
        pool_size=1 if writes else 4,
        max_overflow=0 if writes else 60,
        pool_timeout=BUSY_SECONDS,
        hide_parameters=True,
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None, "cached_statements": 512},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _WRITER_PRAGMAS if writes else _READER_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        options = connection.get_execution_options()
        if (durable := options.get("durable", True)) != connection.info.get("durable", True):
            connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.info["durable"] = durable
        if not options.get("outside_transaction"):  # as some pragmas must be
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def empty_log(path: Path) -> bool:
    """Moves the write-ahead log into the database and empties it. False if a reader or a writer is in the way.

    SQLite overwrites what is deleted, but until then one of the two files still holds the old pages.
    """
    try:
        with closing(sqlite3.connect(path, timeout=_CHECKPOINT_WAIT_SECONDS)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")  # does most of the copying, and holds up nobody
            busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError as error:  # such as a full disk
        log.warning("Could not empty the write-ahead log: %s", error)
        return False
    return not busy


def _create_private_file(path: Path) -> None:
    """SQLite gives its WAL and shared-memory files the mode of the database."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.is_dir():
        raise IsADirectoryError(0, "Is a directory")
    if not path.exists():  # closing a file that this process has open in SQLite would drop SQLite's locks
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        try:
            if file.stat().st_mode & 0o077:
                file.chmod(0o600)
        except FileNotFoundError:
            continue
