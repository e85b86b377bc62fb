"""A consistent copy of a SQLite database that may be in use."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from cacheblame_collector.db.engines import DatabaseError
from cacheblame_collector.db.store import Store


def back_up(store: Store, destination: Path) -> None:
    """The copy is its owner's alone, appears only once it is whole, and replaces nothing. Raises `DatabaseError`."""
    if not store.path:
        raise DatabaseError("this backs up SQLite. For PostgreSQL, use pg_dump")
    if os.path.lexists(destination):
        raise DatabaseError(f"{destination} exists, and was left as it is")
    try:
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=destination.parent) as folder:
            copy = Path(folder) / "copy.db"
            copy.touch(0o600)
            with closing(store.reader.raw_connection()) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)  # in one step, which sees one moment and holds up no writer
                target.execute("PRAGMA journal_mode = DELETE")  # so that the copy is one file, even while it is read
            copy.rename(destination)
    except (OSError, sqlite3.Error) as error:
        raise DatabaseError(f"cannot write {destination}: {getattr(error, 'strerror', error)}") from None
