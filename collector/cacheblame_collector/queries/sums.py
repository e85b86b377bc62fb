"""Exact sums for any filter: from rollups wherever they fit, and from single rows for the rest."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from math import gcd
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Label,
    Select,
    Table,
    bindparam,
    column,
    exists,
    false,
    func,
    literal,
    or_,
    select,
    true,
    union_all,
)

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db import tables
from cacheblame_collector.db.tables import OTHER, SPANS_US, TAG_SPANS_US
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Condition, Filter, Match, matching, one, within
from cacheblame_collector.queries.ranges import ROWS, Range, cover, joined, round_down, round_up
from cacheblame_collector.queries.rollup_sources import RollupSource, same_request
from cacheblame_collector.queries.tags import SPLIT, rollup_conditions, tag_edge, tag_join
from cacheblame_collector.rollups.lifetimes import finest_span

Sums = dict[str, Any]  # by measure; a measure that nothing added to is 0

_TIME = column("time_us", BigInteger)
_MAX_LISTED_BUCKETS = 10_000  # keeps a statement's parameters within SQLite's limit


def sums(
    connection: Connection,
    rollup: RollupSource,
    where: Filter,
    measures: Sequence[str],
    by: Sequence[str] = (),
    match: Match | None = None,
    edges: Sequence[int] | None = None,
) -> dict[tuple[Any, ...], Sums]:
    """Adds up `measures` for each group of the columns `by`. A group without rows can be looked up, and is all zeros.

    `edges` cut time into slots, as for a chart. Each key then starts with the number of its slot.
    """
    result: dict[tuple[Any, ...], Sums] = defaultdict(lambda: defaultdict(int))
    statement = sums_statement(connection, rollup, where, measures, by, match, edges)
    for row in fetch(connection, statement):
        key = tuple(row[: len(by)])
        if edges is not None:
            key = (bisect_right(edges, row[-1], 1, len(edges) - 1) - 1, *key)
        totals = result[key]
        for name, amount in zip((rollup.count, *measures), row[len(by) :], strict=False):
            totals[name] += amount
    return result


def sums_statement(
    connection: Connection,
    rollup: RollupSource,
    where: Filter,
    measures: Sequence[str],
    by: Sequence[str] = (),
    match: Match | None = None,
    edges: Sequence[int] | None = None,
) -> Select[Any]:
    """Selects `by`, the rollup's count, `measures` and, if there are `edges`, a time within the row's slot."""
    split = next((name.removeprefix(SPLIT) for name in by if name.startswith(SPLIT)), None)
    by = ["tag_value" if name.startswith(SPLIT) else name for name in by]
    names = (*by, rollup.count, *measures)
    parts = union_all(*_parts(connection, rollup, where, names, match or {}, edges or where.period, split)).subquery()
    # Columns are named and not taken from `parts.c`, since making that takes longer than the query itself.
    groups: list[ColumnElement[Any]] = [column(name, rollup.row_value(name).type) for name in by]
    totals = [_total(rollup.table, name) for name in names[len(by) :]]
    columns = [*groups, *totals]
    if edges is not None:
        # No slot ends inside a step of this length. It is inlined so that PostgreSQL sees one expression.
        step = literal(gcd(*edges[1:-1]) or 2**62, BigInteger, literal_execute=True)
        groups.append(_TIME - _TIME % step)
        columns.append(groups[-1].label("step_us"))
    if not groups:  # SQLite has HAVING without GROUP BY only from 3.39
        whole = select(*columns).select_from(parts).subquery()
        return select(whole).where(whole.c[rollup.count] > 0)
    return select(*columns).select_from(parts).group_by(*groups).having(totals[0].element > 0)


def pruned_until(connection: Connection, project: str | None) -> dict[str, int]:
    """For each project, or the one, the latest time that retention has deleted."""
    chosen = select(*tables.projects.c["project", "pruned_until_us"])
    rows = fetch(connection, chosen.where(*matching(tables.projects, {"project": one(project)})))
    return {row.project: row.pruned_until_us for row in rows}


def known_dollars(amount: float, count: int, unpriced: int) -> float | None:
    """None if nothing has a price. Rounding removes the error that adding and subtracting floats leaves."""
    return None if count and unpriced == count else round(amount, 12) + 0.0


@lru_cache(maxsize=128)  # the queries of a page mostly ask for the same ones
def bucket_conditions(rollups: Table, span: int, ranges: tuple[Range, ...]) -> list[Condition]:
    """Conditions that together select the buckets which start in the ranges. Each one can use the primary key."""
    of_span = rollups.c.span_us == span
    buckets = [range(since, until, span) for since, until in ranges]
    # The two ends of a period get a range each: PostgreSQL uses its index for a list only once it has statistics.
    if len(ranges) > 2 and sum(map(len, buckets)) <= _MAX_LISTED_BUCKETS:
        listed = bindparam(None, [bucket for each in buckets for bucket in each], BigInteger, expanding=True)
        return [of_span & rollups.c.bucket_us.in_(listed)]
    return [of_span & within(rollups.c.bucket_us, *each) for each in ranges]


@cache
def _total(rollups: Table, name: str) -> Label[Any]:
    return func.coalesce(func.sum(column(name)), 0).cast(rollups.c[name].type).label(name)


def _parts(
    connection: Connection,
    rollup: RollupSource,
    where: Filter,
    names: Sequence[str],
    match: Match,
    edges: Sequence[int],
    split: str | None,
) -> Iterator[Select[Any]]:
    """The statements whose union covers the period: whole buckets from rollups, and the ragged ends from rows."""
    pruned = pruned_until(connection, where.project)
    match = {**match, "project": list(pruned)}
    from_rows = _from_rows(rollup, where, names, match, split)
    from_rollups, spans = _from_rollups(rollup, where, names, match, split)

    # Where retention has left only a bucket, it cannot be split, so it counts in the slot in which it starts.
    pruned_us = max(pruned.values(), default=-1)
    since, until = where.period
    edges = [min(max(edge, since), until) for edge in edges]
    if spans == TAG_SPANS_US:
        edges = [tag_edge(edge, pruned_us) for edge in edges]
    else:
        edges = [round_up(edge, finest_span(edge, pruned_us)) if edge <= pruned_us else edge for edge in edges]
    plan = cover(pairwise(edges), spans)
    rows, rollups = rollup.rows, rollup.by_tag if spans == TAG_SPANS_US and rollup.by_tag is not None else rollup.table
    if not plan:
        yield from_rows.where(false())
    yield from (from_rows.where(within(rows.c.time_us, *each)) for each in plan.pop(ROWS, ()))
    for span, ranges in plan.items():
        yield from (from_rollups.where(buckets) for buckets in bucket_conditions(rollups, span, ranges))
    if where.tags:
        for each in joined(piece for ranges in plan.values() for piece in ranges):
            if capped := _past_the_cap(connection, rollup, where, list(pruned), each):
                yield from_rows.where(*capped)


def _from_rows(
    rollup: RollupSource, where: Filter, names: Sequence[str], match: Match, split: str | None
) -> Select[Any]:
    rows, tags = rollup.rows, tables.request_tags
    values = (rollup.row_value(name).label(name) for name in names)
    statement = select(rows.c.time_us, *values).where(*matching(rows, {**where.row_match, **match}))
    statement = statement.where(*tag_join(rows, where, match["project"] or ()).conditions)
    return statement if split is None else statement.where(same_request(tags, rows), tags.c.tag_name == split)


def _from_rollups(
    rollup: RollupSource, where: Filter, names: Sequence[str], match: Match, split: str | None
) -> tuple[Select[Any], Sequence[int]]:
    """Also gives the spans of those rollups. There are none where only rows can answer."""
    table, conditions, spans = rollup.table, list[Condition](), list(SPANS_US)
    if where.custom_tags or split is not None:
        if rollup.by_tag is None or (chosen := rollup_conditions(rollup.by_tag, where, split)) is None:
            return select(), ()
        table, conditions, spans = rollup.by_tag, chosen, list(TAG_SPANS_US)
    if where.conversation is not None or any(name not in table.c for name in names):
        return select(), ()
    statement = select(table.c.bucket_us.label("time_us"), *(table.c[name] for name in names))
    return statement.where(*conditions, *matching(table, {**where.tags, **match})), tuple(spans)


def _past_the_cap(
    connection: Connection, rollup: RollupSource, where: Filter, projects: list[str], period: Range
) -> list[Condition] | None:
    """Selects the rows that a filter wants but that were rolled up under OTHER. None if there can be none."""
    rows, rollups, listed = rollup.rows, rollup.table, tables.label_values
    wanted = {tag: values for tag, values in where.tags.items() if values[0] not in ("", OTHER)}

    def unlisted(table: Table, day_us: Any, tag: str) -> Condition:
        same_day = (listed.c.project == table.c.project) & (listed.c.day_us == day_us)
        return ~exists().where(same_day, listed.c.name == tag, listed.c.value.in_(wanted[tag]))

    days = select(func.min(rollups.c.bucket_us), func.max(rollups.c.bucket_us)).where(
        rollups.c.project.in_(projects),
        rollups.c.span_us == DAY_US,
        within(rollups.c.bucket_us, round_down(period[0], DAY_US), period[1]),
        or_(false(), *((rollups.c[tag] == OTHER) & unlisted(rollups, rollups.c.bucket_us, tag) for tag in wanted)),
    )
    first, last = connection.execute(days).one()
    if first is None:
        return None
    return [
        rows.c.capped == true(),
        within(rows.c.time_us, max(first, period[0]), min(last + DAY_US, period[1])),
        or_(*(unlisted(rows, rows.c.time_us - rows.c.time_us % DAY_US, tag) for tag in wanted)),
    ]
