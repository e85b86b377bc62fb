"""Budget events: each is counted once, however many requests show it and applications report it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from cacheblame.model.events import BudgetEvent
from cacheblame_collector.db.bulk import Values
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.rows import EventRow, Labels, OccurrenceRow
from cacheblame_collector.db.tables import budget_events, event_occurrences
from cacheblame_collector.db.transaction import ProjectTransaction

OCCURRENCE_KEY = ("event_id", "reported", *POSITION)

# An occurrence's body is an array of these fields of its event. It is stored, so the order never changes.
_BODY_FIELDS = (
    *("id", "time_us", "tiebreak", "request_id", "conversation", "model", "source", "environment", "release"),
    *("kind", "tool", "location", "size", "limit", "level", "untimed", "capped"),
)
_FIRST_OCCURRENCE = """SELECT body FROM event_occurrences WHERE project = :project AND event_id = c0
ORDER BY reported, time_us, tiebreak LIMIT 1"""


class Origin(NamedTuple):
    """Where a finding or an event comes from: a request, or an application's report."""

    time_us: int
    tiebreak: int | None  # None for a report
    request_id: str | None
    conversation: str
    labels: Labels
    capped: bool
    untimed: bool = False


def event_row(event_id: int, event: BudgetEvent, origin: Origin) -> EventRow:
    return EventRow(
        *origin.labels,
        id=event_id,
        time_us=origin.time_us,
        tiebreak=origin.tiebreak,
        request_id=origin.request_id,
        conversation=origin.conversation,
        kind=event.kind,
        tool=event.tool and storable(event.tool),
        location=event.location and storable(event.location),
        size=event.size,
        limit=event.limit,
        level=event.level,
        untimed=origin.untimed,
        capped=origin.capped,
    )


def replace_occurrences(transaction: ProjectTransaction, gone: Collection[Values], seen: Iterable[EventRow]) -> None:
    """Deletes the occurrences whose OCCURRENCE_KEY is in `gone`, and adds those in `seen`.

    Each event that this touches is then attributed to its first occurrence, or deleted if it has none left.
    """
    bulk, occurrences = transaction.bulk, list(map(_occurrence, seen))
    bulk.delete(event_occurrences, gone)
    bulk.insert(event_occurrences, occurrences, "ON CONFLICT DO NOTHING")
    ids = {(event_id,) for event_id, *_ in gone} | {(occurrence.event_id,) for occurrence in occurrences}
    firsts = bulk.query(f"SELECT ({_FIRST_OCCURRENCE}) FROM ({bulk.given(int)}) AS given", ids)
    after = {_event(body) for (body,) in firsts if body}
    before = set(bulk.rows(budget_events, EventRow, ("id",), ids))
    bulk.delete(budget_events, [(event.id,) for event in before - after])
    bulk.insert(budget_events, list(after - before))
    for sign, events in ((-1, before - after), (1, after - before)):
        for event in events:
            transaction.totals.event(event, sign)


def _occurrence(event: EventRow) -> OccurrenceRow:
    return OccurrenceRow(
        event_id=event.id,
        reported=int(event.tiebreak is None),
        time_us=event.time_us,
        tiebreak=-1 if event.tiebreak is None else event.tiebreak,
        conversation=event.conversation,
        body=msgspec.msgpack.encode([getattr(event, name) for name in _BODY_FIELDS]),
    )


def _event(body: bytes) -> EventRow:
    return EventRow(**dict(zip(_BODY_FIELDS, msgspec.msgpack.decode(body), strict=True)))
