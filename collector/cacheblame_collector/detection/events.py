"""Budget events: each is counted once, however many requests show it and applications report it."""

from collections.abc import Collection, Iterable

import msgspec

from cacheblame.model.events import BudgetEvent
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.rows import EventRow, Origin
from cacheblame_collector.db.tables import budget_events, sightings
from cacheblame_collector.db.transaction import ProjectTransaction

SIGHTING_KEY = ("event_id", "reported", *POSITION)

_ROW = msgspec.msgpack.Decoder(EventRow)


def event_row(event_id: int, event: BudgetEvent, origin: Origin) -> EventRow:
    tool, location = (text and storable(text) for text in (event.tool, event.location))
    what = (event.kind, tool, location, event.size, event.limit, event.level)
    return EventRow._make((event_id, *origin[:4], *origin.labels, *what, origin.untimed, origin.capped))


def replace_sightings(change: ProjectTransaction, gone: Collection[tuple[int, ...]], seen: Iterable[EventRow]) -> None:
    """Deletes the sightings with the keys `gone`, adds others, and gives each event to its earliest request."""
    bulk = change.bulk
    bulk.delete(sightings, gone)
    rows = []
    for event in seen:
        reported, tiebreak = (1, -1) if event.tiebreak is None else (0, event.tiebreak)
        rows.append((event.id, reported, event.time_us, tiebreak, event.conversation, msgspec.msgpack.encode(event)))
    bulk.insert(sightings, rows, "ON CONFLICT DO NOTHING")
    ids = {(key[0],) for key in (*gone, *rows)}
    its = "SELECT body FROM sightings WHERE project = :project AND event_id = c0 ORDER BY reported, time_us, tiebreak"
    firsts = bulk.query(f"SELECT ({its} LIMIT 1) FROM ({bulk.given(int)}) AS given", ids)
    after = {_ROW.decode(body) for (body,) in firsts if body}
    before = {EventRow(*row) for row in bulk.select(budget_events, EventRow._fields, ("id",), ids)}
    bulk.delete(budget_events, [(event.id,) for event in before - after])
    bulk.insert(budget_events, list(after - before))
    for sign, events in ((-1, before - after), (1, after - before)):
        for event in events:
            change.ledger.event(event, sign)
