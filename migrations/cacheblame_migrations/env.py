"""Runs the migrations on the connection that `upgrade` supplies or, for `alembic` itself, on CACHEBLAME_DATABASE."""

import os

from alembic import context
from sqlalchemy import Connection

from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import metadata


def _run(connection: Connection) -> None:
    context.configure(connection, target_metadata=metadata, render_as_batch=True, transactional_ddl=True)
    context.run_migrations()


if supplied := context.config.attributes.get("connection"):
    _run(supplied)
else:
    with Store(os.environ["CACHEBLAME_DATABASE"]).write() as opened:
        _run(opened)
