"""Spreads a PostgreSQL database over the workers of a Citus cluster, each project on one of them."""

from sqlalchemy import Connection, text

from cacheblame_collector.db.engines import DatabaseError, has_citus, is_sqlite
from cacheblame_collector.db.tables import metadata, projects

DEFAULT_SHARDS = 32


def is_distributed(connection: Connection) -> bool:
    return has_citus(connection) and projects.name in _distributed(connection)


def distribute(connection: Connection, shards: int = DEFAULT_SHARDS) -> list[str]:
    """Distributes the tables that hold a project's rows, with what they hold. Returns those that were not already.

    Keys and sessions stay on the coordinator. Raises `DatabaseError`.
    """
    if is_sqlite(connection):
        raise DatabaseError("only PostgreSQL with the Citus extension can be distributed, and this is SQLite")
    if not has_citus(connection):
        raise DatabaseError("this database lacks Citus. Run CREATE EXTENSION citus in it, and add the workers")
    connection.exec_driver_sql("SET LOCAL citus.multi_shard_modify_mode = 'sequential'")
    connection.execute(text("SELECT set_config('citus.shard_count', :shards, true)"), {"shards": str(shards)})
    done = _distributed(connection)
    others = [table.name for table in metadata.sorted_tables if "project" in table.c and table is not projects]
    names = [str(name) for name in (projects.name, *others) if name not in done]
    for name in names:
        # Shown a project that its statistics lack, the planner would expect no rows and take any index.
        connection.exec_driver_sql(f"ALTER TABLE {name} ALTER COLUMN project SET STATISTICS 0")
        beside = "none" if name == projects.name else projects.name
        connection.exec_driver_sql(f"SELECT create_distributed_table('{name}', 'project', colocate_with => '{beside}')")
        connection.exec_driver_sql(f"SELECT truncate_local_data_after_distributing_table('{name}')")
    return names


def _distributed(connection: Connection) -> set[str]:
    return set(connection.scalars(text("SELECT logicalrelid::text FROM pg_dist_partition WHERE partmethod = 'h'")))
