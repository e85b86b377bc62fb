"""Takes in the budget events that applications report."""

from collections import defaultdict

import msgspec

from cacheblame.model.events import BudgetEvent
from cacheblame.model.fingerprints import Fingerprint, fingerprint
from cacheblame.model.prompt import Label
from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame.parsing.exchange_record import decode_record, read_tags, read_time
from cacheblame.parsing.values import Json
from cacheblame.transport.envelope import Receipt, Rejection
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.rows import labels_of
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import budget_events, event_occurrences
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.events import Origin, event_row, replace_occurrences
from cacheblame_collector.ingest.snapshots import PRUNED


class EventRecord(BudgetEvent, frozen=True, kw_only=True):
    """One element of `POST /api/v1/budget-events`."""

    identity: Fingerprint = 0
    id: Label | None = None
    time: str | int | float | None = None
    tags: Json | None = None
    request_id: Label | None = None
    project: Label | None = None  # these two as the API lists them, in place of the tags
    conversation: Label | None = None


_LISTED_TAGS = ("project", "conversation")
_RECORD = msgspec.json.Decoder(EventRecord)


class EventBatch:
    """`project`, if given, is that of every event, whatever its tags say."""

    def __init__(self, store: Store, project: str | None = None) -> None:
        self._store, self._project = store, project
        self._events: dict[str, list[tuple[int, int, EventRecord, Origin]]] = defaultdict(list)
        self.receipt = Receipt()

    def add(self, index: int, raw: bytes) -> None:
        """Raises `UnreadableError`."""
        record = decode_record(_RECORD, raw)
        time_us, tags = read_time(record.time), read_tags(record.tags)
        tags = {name: value for name in _LISTED_TAGS if (value := getattr(record, name))} | tags
        bare = msgspec.structs.replace(record, time=time_us, tags=None, **dict.fromkeys(_LISTED_TAGS))
        content = (bare, sorted(tags.items()))
        event_id = record.identity or fingerprint(record.id or content)
        report = Origin(
            now_us() if time_us is None else time_us,
            None,
            storable(record.request_id) if record.request_id else None,
            storable(tags.get("conversation", "")),
            labels_of(tags.get("model", ""), tags),
            capped=False,
        )
        project = self._project or tags.get("project") or DEFAULT_PROJECT
        self._events[storable(project)].append((index, event_id, record, report))

    def commit(self) -> Receipt:
        if self._events:
            with self._store.write() as connection:
                for project in sorted(self._events):
                    with project_transaction(self._store, connection, project) as transaction:
                        self._store_events(transaction)
        self.receipt.rejected.sort(key=lambda rejection: rejection.index)
        return self.receipt

    def _store_events(self, transaction: ProjectTransaction) -> None:
        events, bulk = self._events[transaction.name], transaction.bulk
        ids = {event_id for _, event_id, _, _ in events}
        known = {row[0] for row in bulk.select(budget_events, ("id",), ("id",), list(zip(ids)))}
        rows = bulk.select(
            event_occurrences, ("event_id",), ("event_id", "reported"), [(event_id, 1) for event_id in known]
        )
        reported, seen = {row[0] for row in rows}, []
        for index, event_id, record, report in events:
            if report.time_us <= transaction.project.pruned_until_us:
                self.receipt.rejected.append(Rejection(index, "time", PRUNED))
                continue
            self.receipt.duplicates += event_id in known
            self.receipt.accepted += event_id not in known
            known.add(event_id)
            # One that the detector has derived is kept in reserve, in case that verdict is withdrawn.
            if event_id not in reported:
                reported.add(event_id)
                capped = transaction.totals.is_capped(report.time_us, report.labels)
                seen.append(event_row(event_id, record, report._replace(capped=capped)))
        replace_occurrences(transaction, [], seen)
