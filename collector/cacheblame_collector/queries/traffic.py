"""Totals of requests: overall, over time and by tag."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db import tables
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import SPANS_US
from cacheblame_collector.queries.extents import outermost_minutes
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import TAGS, Filter, Tag, matching, one, projects_in, within
from cacheblame_collector.queries.ranges import Range, round_down
from cacheblame_collector.queries.results import Extent, Share, Slot
from cacheblame_collector.queries.rollup_sources import LOSSES, USAGE
from cacheblame_collector.queries.sums import Sums, pruned_until, sums
from cacheblame_collector.queries.tags import SPLIT, tag_edge
from cacheblame_collector.rollups.tags import BUILT_IN_TAGS
from cacheblame_detector.summary import Summary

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
# What `summary_of` needs, besides the counts of requests and findings.
USAGE_MEASURES, LOSS_MEASURES = (*_COUNTS, "cost_usd"), (*_LOSS_COUNTS, "lost_usd")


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


def breakdown(store: Store, where: Filter, name: str) -> list[Share]:
    """By any tag, costliest first. The requests that lack it are under the empty value.

    Where a day has more values of a built-in tag than rollups keep apart, the rest are summed under OTHER.
    """
    with store.read() as connection:
        if name in BUILT_IN_TAGS:
            return shares_of({value: each for (value,), each in _totals(connection, where, by=[name]).items()})
        pruned_us = max(pruned_until(connection, where.project).values(), default=-1)
        since_us, until_us = (tag_edge(edge, pruned_us) for edge in where.period)  # the same for both sums
        where = replace(where, since_us=since_us, until_us=until_us)
        totals = {value: each for (value,), each in _totals(connection, where, by=[SPLIT + name]).items()}
        rest = _totals(connection, where)[()]
    for measure in list(rest):
        rest[measure] = max(rest[measure] - sum(each[measure] for each in totals.values()), 0)
    return shares_of(totals | {"": rest} if rest["requests"] else totals)


def tag_names(store: Store, where: Filter) -> list[str]:
    """The custom tags that requests had on the days of the filter's time range."""
    rollups, (since, until) = tables.tag_usage_rollups, where.period
    names = select(rollups.c.tag_name).distinct()
    names = names.where(rollups.c.span_us == DAY_US, within(rollups.c.bucket_us, round_down(since, DAY_US), until))
    with store.read() as connection:
        match = {**where.tags, "project": projects_in(connection, where.project)}
        return sorted(row.tag_name for row in fetch(connection, names.where(*matching(rollups, match))))


def shares_of(totals: Mapping[str, Sums]) -> list[Share]:
    shares = [Share(value, summary_of(each), each["findings"]) for value, each in totals.items()]
    return sorted(shares, key=lambda share: (-(share.summary.cost_usd or 0), -share.summary.requests, share.value))


def tag_values(store: Store, project: str | None, period: Range) -> dict[Tag, list[str]]:
    """The values that each tag had on the days of the period, the most recently seen first."""
    listed, (since, until) = tables.label_values.c, period
    seen = select(listed.name, listed.value, func.max(listed.day_us).label("day_us")).group_by(
        listed.name, listed.value
    )
    seen = seen.where(listed.name.in_(TAGS), within(listed.day_us, round_down(since, DAY_US), until))
    with store.read() as connection:
        rows = fetch(connection, seen.where(listed.project.in_(projects_in(connection, project))))
    rows.sort(key=lambda row: (-row.day_us, row.value))
    return {tag: [row.value for row in rows if row.name == tag] for tag in TAGS}


def extent(store: Store, where: Filter) -> Extent | None:
    """The first and last minute with requests, whatever the filter's time range."""
    where = replace(where, since_us=None, until_us=None)
    with store.read() as connection:
        first, last = (outermost_minutes(connection, where, "project", latest=end).values() for end in (False, True))
    return Extent(min(first), max(last) + SPANS_US[0] - 1) if first else None


def summary_of(totals: Sums) -> Summary:
    return Summary.of(
        **{name: totals[name] for name in ("requests", *_COUNTS, *_LOSS_COUNTS)},
        **{name: round(totals[name], 12) for name in ("cost_usd", "lost_usd")},
    )


def _totals(
    connection: Connection, where: Filter, by: Sequence[str] = (), edges: Sequence[int] | None = None
) -> dict[tuple[Any, ...], Sums]:
    totals = sums(connection, USAGE, where, USAGE_MEASURES, by, edges=edges)
    for key, losses in sums(connection, LOSSES, where, LOSS_MEASURES, by, edges=edges).items():
        totals[key].update(losses)
    return totals
