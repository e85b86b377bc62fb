"""What one database transaction does to one project."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.projects import lock_project, new_index_version, update_project
from cacheblame_collector.db.prompts import Prompts
from cacheblame_collector.db.store import Store
from cacheblame_collector.rollups.totals import TotalsUpdate


class ProjectTransaction:
    def __init__(self, store: Store, connection: Connection, name: str) -> None:
        self.store = store
        self.connection = connection
        self.project = lock_project(connection, name)
        self.loader = Loader(connection, name, depth=1)
        self.bulk = self.loader.bulk
        self.name = self.bulk.project
        self.totals = TotalsUpdate(self.bulk)
        self.prompts = Prompts(self.loader)
        self.changes_index = False
        self.rejudging = False  # whether verdicts are replaced because the detector changed, and not the traffic


@contextmanager
def project_transaction(store: Store, connection: Connection, project: str) -> Iterator[ProjectTransaction]:
    """Locks the project, and brings its totals and references up to date when the block ends."""
    transaction = ProjectTransaction(store, connection, project)
    yield transaction
    transaction.prompts.save()
    transaction.totals.save()
    if transaction.changes_index:
        update_project(connection, project, index_version=new_index_version())
