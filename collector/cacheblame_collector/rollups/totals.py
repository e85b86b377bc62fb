"""Every row that is added or removed is reported here, so that all totals stay equal to the rows."""

from bisect import bisect_left
from collections.abc import Iterator

from cacheblame.model.prompt import Block
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.projects import touch_project
from cacheblame_collector.db.rows import EventRow, FindingRow, Labels, RequestRow, VerdictRow
from cacheblame_collector.db.sums import (
    ConversationSums,
    EventSums,
    LossSums,
    ResultSums,
    UsageSums,
    WorkloadSums,
    signed,
)
from cacheblame_collector.db.tables import RESULT_SPANS_US, SIZE_CLASSES, SPANS_US
from cacheblame_collector.incidents.changes import IncidentChanges
from cacheblame_collector.rollups.buckets import LabelCap, Rollup
from cacheblame_collector.rollups.conversations import ConversationChanges
from cacheblame_collector.rollups.tags import TagChanges
from cacheblame_detector.episodes import SLOT_US


class TotalsUpdate:
    """One transaction's changes to rollups, conversations and incidents.

    A `sign` is 1 for a row that is added, and -1 for one that is removed.
    """

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._cap = LabelCap(bulk)
        self._usage = Rollup(tables.usage_rollups, UsageSums, SPANS_US)
        self._losses = Rollup(tables.loss_rollups, LossSums, SPANS_US, by=("incident_id", "cause"))
        self._events = Rollup(tables.event_rollups, EventSums, SPANS_US, by=("tool", "kind"))
        self._results = Rollup(tables.result_rollups, ResultSums, RESULT_SPANS_US, by=("tool", "size_class"))
        self._workloads = Rollup(tables.workload_rollups, WorkloadSums, [SLOT_US], by=("workload",))
        self._tags = TagChanges()
        self._has_verdicts = False
        self._conversations = ConversationChanges()
        self._incidents = IncidentChanges()

    def is_capped(self, time_us: int, labels: Labels) -> bool:
        """Whether a row with these labels is rolled up under OTHER."""
        return self._cap.apply(time_us, labels) != labels

    def request(self, row: RequestRow, snapshot: Snapshot, sign: int) -> None:
        time_us, labels = row.time_us, row.labels
        usage = _usage_of(row)
        capped = self._cap.apply(time_us, labels)
        self._usage.add(time_us, capped, signed(sign, usage))
        self._tags.request(snapshot, capped, usage, sign)
        self._conversations.add(row.conversation, time_us, labels, signed(sign, ConversationSums.of_usage(usage)))
        for result in _latest_results(snapshot):
            size_class = SIZE_CLASSES[bisect_left(SIZE_CLASSES, result.text_length)]
            series = (*self._cap.apply(time_us, (*labels, storable(result.name))), size_class)
            self._results.add(time_us, series, ResultSums(results=sign, size=sign * result.text_length))

    def verdict(self, row: VerdictRow, labels: Labels, sign: int) -> None:
        self._has_verdicts = True
        if row.workload is not None:
            series = (*self._cap.apply(row.time_us, labels), row.workload)
            self._workloads.add(row.time_us, series, WorkloadSums(sign))

    def finding(self, row: FindingRow, sign: int) -> None:
        loss = signed(sign, _loss_of(row))
        capped, incident = self._cap.apply(row.time_us, row.labels), (row.incident_id, row.cause)
        self._losses.add(row.time_us, (*capped, *incident), loss)
        self._tags.finding(row.position, capped, incident, loss)
        self._conversations.add(row.conversation, row.time_us, row.labels, ConversationSums.of_loss(loss))
        self._incidents.add(row, loss)
        self._has_verdicts = True

    def request_tags(self, row: RequestRow, snapshot: Snapshot) -> None:
        """Counts a stored request under its tags, and nowhere else."""
        self._tags.request(snapshot, self._cap.apply(row.time_us, row.labels), _usage_of(row), 1)

    def finding_tags(self, row: FindingRow) -> None:
        capped = self._cap.apply(row.time_us, row.labels)
        self._tags.finding(row.position, capped, (row.incident_id, row.cause), _loss_of(row))

    def event(self, row: EventRow, sign: int) -> None:
        series = (*self._cap.apply(row.time_us, (*row.labels, row.tool or "")), row.kind)
        self._events.add(row.time_us, series, EventSums(events=sign, size=sign * (row.size or 0)))
        self._conversations.add(row.conversation, row.time_us, row.labels, ConversationSums(budget_events=sign))

    def save(self) -> None:
        """Call once, after the rows themselves are written."""
        self._cap.save()
        self._workloads.save(self._bulk)
        self._tags.save(self._bulk)
        if self._has_verdicts:
            touch_project(self._bulk.connection, self._bulk.project)
        for changes in (self._usage, self._losses, self._events, self._results, self._conversations, self._incidents):
            changes.save(self._bulk)


def _usage_of(row: RequestRow) -> UsageSums:
    unmeasured = row.cache_read_tokens is None
    return UsageSums(
        requests=1,
        input_tokens=row.input_tokens or 0,
        cache_read_tokens=row.cache_read_tokens or 0,
        cache_write_tokens=row.cache_write_tokens or 0,
        output_tokens=row.output_tokens or 0,
        unpriced_requests=int(row.cost_usd is None),
        cost_usd=row.cost_usd or 0.0,
        unmeasured_requests=int(unmeasured),
        unmeasured_tokens=(row.input_tokens or 0) + (row.cache_write_tokens or 0) if unmeasured else 0,
        composed_requests=int(row.history_weight is not None),
        system_weight=row.system_weight or 0,
        tools_weight=row.tools_weight or 0,
        history_weight=row.history_weight or 0,
        results_weight=row.results_weight or 0,
    )


def _loss_of(row: FindingRow) -> LossSums:
    return LossSums(
        findings=1,
        unpriced_findings=int(row.lost_usd is None),
        lost_tokens=row.lost_tokens,
        lost_usd=row.lost_usd or 0.0,
        cost_usd=row.cost_usd or 0.0,
    )


def _latest_results(snapshot: Snapshot) -> Iterator[Block]:
    """The tool results since the model last spoke, which are the ones that this request brought."""
    for node in snapshot.messages.ancestry() if snapshot.messages else ():
        for block in reversed(node.blocks):
            if block.role == "assistant":
                return
            if block.kind == "tool_result":
                yield block
