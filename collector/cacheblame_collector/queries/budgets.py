"""What fills the context: budget events, result sizes, the make-up of prompts, and the limits."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import BigInteger, func, select

from cacheblame.model.events import EVENT_KINDS, EventKind, Limits
from cacheblame_collector.db import tables
from cacheblame_collector.db.projects import read_limits
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import RESULT_SPANS_US, SIZE_CLASSES
from cacheblame_collector.queries.events import EVENT_ROWS, event_of
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter, matching, one, projects_in
from cacheblame_collector.queries.paging import newest
from cacheblame_collector.queries.ranges import cover, round_down, round_up
from cacheblame_collector.queries.results import Composition, Page, SizeClass, StoredEvent, ToolEvents
from cacheblame_collector.queries.rollup_sources import EVENTS, USAGE
from cacheblame_collector.queries.sums import bucket_conditions, sums
from cacheblame_collector.rollups.lifetimes import kept_since

_WEIGHTS = ("system_weight", "tools_weight", "history_weight", "results_weight")
_LEAST_OF_CLASS = dict(zip(SIZE_CLASSES, (0, *(most + 1 for most in SIZE_CLASSES)), strict=False))


def events(
    store: Store,
    where: Filter,
    *,
    kind: str | None = None,
    tool: str | None = None,
    cursor: str | None = None,
    limit: int = 100,
) -> Page[StoredEvent]:
    """Newest first."""
    match = {"kind": one(kind), "tool": one(tool)}
    with store.read() as connection:
        rows, cursor = newest(connection, EVENTS, EVENT_ROWS, where, cursor, limit, match)
    return Page([event_of(row) for row in rows], cursor)


def event_series(store: Store, where: Filter, edges: Sequence[int]) -> dict[EventKind, list[int]]:
    """For each kind that occurred, its events in each slot."""
    with store.read() as connection:
        totals = sums(connection, EVENTS, where, (), ["kind"], edges=edges)
    counts = {kind: [totals[slot, kind]["events"] for slot in range(len(edges) - 1)] for kind in EVENT_KINDS}
    return {kind: each for kind, each in counts.items() if any(each)}


def events_by_tool(store: Store, where: Filter) -> list[ToolEvents]:
    """How many events of each kind each tool had, the most frequent first."""
    with store.read() as connection:
        totals = sums(connection, EVENTS, where, (), ["tool", "kind"])
    found = [ToolEvents(tool, kind, each["events"]) for (tool, kind), each in totals.items() if tool]
    return sorted(found, key=lambda each: (-each.events, each.tool, each.kind))


def result_sizes(store: Store, where: Filter) -> list[SizeClass]:
    """Only rollups hold these: the time range is widened to whole buckets, and the conversation is ignored.

    They are not kept by custom tag, so a filter by one finds none.
    """
    if where.custom_tags:
        return []
    rollups = tables.result_rollups
    since, until = where.period
    classes = rollups.c["tool", "size_class"]
    statement = select(
        *classes, *(func.sum(each).cast(BigInteger).label(each.name) for each in rollups.c["results", "size"])
    ).group_by(*classes)
    counts: Counter[tuple[str, int]] = Counter()
    sizes: Counter[tuple[str, int]] = Counter()
    with store.read() as connection:
        match = {**where.tags, "project": projects_in(connection, where.project)}
        fine, coarse = RESULT_SPANS_US
        pruned = select(func.max(tables.projects.c.pruned_until_us)).where(
            tables.projects.c.project.in_(match["project"])
        )
        fine_since = kept_since(connection.scalar(pruned) or 0)[fine]
        since = round_down(since, fine if since >= fine_since else coarse)
        until = round_up(until, fine if round_down(until, coarse) >= fine_since else coarse)
        for span, ranges in cover([(since, until)], RESULT_SPANS_US).items():
            for buckets in bucket_conditions(rollups, span, ranges):
                for row in fetch(connection, statement.where(buckets, *matching(rollups, match))):
                    counts[row.tool, row.size_class] += row.results
                    sizes[row.tool, row.size_class] += row.size
    return [
        SizeClass(tool, _LEAST_OF_CLASS[most], most + 1, n, sizes[tool, most])
        for (tool, most), n in sorted(counts.items())
        if n
    ]


def composition(store: Store, where: Filter) -> list[Composition]:
    """What each source's prompts are made of, the busiest first. It counts the requests whose blocks are known."""
    with store.read() as connection:
        totals = sums(connection, USAGE, where, ("composed_requests", *_WEIGHTS), ["source"])
    found = [
        Composition(source, count, *(each[part] / count for part in _WEIGHTS))
        for (source,), each in totals.items()
        if (count := each["composed_requests"])
    ]
    return sorted(found, key=lambda each: (-each.requests, each.source))


def limits(store: Store, project: str) -> Limits:
    with store.read() as connection:
        return read_limits(connection, project)
