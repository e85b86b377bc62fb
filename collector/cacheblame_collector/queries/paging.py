"""Cursors, and pages of rows. A cursor holds the sort key of the last item, so new rows never shift a page."""

import base64
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    and_,
    bindparam,
    case,
    func,
    literal,
    select,
    true,
    tuple_,
)

from cacheblame_collector.db.tables import OTHER, SPANS_US
from cacheblame_collector.queries.errors import CursorError
from cacheblame_collector.queries.fetching import fetcher
from cacheblame_collector.queries.filters import Filter, Match, matching, projects_in, unindexed
from cacheblame_collector.queries.ranges import Range, round_down
from cacheblame_collector.queries.results import Page
from cacheblame_collector.queries.rollup_sources import RollupSource
from cacheblame_collector.queries.tags import tag_join

T = TypeVar("T")

_INTEGER = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_FEW_ROWS = 1_000  # cheaper to scan than to narrow down with finer rollups


class Rows(NamedTuple):
    rows: list[Row[Any]]
    next: str | None


class Order(NamedTuple):
    """The order of a list, which also reads and writes its cursors."""

    name: str  # tells this list's cursors from those of others
    keys: Sequence[ColumnElement[Any]]  # unique together
    descending: bool

    def after(self, cursor: str) -> tuple[Any, ...]:
        """The sort key that a cursor holds. Raises `CursorError`."""
        kinds = [_INTEGER if key.type.python_type is int else key.type.python_type for key in self.keys]
        try:
            name, values = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=tuple[str, list[Any]])
            if name == self.name:
                return tuple(msgspec.convert(value, kind) for value, kind in zip(values, kinds, strict=True))
        except (ValueError, RecursionError):
            pass
        raise CursorError("This cursor is not the `next` of this list in this order.")

    def select(self, statement: Select[Any], after: Sequence[Any] | None) -> Select[Any]:
        """Sorts the statement, starts it after a sort key, and adds each row's sort key as its last columns."""
        if after is not None:
            keys = tuple_(*self.keys)
            last = tuple_(*(literal(value, key.type) for key, value in zip(self.keys, after, strict=True)))
            statement = statement.where(keys < last if self.descending else keys > last)
        statement = statement.add_columns(*(key.label(f"key_{number}") for number, key in enumerate(self.keys)))
        return statement.order_by(*(key.desc() if self.descending else key for key in self.keys))

    def key(self, row: Row[Any]) -> tuple[Any, ...]:
        return tuple(row[-len(self.keys) :])

    def page(self, rows: Sequence[Row[Any]], limit: int) -> Rows:
        """The first `limit` rows and the next cursor. Fetch one row more, which shows whether there is a next page."""
        rows = sorted(rows, key=self.key, reverse=self.descending)
        if len(rows) <= limit:
            return Rows(rows, None)
        cursor = base64.urlsafe_b64encode(msgspec.json.encode((self.name, self.key(rows[limit - 1]))))
        return Rows(rows[:limit], cursor.decode().rstrip("="))


def every(page_after: Callable[[str | None], Page[T]]) -> Iterator[T]:
    """All items of a list, given the function that returns the page after a cursor."""
    page = page_after(None)
    yield from page.items
    while page.next:
        page = page_after(page.next)
        yield from page.items


def time_order(rollup: RollupSource) -> Order:
    return Order(f"{rollup.count} by time", [*rollup.rows.c["time_us", rollup.tiebreak, "project"]], descending=True)


def newest(
    connection: Connection,
    rollup: RollupSource,
    statement: Select[Any],
    where: Filter,
    cursor: str | None,
    limit: int,
    match: Match | None = None,
) -> Rows:
    """A page of requests, findings or events, newest first. Each project is read by itself, in index order."""
    rows = rollup.rows
    order = time_order(rollup)
    after = order.after(cursor) if cursor else None
    since, until = where.period
    match = match or {}
    projects = projects_in(connection, where.project)
    tagged = tag_join(rows, where, projects)
    time, tiebreak, _ = order.keys
    if where.conversation is not None:
        tiebreak = unindexed(tiebreak)  # or SQLite scans all of time for the sake of this order
    elif tagged.leading is not None and rollup.tiebreak == "tiebreak":
        time, tiebreak = tagged.leading.c.time_us, tagged.leading.c.tiebreak
        statement = statement.where(_in_range(tagged.leading.c, "time_us"))
    statement = order.select(statement, after).order_by(None).order_by(time.desc(), tiebreak.desc())
    statement = statement.where(
        *matching(rows, {**where.row_match, **match}), *tagged.conditions, _in_range(rows.c, "time_us")
    )
    scan = fetcher(connection, statement.limit(bindparam("most")))
    ranges = _ranges_to_scan(connection, rollup, where, match)
    found: list[Row[Any]] = []
    for project in projects:
        own: list[Row[Any]] = []
        for start, end in ranges(project, (since, min(until - 1, after[0]) + 1 if after else until)):
            own += scan(of=project, start=start, end=end, most=limit + 1 - len(own))
            if len(own) > limit:
                break
        found = sorted(found + own, key=order.key, reverse=True)[: limit + 1]
        if len(found) > limit:  # other projects matter only from here on
            since = order.key(found[-1])[0]
    return order.page(found, limit)


def _ranges_to_scan(
    connection: Connection, rollup: RollupSource, where: Filter, match: Match
) -> Callable[[str, Range], Iterator[Range]]:
    """A function that gives the time ranges in which a project can have matching rows, latest first.

    Tags have no index. Asking the rollups where a value occurs spares a rare one a scan of all rows.
    """
    several_values = any(len(values or ()) > 1 for values in match.values())
    has_index = where.conversation is not None or any(value for _, value in where.custom_tags)
    if has_index or not (where.tags or several_values):  # an index leads to the rows, in order
        return lambda project, period: iter([period])
    rollups = rollup.table
    wanted = {name: values and [*values, OTHER] for name, values in {**where.tags, **match}.items()}
    count = rollups.c[rollup.count]
    buckets = fetcher(
        connection,
        select(rollups.c.bucket_us, func.sum(count).label("size"))
        .where(rollups.c.span_us == bindparam("span"), _in_range(rollups.c, "bucket_us"))
        .group_by(rollups.c.bucket_us)
        .having(func.sum(case((and_(true(), *matching(rollups, wanted)), count), else_=0)) > 0),
    )
    oldest = select(func.min(rollup.rows.c.time_us)).where(rollup.rows.c.project == bindparam("of"))

    def narrowed(project: str, period: Range, spans: Sequence[int]) -> Iterator[Range]:
        *finer, span = spans
        found = buckets(of=project, span=span, start=round_down(period[0], span), end=period[1])
        for bucket, size in sorted(map(tuple, found), reverse=True):
            part = max(bucket, period[0]), min(bucket + span, period[1])
            yield from narrowed(project, part, finer) if finer and size > _FEW_ROWS else [part]

    def ranges(project: str, period: Range) -> Iterator[Range]:
        if (first := connection.scalar(oldest, {"of": project})) is not None:  # rollups outlive their rows
            yield from narrowed(project, (max(first, period[0]), period[1]), SPANS_US)

    return ranges


def _in_range(columns: Any, time: str) -> ColumnElement[bool]:
    return and_(
        columns.project == bindparam("of"), columns[time] >= bindparam("start"), columns[time] < bindparam("end")
    )
