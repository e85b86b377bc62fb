"""The database, for the commands that open it themselves."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from cacheblame_collector.db.store import Store

database_option = click.option(
    "--database",
    envvar="CACHEBLAME_DATABASE",
    show_envvar=True,
    metavar="PATH_OR_URL",
    show_default="cacheblame.db in your data folder",
    help="A SQLite file, or postgresql://USER:PASSWORD@HOST/NAME.",
)


@contextmanager
def open_store(location: str | None, *, create: bool = True, **options: Any) -> "Iterator[Store]":
    """A migrated store. `options` are those of `Store`."""
    from platformdirs import user_data_path

    from cacheblame_collector.db.engines import DatabaseError, database_url, sqlite_path
    from cacheblame_collector.db.outages import OUTAGES, outage_reason
    from cacheblame_collector.db.store import Store
    from cacheblame_migrations import MigrationError, upgrade

    place = location or user_data_path("cacheblame") / "cacheblame.db"
    try:
        path = sqlite_path(database_url(place))
        if not create and path and not path.exists():
            raise DatabaseError(f"there is no database at {path}")
        with closing(Store(place, **options)) as store:
            upgrade(store)
            try:
                yield store
            except OUTAGES as error:
                raise DatabaseError(f"cannot use {store}: {outage_reason(error)}") from None
    except (DatabaseError, MigrationError) as error:
        raise click.ClickException(str(error)) from None
