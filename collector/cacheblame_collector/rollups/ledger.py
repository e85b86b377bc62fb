"""The ledger: every row that comes or goes is entered here, so that all totals stay equal to the rows."""

from bisect import bisect_left
from collections.abc import Iterator

from cacheblame.model.prompt import Block
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.columns import label_values_of, storable
from cacheblame_collector.db.rows import EventRow, FindingRow, Labels, RequestRow
from cacheblame_collector.db.tables import SIZE_CLASSES
from cacheblame_collector.detection.incidents import IncidentChanges
from cacheblame_collector.rollups.buckets import LabelCap, Rollup, signed
from cacheblame_collector.rollups.conversations import ConversationChanges


class Ledger:
    """A `sign` is 1 for a row that comes, and -1 for one that goes."""

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._cap = LabelCap(bulk)
        self._usage = Rollup(tables.usage_rollups, "requests", tables.SPANS_US)
        self._losses = Rollup(tables.loss_rollups, "findings", tables.SPANS_US)
        self._events = Rollup(tables.event_rollups, "events", tables.SPANS_US)
        self._results = Rollup(tables.result_rollups, "results", tables.RESULT_SPANS_US)
        self._conversations = ConversationChanges()
        self._incidents = IncidentChanges()

    def is_capped(self, time_us: int, labels: Labels) -> bool:
        return self._cap.apply(time_us, labels) != labels

    def request(self, row: RequestRow, snapshot: Snapshot, sign: int) -> None:
        time_us, labels = row.time_us, row.labels
        tokens = (
            row.input_tokens or 0,
            row.cache_read_tokens or 0,
            row.cache_write_tokens or 0,
            row.output_tokens or 0,
        )
        usage = (1, *tokens, int(row.cost_usd is None), row.cost_usd or 0.0)
        parts = (row.system_weight or 0, row.tools_weight or 0, row.history_weight or 0, row.results_weight or 0)
        composed = int(row.history_weight is not None)
        self._usage.add(time_us, self._cap.apply(time_us, labels), signed(sign, (*usage, composed, *parts, 0.0)))
        self._conversations.add(row.conversation, time_us, labels, signed(sign, (*usage, 0, 0, 0, 0.0, 0)))
        for result in _latest_results(snapshot) if snapshot.messages else ():
            size_class = SIZE_CLASSES[bisect_left(SIZE_CLASSES, result.text_length)]
            series = (*self._cap.apply(time_us, (*labels, storable(result.name))), size_class)
            self._results.add(time_us, series, (sign, sign * result.text_length))

    def saving(self, snapshot: Snapshot, change_usd: float) -> None:
        if change_usd:
            labels = self._cap.apply(snapshot.time_us, label_values_of(snapshot.model, snapshot.tags))
            self._usage.add(snapshot.time_us, labels, (0,) * 12 + (change_usd,))

    def finding(self, row: FindingRow, sign: int) -> None:
        loss = signed(sign, (1, int(row.lost_usd is None), row.lost_tokens, row.lost_usd or 0.0))
        series = (*self._cap.apply(row.time_us, row.labels), row.incident_id, row.cause)
        self._losses.add(row.time_us, series, (*loss, sign * (row.cost_usd or 0.0)))
        self._conversations.add(row.conversation, row.time_us, row.labels, (0,) * 7 + loss + (0,))
        self._incidents.add(row, sign)

    def event(self, row: EventRow, sign: int) -> None:
        series = (*self._cap.apply(row.time_us, (*row.labels, row.tool or "")), row.kind)
        self._events.add(row.time_us, series, (sign, sign * (row.size or 0)))
        self._conversations.add(row.conversation, row.time_us, row.labels, (0,) * 11 + (sign,))

    def save(self) -> None:
        """Call once, when the rows themselves are written."""
        self._cap.save()
        for changes in (self._usage, self._losses, self._events, self._results, self._conversations, self._incidents):
            changes.save(self._bulk)


def _latest_results(snapshot: Snapshot) -> Iterator[Block]:
    for node in snapshot.messages.ancestry() if snapshot.messages else ():
        for block in reversed(node.blocks):
            if block.role == "assistant":
                return
            if block.kind == "tool_result":
                yield block
