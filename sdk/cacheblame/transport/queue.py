"""Records that have been read and wait for their collector. Only the sender's thread adds and sends."""

from collections import deque
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from cacheblame.capture.recording import Recording
from cacheblame.model.content import Content, allows
from cacheblame.model.events import BudgetEvent
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.chains import BLOCK_BYTES
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.reader import Reader
from cacheblame.transport.envelope import EnvelopeEncoder, Receipt
from cacheblame.transport.http import BATCH_RECORDS, Collector, CollectorError
from cacheblame.transport.outcomes import Losses, Reason, log, log_internal_error

MAX_QUEUED_BYTES = 64 * 2**20
_RECORD_BYTES = 3_000  # the memory of one record, without its text
_MAX_FAILURES = 3  # of one record by itself, before it is dropped


class ReportedEvent(NamedTuple):
    """A budget event that the application reports itself."""

    event: BudgetEvent
    time_us: int
    tags: dict[str, str]
    size: int = _RECORD_BYTES


class InternalError(NamedTuple):
    """An error that the hook kept from the application, and has counted in this process."""

    tags: dict[str, str]
    size: int = _RECORD_BYTES


Record = Recording | ReportedEvent | InternalError


class _Queued(NamedTuple):
    record: Any
    tags: Mapping[str, str]
    size: int


class SendQueue:
    def __init__(self, collector: Collector, content: Content, losses: Losses) -> None:
        self._collector = collector
        self._content = content
        self._reader, self._encoder = Reader(content), EnvelopeEncoder(content)
        self._snapshots: deque[_Queued] = deque()
        self._events: deque[_Queued] = deque()
        self._queued_bytes = 0
        self._counted_nodes: set[int] = set()
        self._losses, self._unreported = (
            losses,
            Losses(),
        )  # the process's totals, and what the collector was not told yet
        self._batch_length, self._failures = BATCH_RECORDS, 0
        self._warned: set[str] = set()

    def add(self, record: Record) -> None:
        if isinstance(record, InternalError):
            self._unreported.add(record.tags["project"], {"internal_error": 1})
        elif self._queued_bytes > MAX_QUEUED_BYTES:
            self.drop(record.tags, "queue_full")
        elif isinstance(record, ReportedEvent):
            when = datetime.fromtimestamp(record.time_us / 1e6, UTC)
            event = msgspec.structs.asdict(record.event) | {"time": when, "tags": record.tags}
            self._enqueue(self._events, _Queued(event, record.tags, record.size))
        else:
            try:
                if snapshot := self._reader.read(record.exchange()):
                    self._enqueue(self._snapshots, _Queued(snapshot, record.tags, self._added_bytes(snapshot)))
            except UnreadableError as error:
                self.drop(record.tags, "unreadable")
                log.debug("Unreadable call: %s", error)
            except Exception as error:
                self.drop(record.tags, "internal_error")
                log_internal_error(error)

    def drop(self, tags: Mapping[str, str], reason: Reason) -> None:
        """Counts a record that is given up on. Any thread may call this."""
        self._losses.add(tags["project"], {reason: 1})
        self._unreported.add(tags["project"], {reason: 1})

    def send(self) -> None:
        """Sends everything. Raises `CollectorError` if the rest is to be tried again later."""
        while self._snapshots:
            self._send_batch(self._snapshots, self._post_snapshots)
        while self._events:
            self._send_batch(self._events, lambda events: self._collector.submit("/api/v1/budget-events", events))
        for project, counts in self._unreported.take().items():
            try:
                self._collector.post("/api/v1/drops", {"project": project, "counts": dict(counts)})
            except CollectorError:
                self._unreported.add(project, counts)  # they go with the next batch

    def _enqueue(self, queue: deque[_Queued], queued: _Queued) -> None:
        queue.append(queued)
        self._queued_bytes += queued.size

    def _added_bytes(self, snapshot: Snapshot) -> int:
        """The memory that a snapshot adds. It shares most of its nodes with earlier ones, so an outage costs little."""
        size = _RECORD_BYTES + sum(map(len, snapshot.digest_texts.values()))
        for section in filter(None, snapshot.sections.values()):
            for node in section.ancestry():
                if id(node) in self._counted_nodes:
                    break
                self._counted_nodes.add(id(node))
                size += sum(map(len, node.texts.values()), sum(BLOCK_BYTES + len(each.chunks) for each in node.blocks))
        return size

    def _send_batch(self, queue: deque[_Queued], post: Callable[[list[Any]], Receipt]) -> None:
        batch = list(islice(queue, self._batch_length))
        lost: list[_Queued] = batch
        reason: Reason = "refused"
        try:
            lost, reason = (
                [batch[each.index] for each in post([queued.record for queued in batch]).rejected],
                "rejected",
            )
        except CollectorError as error:
            if error.transient and not self._keeps_failing(batch, error):
                raise
            self._warn_once("refused", f"Dropping records. {error}")
        except Exception as error:
            log_internal_error(error)
            reason = "internal_error"
        for queued in lost:
            self.drop(queued.tags, reason)
        self._queued_bytes -= sum(queue.popleft().size for _ in batch)
        self._counted_nodes.clear()
        self._batch_length, self._failures = min(2 * self._batch_length, BATCH_RECORDS), 0

    def _keeps_failing(self, batch: list[_Queued], error: CollectorError) -> bool:
        """Halves a batch that the collector answers with 500 until one record is left, which gets a few more tries."""
        if error.status == 500:
            self._batch_length = max(1, len(batch) // 2)
            self._failures += len(batch) == 1
        return self._failures > _MAX_FAILURES

    def _post_snapshots(self, snapshots: list[Snapshot]) -> Receipt:
        receipt = self._collector.send(self._encoder, snapshots)
        if receipt.content and not allows(receipt.content, self._content):
            self._warn_once("content", f'The collector stores no more text than content="{receipt.content}" allows.')
        return receipt

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s", message)
