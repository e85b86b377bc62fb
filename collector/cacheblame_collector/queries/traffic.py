"""Totals of requests: overall, over time and by tag."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, func, select

from cacheblame_collector.db import tables
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import OTHER, SPANS_US
from cacheblame_collector.queries.extents import outermost_minutes
from cacheblame_collector.queries.filters import TAGS, Filter, Tag, matching, one, projects_in
from cacheblame_collector.queries.results import Extent, Release, Share, Slot
from cacheblame_collector.queries.rollup_sources import LOSSES, USAGE
from cacheblame_collector.queries.sums import Sums, sums
from cacheblame_detector.results import Summary

_COUNTS = (
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "unpriced_requests",
    "unmeasured_requests",
    "unmeasured_tokens",
)
_LOSS_COUNTS = ("lost_tokens", "unpriced_findings")


def projects(store: Store) -> list[str]:
    with store.read() as connection:
        return projects_in(connection, None)


def pending(store: Store, project: str | None) -> int:
    """Snapshots that are stored and wait to be judged."""
    waiting = select(func.count()).select_from(tables.pending)
    with store.read() as connection:
        return connection.scalar(waiting.where(*matching(tables.pending, {"project": one(project)}))) or 0


def summary(store: Store, where: Filter) -> Summary:
    with store.read() as connection:
        return summary_of(_totals(connection, where)[()])


def series(store: Store, where: Filter, edges: Sequence[int]) -> list[Slot]:
    """One slot between each two edges: see `slots.slot_edges`."""
    with store.read() as connection:
        totals = _totals(connection, where, edges=edges)
    return [
        Slot(since, until, summary_of(totals[number,]), totals[number,]["findings"])
        for number, (since, until) in enumerate(pairwise(edges))
    ]


def breakdown(store: Store, where: Filter, tag: Tag) -> list[Share]:
    """Costliest first. Where a day has more values than rollups keep apart, the rest are summed under OTHER."""
    with store.read() as connection:
        totals = _totals(connection, where, by=[tag])
    shares = [Share(value, summary_of(each), each["findings"]) for (value,), each in totals.items()]
    return sorted(shares, key=lambda share: (-(share.summary.cost_usd or 0), -share.summary.requests, share.value))


def tag_values(store: Store, where: Filter) -> dict[Tag, list[str]]:
    with store.read() as connection:
        seen = sums(connection, USAGE, where, (), by=TAGS)
    return {tag: sorted({key[index] for key in seen} - {"", OTHER}) for index, tag in enumerate(TAGS)}


def extent(store: Store, where: Filter) -> Extent | None:
    """The first and last minute with requests, whatever the filter's time range."""
    with store.read() as connection:
        first, last = (outermost_minutes(connection, where, "project", latest=end).values() for end in (False, True))
    return Extent(min(first), max(last) + SPANS_US[0] - 1) if first else None


def releases(store: Store, where: Filter) -> list[Release]:
    """The releases that were first seen in the filter's time range, oldest first."""
    with store.read() as connection:
        firsts = outermost_minutes(connection, where, "release", latest=False)
    since, until = where.period
    return [
        Release(release, first)
        for release, first in sorted(firsts.items(), key=lambda item: item[::-1])
        if release not in ("", OTHER) and since - SPANS_US[0] < first < until
    ]


def summary_of(totals: Sums) -> Summary:
    return Summary.of(
        **{name: totals[name] for name in ("requests", *_COUNTS, *_LOSS_COUNTS)},
        **{name: round(totals[name], 12) for name in ("cost_usd", "lost_usd")},
    )


def _totals(
    connection: Connection, where: Filter, by: Sequence[str] = (), edges: Sequence[int] | None = None
) -> dict[tuple[Any, ...], Sums]:
    totals = sums(connection, USAGE, where, (*_COUNTS, "cost_usd"), by, edges=edges)
    for key, losses in sums(connection, LOSSES, where, (*_LOSS_COUNTS, "lost_usd"), by, edges=edges).items():
        totals[key].update(losses)
    return totals
