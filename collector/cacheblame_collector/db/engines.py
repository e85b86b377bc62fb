"""Connections to SQLite and PostgreSQL, set up so that a commit is durable and a reader sees one moment."""

import os
import re
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

BUSY_SECONDS = 20

_NOT_A_PATH = re.compile(r"://|^\s*postgres(ql)?:|(^|\s)(host|dbname|user|password)\s*=", re.IGNORECASE)


class DatabaseError(Exception):
    """A database that cannot be used. The message says why."""


def is_sqlite(database: Connection | Engine) -> bool:
    """The only other kind is PostgreSQL."""
    return database.dialect.name == "sqlite"


def sqlite_path(url: URL) -> Path | None:
    """None for PostgreSQL."""
    return Path(url.database or "") if url.drivername == "sqlite" else None


def database_url(location: str | Path) -> URL:
    """The URL for a SQLite path, or for a URL as people write it. No error repeats a password."""
    if isinstance(location, Path) or not _NOT_A_PATH.search(location):
        return URL.create("sqlite", database=str(Path(location).expanduser().resolve()))
    try:
        url = make_url(location.strip())
    except (ArgumentError, ValueError):
        raise DatabaseError("the database URL is not of the form postgresql://USER:PASSWORD@HOST/NAME") from None
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        if "@" in f"{url.host}{url.database}":
            raise DatabaseError("the database URL has more than one @: write one in a password as %40")
        return url.set(drivername="postgresql+psycopg")
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return database_url(Path(url.database))
    raise DatabaseError(f"this {backend} URL is neither a SQLite file nor a PostgreSQL database")


def create_private_file(path: Path) -> None:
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
    pragmas = ["query_only = ON", "cache_size = -8000"]
    if writes:
        pragmas = [
            "synchronous = FULL",
            "secure_delete = ON",
            "cache_size = -48000",
            "wal_autocheckpoint = 8000",
            "journal_size_limit = 0",
        ]

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if not connection.get_execution_options().get("outside_transaction"):  # as some pragmas must be
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def postgresql_engine(url: URL, *, writes: bool) -> Engine:
    # A collector that froze or vanished in mid-transaction must not keep a project locked.
    settings = f"-c jit=off -c idle_in_transaction_session_timeout={BUSY_SECONDS * 1000 if writes else 0}"
    return create_engine(
        url,
        pool_size=4,
        max_overflow=12,
        pool_timeout=BUSY_SECONDS,
        pool_pre_ping=True,
        hide_parameters=True,
        isolation_level="READ COMMITTED" if writes else "REPEATABLE READ",
        connect_args={
            "connect_timeout": url.query.get("connect_timeout", 5),
            "client_encoding": "utf8",
            "options": f"{settings} {url.query.get('options', '')}",
            "prepare_threshold": None,  # a plan made while a table was empty would scan it for ever
        },
    )
