"""Runs the migrations, either on the connection that `upgrade` supplies or for the `alembic` command.

The command works on CACHEBLAME_DATABASE. Without that it gets a temporary database at the latest revision, which is
all that `alembic revision --autogenerate` and `alembic check` need.
"""

import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from alembic import context
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import Connection

from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import metadata


def _run(connection: Connection) -> None:
    context.configure(
        connection,
        target_metadata=metadata,
        render_as_batch=True,
        transactional_ddl=True,
        process_revision_directives=_number_the_revision,
    )
    context.run_migrations()


def _number_the_revision(_context: object, _revision: object, directives: list[Any]) -> None:
    directives[0].rev_id = f"{int(context.script.get_current_head() or 0) + 1:04}"


def _create_tables(connection: Connection) -> None:
    """Applies each revision directly, because one Alembic command cannot run inside another."""
    migration = MigrationContext.configure(connection)
    with Operations.context(migration):
        for script in reversed(list(context.script.walk_revisions())):
            script.module.upgrade()
    migration.stamp(context.script, "head")


if supplied := context.config.attributes.get("connection"):
    _run(supplied)
else:
    named = os.environ.get("CACHEBLAME_DATABASE")
    with (
        TemporaryDirectory() as folder,
        closing(Store(named or Path(folder, "scratch.db"))) as store,
        store.write() as opened,
    ):
        if not named:
            _create_tables(opened)
        _run(opened)
