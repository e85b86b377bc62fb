"""A Citus coordinator with two workers. CITUS_BINDIR names the programs of a PostgreSQL that has the extension."""

from contextlib import ExitStack, closing

import psycopg

from cacheblame_collector.db.citus import distribute
from cacheblame_collector.db.store import Store
from cacheblame_migrations import upgrade
from tests.support.postgres import Postgres

_SETTINGS = "-c shared_preload_libraries=citus -c max_prepared_transactions=100 -c max_connections=300"


class Citus(ExitStack):
    """Stands in for `Postgres`. Its databases are migrated and distributed already, unless asked otherwise."""

    def __init__(self, programs):
        super().__init__()
        self._nodes = [Postgres(programs=programs, options=_SETTINGS) for _ in range(3)]
        self.coordinator, *self.workers = self._nodes

    def __enter__(self):
        super().__enter__()
        for node in self._nodes:
            self.enter_context(node)
        with closing(Store(self.create_database(distributed=False))) as store:
            upgrade(store)
            with store.write() as connection:
                distribute(connection, shards=2)
        self._template = store.url.database
        return self

    def create_database(self, *, distributed=True):
        if distributed:  # copying takes a tenth of the time
            for node in self._nodes:
                with psycopg.connect(node.url("postgres"), autocommit=True) as connection:
                    its = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
                    connection.execute(f"ALTER DATABASE {self._template} ALLOW_CONNECTIONS false")
                    connection.execute(its, [self._template])
            url, *_ = [node.create_database(self._template) for node in self._nodes]
            return url
        for url in reversed(urls := [node.create_database() for node in self._nodes]):
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("CREATE EXTENSION citus")
                for worker in self.workers if url == urls[0] else ():
                    connection.execute("SELECT citus_add_node('127.0.0.1', %s)", [worker.port])
        return url
