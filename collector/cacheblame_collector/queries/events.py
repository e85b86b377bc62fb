"""Budget events, each linked to the finding that it caused."""

from typing import Any

from sqlalchemy import Row, select

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.db import tables
from cacheblame_collector.queries.references import key_of
from cacheblame_collector.queries.results import StoredEvent
from cacheblame_collector.queries.rollup_sources import same_request
from cacheblame_detector.request_events import event_causes

EVENT_ROWS = select(tables.budget_events, *tables.findings.c["cause", "incident_id"]).outerjoin(
    tables.findings, same_request(tables.findings, tables.budget_events)
)


def event_of(row: Row[Any]) -> StoredEvent:
    """Takes a row of EVENT_ROWS."""
    return StoredEvent(
        request_id=row.request_id,
        time=None if row.untimed else rfc3339(row.time_us),
        kind=row.kind,
        tool=row.tool,
        location=row.location,
        size=row.size,
        limit=row.limit,
        level=row.level,
        incident_id=row.incident_id if event_causes(row.kind, row.cause) else None,
        project=row.project,
        request_key=None if row.tiebreak is None else key_of(row.time_us, row.tiebreak),
        conversation=row.conversation,
    )
