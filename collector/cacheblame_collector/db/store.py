"""The store: one database, and what a collector needs to write to it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from cacheblame.model.content import Content
from cacheblame_collector.db.engines import database_url, sqlite_path
from cacheblame_collector.db.outages import tell_faults_from_outages
from cacheblame_collector.db.sqlite import prepare_file, sqlite_engine

if TYPE_CHECKING:
    from cacheblame_detector.detector import Detector


class Store:
    def __init__(self, location: str | Path, content: Content = "prompts", detector: "Detector | None" = None) -> None:
        """`location` is a SQLite path or a database URL. Raises `DatabaseError`."""
        self.url = database_url(location)
        self.content = content  # the most text that is stored
        self._detector = detector
        self.name = secrets.token_hex(8)  # tells this collector from others on the same database
        self.path = sqlite_path(self.url)
        if self.path:
            prepare_file(self.path)
            engine = sqlite_engine
        else:
            from cacheblame_collector.db.postgresql import postgresql_engine as engine  # psycopg is slow to import
        self.reader = tell_faults_from_outages(engine(self.url, writes=False))
        self.writer = tell_faults_from_outages(engine(self.url, writes=True))

    def __str__(self) -> str:
        return str(self.path or self.url.set(drivername="postgresql", query={}))  # without the password

    @cached_property
    def detector(self) -> "Detector":
        from cacheblame_detector.detector import Detector

        return self._detector or Detector()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees the database at one moment, and never waits for a writer."""
        with self.reader.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """A transaction that is on disk once the block ends. Never open one inside another.

        One that is not `durable` does not wait for the disk. A power cut can undo it, whole, until a durable one
        follows, so it is for work that would then simply be done again.
        """
        with self.writer.connect() as connection, connection.execution_options(durable=durable).begin():
            yield connection

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()
