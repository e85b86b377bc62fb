"""Alembic migrations, run at start-up."""

from pathlib import Path
from typing import Protocol

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, Engine, func, inspect, select
from sqlalchemy.exc import DBAPIError
from tenacity import retry, retry_if_exception_message, stop_after_delay, wait_random

from cacheblame_collector.db.citus import distribute, is_distributed
from cacheblame_collector.db.engines import is_sqlite

_MIGRATION_LOCK = int.from_bytes(b"cblame")


class Database(Protocol):
    reader: Engine
    writer: Engine


class MigrationError(Exception):
    """A database that cannot be reached or brought up to date. The message says why."""


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(database: Database) -> None:
    """Creates or updates the tables. Several collectors may call it at once."""
    try:
        with database.reader.connect() as connection:
            current = _is_current(connection, database)
        if is_sqlite(database.writer):
            _use_write_ahead_log(database.writer)
        if current:
            return
        with database.writer.begin() as connection:  # on SQLite, this alone shuts others out
            if not is_sqlite(connection):
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if not _is_current(connection, database):
                if distributed := is_distributed(connection):
                    connection.exec_driver_sql("SET LOCAL citus.multi_shard_modify_mode = 'sequential'")
                command.upgrade(alembic_config(connection), "head")
                if distributed:  # the tables that are new
                    distribute(connection)
    except DBAPIError as error:
        raise MigrationError(f"cannot use {database}: {error.orig}") from None


def _is_current(connection: Connection, database: Database) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config())
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is None:
        if is_sqlite(connection) and set(inspect(connection).get_table_names()) - {"alembic_version"}:
            raise MigrationError(f"{database} holds the tables of another program, and was left untouched")
    elif revision not in {script.revision for script in scripts.walk_revisions()}:
        raise MigrationError(
            f"{database} is at revision {revision}, which is newer than this cacheblame. "
            "It was left untouched: upgrade cacheblame"
        )
    return revision == scripts.get_current_head()


# SQLite's busy timeout does not cover this change, which two collectors can attempt together.
@retry(
    retry=retry_if_exception_message(match=".*database is locked"),
    wait=wait_random(0, 0.1),
    stop=stop_after_delay(20),
    reraise=True,
)
def _use_write_ahead_log(engine: Engine) -> None:
    with engine.connect().execution_options(outside_transaction=True) as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
