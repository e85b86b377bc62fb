"""Releases, in the order of their first requests."""

from collections import Counter, defaultdict

from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db import tables
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import OTHER, SPANS_US
from cacheblame_collector.queries.extents import outermost_minutes
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter, matching, projects_in, within
from cacheblame_collector.queries.results import Release
from cacheblame_collector.queries.rollup_sources import USAGE
from cacheblame_collector.queries.sums import sums


def releases(store: Store, where: Filter) -> list[Release]:
    """The releases that were first seen in the filter's time range, oldest first."""
    with store.read() as connection:
        firsts = outermost_minutes(connection, where, "release", latest=False)
        firsts = {release: first for release, first in firsts.items() if release not in ("", OTHER)}
        if where.custom_tags:
            tagged = sums(connection, USAGE, where, (), ["release"])
            firsts = {release: first for release, first in firsts.items() if (release,) in tagged}
        crowded = [minute for minute, count in Counter(firsts.values()).items() if count > 1]
        moments = {minute: _first_moments(connection, where, minute) for minute in crowded}
    order = {release: (first, moments.get(first, {}).get(release, 0), release) for release, first in firsts.items()}
    return [Release(release, firsts[release]) for release in sorted(firsts, key=order.__getitem__)]


def release_before(store: Store, where: Filter, release: str) -> str | None:
    """It looks at the day before first, since ordering all releases takes long where each commit is one."""
    for own in releases(store, replace(where, release=release)):
        for since_us in (max(own.first_seen_us - DAY_US, 0), None):
            period = replace(where, since_us=since_us, until_us=own.first_seen_us + 1)
            names = [each.release for each in releases(store, period)]
            if previous := dict(zip(names[1:], names, strict=False)).get(release):
                return previous
    return None


def _first_moments(connection: Connection, where: Filter, minute_us: int) -> dict[str, int]:
    """Rollups know only the minute, so the order of releases that began in the same one comes from its requests."""
    requests = tables.requests
    statement = select(requests.c.release, func.min(requests.c.time_us).label("first_us")).where(
        *matching(requests, {**where.tags, "project": projects_in(connection, where.project)}),
        within(requests.c.time_us, minute_us, minute_us + SPANS_US[0]),
    )
    return {row.release: row.first_us for row in fetch(connection, statement.group_by(requests.c.release))}


def releases_by_project(store: Store, where: Filter) -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    with store.read() as connection:
        for project, release in sums(connection, USAGE, where, (), ["project", "release"]):
            found[project] |= {release} - {"", OTHER}
    return found
