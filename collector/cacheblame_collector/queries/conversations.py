"""Conversations, and the timeline of one."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace
from sqlalchemy import Connection, Row, and_, bindparam, exists, select

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.db import tables
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.events import EVENT_ROWS, event_of
from cacheblame_collector.queries.fetching import fetch, fetcher
from cacheblame_collector.queries.filters import (
    Condition,
    Filter,
    containing,
    matching,
    one,
    projects_in,
    unindexed,
    within,
)
from cacheblame_collector.queries.paging import Order, newest, time_order
from cacheblame_collector.queries.requests import REQUEST_ROWS, requests_of
from cacheblame_collector.queries.results import Conversation, Page, Timeline
from cacheblame_collector.queries.rollup_sources import EVENTS, USAGE
from cacheblame_collector.queries.tags import tag_join
from cacheblame_collector.queries.traffic import summary_of

Sort = Literal["last_seen", "lost_usd", "cost_usd", "requests"]

_CONVERSATIONS = tables.conversations
_SEARCHED = ("id", "project", "source", "model", "release")
_FEW_CONVERSATIONS = 5_000
_FEW_REQUESTS = 2_000
_MAX_EVENTS = 2_000  # on one page of a timeline


def conversations(
    store: Store,
    where: Filter,
    *,
    search: str = "",
    sort: Sort = "last_seen",
    cursor: str | None = None,
    limit: int = 100,
) -> Page[Conversation]:
    """Those that overlap the time range and have a request with the filter's tags, each with all of its totals."""
    columns = _CONVERSATIONS.c
    keys = [columns["last_seen_us" if sort == "last_seen" else sort], columns.id, columns.project]
    order = Order(f"conversations {sort}", keys, descending=True)
    since, until = where.period
    statement = select(_CONVERSATIONS).where(
        *matching(_CONVERSATIONS, {"id": one(where.conversation)}),
        columns.first_seen_us < until,
    )
    statement = order.select(statement, order.after(cursor) if cursor else None).limit(limit + 1)
    with store.read() as connection:
        projects = projects_in(connection, where.project)
        statement = statement.where(*containing(connection, search, *columns[_SEARCHED]))
        if where.tags or where.custom_tags:
            statement = statement.where(_has_request(connection, where))
        # Few recent conversations are best found by time and sorted; many, by following the index of the order.
        recent = select(columns.id).where(columns.project.in_(projects), columns.last_seen_us >= since)
        many = sort != "last_seen" and connection.scalar(recent.offset(_FEW_CONVERSATIONS).limit(1)) is not None
        statement = statement.where((unindexed(columns.last_seen_us) if many else columns.last_seen_us) >= since)
        of_project = fetcher(connection, statement.where(columns.project == bindparam("of")))
        found = [row for project in projects for row in of_project(of=project)]
    rows, cursor = order.page(found, limit)
    return Page([_conversation(row) for row in rows], cursor)


def _has_request(connection: Connection, where: Filter) -> Condition:
    """A subagent has its own source and model, so any request counts, not only the one that the row describes."""
    requests, columns = tables.requests, _CONVERSATIONS.c
    latest, more = newest(connection, USAGE, select(*requests.c["conversation", "time_us"]), where, None, _FEW_REQUESTS)
    # Without this, a rare or old tag would have every request of every other conversation read.
    candidate = columns.first_seen_us <= latest[0].time_us if more else columns.id.in_({row[0] for row in latest})
    own = (requests.c.project == columns.project) & (requests.c.conversation == columns.id)
    later = exists().where(own, within(requests.c.time_us, *where.period), *matching(requests, where.tags))
    if where.custom_tags:
        return candidate & later.where(*tag_join(requests, where, (), leads=False).conditions)
    return and_(*matching(_CONVERSATIONS, where.tags)) | (candidate & later)  # retention may have deleted the first


def conversation(store: Store, project: str | None, name: str) -> Conversation:
    """Of projects that share the name, the latest."""
    with store.read() as connection:
        return _conversation(_latest_named(connection, project, name))


def timeline(
    store: Store, project: str | None, conversation: str, cursor: str | None = None, limit: int = 1_000
) -> Timeline:
    """Its latest `limit` requests, and the events of that time. Of projects that share the name, the latest."""
    with store.read() as connection:
        row = _latest_named(connection, project, conversation)
        where = Filter(project=row.project, conversation=conversation)
        rows, earlier = newest(connection, USAGE, REQUEST_ROWS, where, cursor, limit)
        # Pages meet at the time of the later page's first request.
        since = rows[-1].time_us if earlier else None
        until = time_order(USAGE).after(cursor)[0] if cursor else None
        events = newest(
            connection, EVENTS, EVENT_ROWS, replace(where, since_us=since, until_us=until), None, _MAX_EVENTS
        )
        requests = requests_of(store, connection, rows[::-1])
    return Timeline(_conversation(row), requests, [event_of(each) for each in reversed(events.rows)], earlier)


def projects_with(store: Store, project: str | None, conversation: str) -> list[str]:
    with store.read() as connection:
        return [row.project for row in _named(connection, project, conversation)]


def _latest_named(connection: Connection, project: str | None, conversation: str) -> Row[Any]:
    return max(_named(connection, project, conversation), key=lambda row: row.last_seen_us)


def _named(connection: Connection, project: str | None, conversation: str) -> Sequence[Row[Any]]:
    match = {"project": projects_in(connection, project), "id": [conversation]}
    if rows := fetch(connection, select(_CONVERSATIONS).where(*matching(_CONVERSATIONS, match))):
        return rows
    raise NotFoundError(f"No conversation {conversation!r} is stored.")


def _conversation(row: Row[Any]) -> Conversation:
    return Conversation(
        id=row.id,
        project=row.project,
        first_seen=rfc3339(row.first_seen_us),
        last_seen=rfc3339(row.last_seen_us),
        model=row.model,
        source=row.source,
        release=row.release,
        summary=summary_of(row._asdict()),
        findings=row.findings,
    )
