"""All requests of one conversation, numbered in order, with the totals of each agent."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select

from cacheblame.model.snapshot import Position
from cacheblame_collector.db import tables
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Condition
from cacheblame_collector.queries.references import key_of, position_of
from cacheblame_collector.queries.requests import REQUEST_ROWS, requests_of
from cacheblame_collector.queries.results import Conversation, Request, Share
from cacheblame_collector.queries.rollup_sources import LOSSES, USAGE, same_request
from cacheblame_collector.queries.sums import Sums
from cacheblame_collector.queries.traffic import LOSS_MEASURES, USAGE_MEASURES, shares_of

_REQUESTS, _FINDINGS = tables.requests, tables.findings


class RequestEntry(NamedTuple):
    """Just enough of a request to filter and page by, however long the conversation is."""

    number: int  # from 1, counting the requests that retention has deleted
    position: Position
    agent: str  # empty for the main agent
    missed: bool

    @property
    def key(self) -> str:
        return key_of(*self.position)


def turns(store: Store, conversation: Conversation) -> list[RequestEntry]:
    statement = select(*_REQUESTS.c["time_us", "tiebreak", "agent"], _FINDINGS.c.cause)
    statement = statement.outerjoin(_FINDINGS, same_request(_FINDINGS, _REQUESTS)).where(_is_of(conversation))
    with store.read() as connection:
        rows = sorted(fetch(connection, statement), key=position_of)
    first = max(conversation.summary.requests - len(rows), 0) + 1
    return [
        RequestEntry(number, position_of(row), row.agent, row.cause is not None)
        for number, row in enumerate(rows, first)
    ]


def requests_at(store: Store, conversation: Conversation, chosen: Sequence[RequestEntry]) -> dict[str, Request]:
    """By key. One that was deleted a moment ago is absent."""
    times = _REQUESTS.c.time_us.in_({turn.position.time_us for turn in chosen})
    positions = {turn.position for turn in chosen}
    with store.read() as connection:
        rows = fetch(connection, REQUEST_ROWS.where(_is_of(conversation), times))
        found = requests_of(store, connection, [row for row in rows if position_of(row) in positions])
    return {request.key: request for request in found}


def agents(store: Store, conversation: Conversation) -> list[Share]:
    """The totals of each agent's stored requests, costliest first."""
    totals: dict[str, Sums] = defaultdict(lambda: defaultdict(int))
    with store.read() as connection:
        for source, measures in ((USAGE, USAGE_MEASURES), (LOSSES, LOSS_MEASURES)):
            sums = (
                func.coalesce(func.sum(source.row_value(name)), 0).cast(source.table.c[name].type).label(name)
                for name in (source.count, *measures)
            )
            rows = _REQUESTS if source is USAGE else _REQUESTS.join(_FINDINGS, same_request(_FINDINGS, _REQUESTS))
            statement = select(_REQUESTS.c.agent, *sums).select_from(rows).where(_is_of(conversation))
            for row in fetch(connection, statement.group_by(_REQUESTS.c.agent)):
                totals[row.agent].update(row._asdict())
    return shares_of(totals)


def _is_of(conversation: Conversation) -> Condition:
    return (_REQUESTS.c.project == conversation.project) & (_REQUESTS.c.conversation == conversation.id)
