"""Filters and splits rows by custom tags."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import FromClause, Table, exists

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.rows import tag_id
from cacheblame_collector.db.tables import TAG_SPANS_US, request_tags
from cacheblame_collector.queries.filters import Condition, Filter
from cacheblame_collector.queries.ranges import round_up
from cacheblame_collector.queries.rollup_sources import same_request
from cacheblame_collector.rollups.lifetimes import tags_kept_since

SPLIT = "tag:"  # starts a column to group by that is the value of a custom tag


class TagJoin(NamedTuple):
    conditions: list[Condition]
    leading: FromClause | None  # a joined copy of `request_tags` whose index leads to the rows, in order of position


def tag_join(rows: Table, where: Filter, projects: Collection[str], *, leads: bool = True) -> TagJoin:
    """Narrows requests, findings or events to those whose request has the filter's custom tags.

    The rows are found through the index of tags, unless a conversation leads to them or `leads` is false.
    """
    conditions, leading = [], None
    for name, value in where.custom_tags:
        own = request_tags.alias()
        its = (same_request(own, rows), own.c.tag_name == name)
        if not value:
            conditions.append(~exists().where(*its).correlate(rows))
        elif where.conversation is not None or not leads:
            conditions.append(exists().where(*its, own.c.tag_value == value).correlate(rows))
        else:
            conditions += [same_request(own, rows), own.c.project.in_(projects), own.c.tag == tag_id(name, value)]
            leading = own
    return TagJoin(conditions, leading)


def rollup_conditions(rollups: Table, where: Filter, split: str | None) -> list[Condition] | None:
    """Selects from rollups by tag. None where they cannot answer: they know one tag at a time, and not its absence."""
    if not where.custom_tags:
        return [rollups.c.tag_name == split]
    (name, value), *others = where.custom_tags
    return [rollups.c.tag == tag_id(name, value)] if value and not others and split in (None, name) else None


def tag_edge(edge_us: int, pruned_until_us: int) -> int:
    """Moves the edge of a period to where the rollups by tag can cut it, if retention has deleted the rows there."""
    fine = TAG_SPANS_US[0]
    if edge_us > pruned_until_us:
        return edge_us
    return round_up(edge_us, fine if edge_us >= tags_kept_since(pruned_until_us)[fine] else DAY_US)
