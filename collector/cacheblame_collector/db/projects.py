"""Projects: the row that their writers lock, and their limits."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, select, update

from cacheblame.model.events import Limits
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import projects
from cacheblame_detector.results import DETECTOR_VERSION


class Project(NamedTuple):
    """A row of `projects`."""

    limits: str | None = None
    pruned_until_us: int = -1
    index_version: int = 0
    detector_version: int = DETECTOR_VERSION


_READ = select(*projects.c[Project._fields]).where(projects.c.project == bindparam("name"))
_LOCK = _READ.with_for_update()
_TOUCH = update(projects).where(projects.c.project == bindparam("name"))


def lock_project(connection: Connection, name: str) -> Project:
    """Creates it if need be. Until the commit this is its only writer, on PostgreSQL as on SQLite.

    To lock several, go in order of name.
    """
    while not (row := connection.execute(_LOCK, {"name": name}).first()):
        Bulk(connection, storable(name)).insert_values(
            projects, Project._fields, [Project(index_version=new_index_version())], "ON CONFLICT DO NOTHING"
        )
    return Project(*row)


def read_project(connection: Connection, name: str) -> Project:
    return Project(*connection.execute(_READ, {"name": name}).one())


def project_exists(connection: Connection, name: str) -> bool:
    """Ask before locking a project that may have been deleted, which would create it again."""
    return connection.execute(_READ, {"name": name}).first() is not None


def new_index_version() -> int:
    """Random rather than counted, so that a project that is deleted and made again does not repeat one."""
    return secrets.randbits(62)


def update_project(connection: Connection, name: str, **values: object) -> None:
    connection.execute(update(projects).where(projects.c.project == name), values)


def touch_project(connection: Connection, name: str) -> None:
    """Tells the workers that watch incidents that there is something new to look at."""
    connection.execute(_TOUCH, {"name": name, "revision": new_index_version()})


def project_revisions(store: Store) -> dict[str, int]:
    """A number for each project that `touch_project` changes. Left out are those that wait to be judged again."""
    current = select(*projects.c["project", "revision"]).where(projects.c.detector_version >= DETECTOR_VERSION)
    with store.read() as connection:
        return {row.project: row.revision for row in connection.execute(current)}


def project_names(store: Store) -> list[str]:
    with store.read() as connection:
        return list(connection.scalars(select(projects.c.project).order_by(projects.c.project)))


def decode_limits(stored: str | None) -> Limits:
    return msgspec.json.decode(stored, type=Limits) if stored else Limits()


def read_limits(connection: Connection, project: str) -> Limits:
    return decode_limits(connection.scalar(select(projects.c.limits).where(projects.c.project == project)))


def set_limits(store: Store, project: str, limits: Limits) -> None:
    """They apply to the requests that are judged from now on."""
    update_limits(store, project, lambda _: limits)


def update_limits(store: Store, project: str, change: Callable[[Limits], Limits]) -> None:
    """Replaces the limits with `change` of them, with no other writer in between."""
    with store.write() as connection:
        limits = change(decode_limits(lock_project(connection, project).limits))
        update_project(connection, project, limits=msgspec.json.encode(limits).decode())
