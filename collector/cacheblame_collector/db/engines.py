"""Where a database is, and which kind it is."""

import re
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError

BUSY_SECONDS = 20

_NOT_A_PATH = re.compile(r"://|^\s*postgres(ql)?:|(^|\s)(host|dbname|user|password)\s*=", re.IGNORECASE)


class DatabaseError(Exception):
    """A database that cannot be used. The message says why."""


def is_sqlite(database: Connection | Engine) -> bool:
    """The only other kind is PostgreSQL."""
    return database.dialect.name == "sqlite"


def has_citus(connection: Connection) -> bool:
    """Whether the database had the extension when this connection was made."""
    return bool(connection.info.get("has_citus"))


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
