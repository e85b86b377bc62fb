"""Records that have been read and wait for their collector. One thread adds them, and another sends them."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from cacheblame.capture.records import RECORD_BYTES, Call, Problem, Record, ReportedEvent
from cacheblame.capture.release import with_release
from cacheblame.model.content import Content, allows
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.times import rfc3339
from cacheblame.transport.envelope import Receipt
from cacheblame.transport.http import Collector, CollectorError
from cacheblame.transport.outcomes import NO_USAGE, Outcomes, log
from cacheblame.transport.reading import read_call
from cacheblame.transport.uploader import BATCH_RECORDS, Uploader

MAX_QUEUED_BYTES = 64 * 2**20
_MAX_FAILURES = 3  # of one record by itself, before it is dropped


class _Queued(NamedTuple):
    record: Any
    tags: Mapping[str, str]
    size: int


class SendQueue:
    def __init__(self, collector: Collector, content: Content, outcomes: Outcomes) -> None:
        self._collector, self._content, self._outcomes = collector, content, outcomes
        self._reader, self._uploader = Reader(content), Uploader(collector, content, patience_seconds=0)
        self._lock = threading.RLock()  # guards the next four
        self._snapshots: deque[_Queued] = deque()
        self._events: deque[_Queued] = deque()
        self._queued_bytes = 0
        self._unreported: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by project and reason
        self._batch_length, self._failures = BATCH_RECORDS, 0
        self._warned_of_content = False

    def add(self, record: Record) -> None:
        if isinstance(record, Problem):
            self._report_later(record.tags["project"], {record.reason: 1})
        elif self._queued_bytes > MAX_QUEUED_BYTES:
            self.count(record.tags, "queue_full")
        elif isinstance(record, ReportedEvent):
            when = rfc3339(record.time_us)
            event = msgspec.structs.asdict(record.event) | {"time": when, "tags": with_release(record.tags)}
            self._enqueue(self._events, _Queued(event, record.tags, record.size))
        else:
            self._add_call(record)

    def count(self, tags: Mapping[str, str], reason: str, detail: object = "") -> None:
        """Counts a record's outcome, in this process and for the collector. Any thread may call this."""
        self._outcomes.count(reason, detail)
        if reason != NO_USAGE:  # the collector gets those calls, and counts them itself
            self._report_later(tags["project"], {reason: 1})

    def send(self) -> None:
        """Sends what is queued now. Raises `CollectorError` if the rest is to be tried again later."""
        post_events = partial(self._uploader.submit, "/api/v1/budget-events")
        for queue, post in ((self._snapshots, self._post_snapshots), (self._events, post_events)):
            left = len(queue)
            while left > 0:
                left -= self._send_batch(queue, post)
        with self._lock:
            unreported, self._unreported = self._unreported, defaultdict(Counter)
        for project, counts in unreported.items():
            try:
                self._collector.post("/api/v1/drops", {"project": project, "counts": dict(counts)})
            except CollectorError:
                self._report_later(project, counts)  # they go with the next batch

    def _add_call(self, call: Call) -> None:
        """A snapshot shares most of its nodes with earlier ones and counts only the rest, so an outage costs little."""
        before = self._reader.built_bytes
        if snapshot := read_call(self._reader, call, partial(self.count, call.tags)):
            size = RECORD_BYTES + self._reader.built_bytes - before + sum(map(len, snapshot.digest_texts.values()))
            self._enqueue(self._snapshots, _Queued(snapshot, call.tags, size))

    def _report_later(self, project: str, counts: Mapping[str, int]) -> None:
        with self._lock:
            self._unreported[project].update(counts)

    def _enqueue(self, queue: deque[_Queued], queued: _Queued) -> None:
        with self._lock:
            queue.append(queued)
            self._queued_bytes += queued.size

    def _send_batch(self, queue: deque[_Queued], post: Callable[[list[Any]], Receipt]) -> int:
        """Returns how many records have left the queue."""
        with self._lock:
            batch = list(islice(queue, self._batch_length))
        lost: list[tuple[_Queued, str, object]]
        try:
            rejections = post([queued.record for queued in batch]).rejected
            lost = [(batch[each.index], "rejected", f"{each.field}: {each.reason}") for each in rejections]
        except CollectorError as error:
            if error.transient and not self._keeps_failing(batch, error):
                raise
            lost = [(queued, "refused", error) for queued in batch]
        except Exception as error:
            lost = [(queued, "internal_error", error) for queued in batch]
        self._outcomes.has_delivered |= len(lost) < len(batch)
        for queued, reason, detail in lost:
            self.count(queued.tags, reason, detail)
        with self._lock:
            self._queued_bytes -= sum(queue.popleft().size for _ in batch)
        self._batch_length, self._failures = min(2 * self._batch_length, BATCH_RECORDS), 0
        return len(batch)

    def _keeps_failing(self, batch: list[_Queued], error: CollectorError) -> bool:
        """Halves a batch that the collector answers with 500 until one record is left, which gets a few more tries."""
        if error.status == 500:
            self._batch_length = max(1, len(batch) // 2)
            self._failures += len(batch) == 1
        return self._failures > _MAX_FAILURES

    def _post_snapshots(self, snapshots: list[Snapshot]) -> Receipt:
        receipt = self._uploader.send(snapshots)
        if receipt.content and not allows(receipt.content, self._content) and not self._warned_of_content:
            self._warned_of_content = True
            log.warning('The cacheblame collector stores no more text than content="%s" allows.', receipt.content)
        return receipt
