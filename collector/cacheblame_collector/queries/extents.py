"""When a tag's values were first and last seen."""

from sqlalchemy import Connection, func, select

from cacheblame_collector.db.tables import END_OF_TIME_US, SPANS_US, usage_rollups
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter, matching, projects_in
from cacheblame_collector.queries.ranges import Range, joined
from cacheblame_collector.queries.sums import bucket_conditions

_RANGES_AT_ONCE = 500  # few enough for their buckets to be listed in one statement


def outermost_minutes(connection: Connection, where: Filter, by: str, *, latest: bool) -> dict[str, int]:
    """For each value of a column, its first or last minute ever. It finds the day, then narrows that down.

    A value is left out if that minute is outside the filter's period.
    Where retention has deleted the finer rollups, it is the start of the finest bucket that is left.
    """
    columns = usage_rollups.c
    match = {**where.tags, "project": projects_in(connection, where.project)}
    outermost = (func.max if latest else func.min)(columns.bucket_us)
    statement = select(columns[by].label("value"), outermost.label("bucket_us")).group_by(columns[by])
    statement = statement.where(*matching(usage_rollups, match))
    since, until = where.period
    found: dict[str, int] = {}
    ranges: tuple[Range, ...] = ((0, END_OF_TIME_US),)
    for span in reversed(SPANS_US):
        groups = (ranges[start : start + _RANGES_AT_ONCE] for start in range(0, len(ranges), _RANGES_AT_ONCE))
        parts = [part for group in groups for part in bucket_conditions(usage_rollups, span, group)]
        rows = [row for part in parts for row in fetch(connection, statement.where(part))]
        rows.sort(key=lambda row: row.bucket_us, reverse=not latest)
        found |= {row.value: row.bucket_us for row in rows if row.value in found or span == SPANS_US[-1]}
        found = {value: bucket for value, bucket in found.items() if since - span < bucket < until}
        ranges = joined((bucket, bucket + span) for bucket in set(found.values()))
    return found
