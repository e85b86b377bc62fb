"""The two background threads for one collector: one reads calls, and one sends what has been read.

They are two so that calls are still read while a collector hangs. A call that has been read takes far less memory.
"""

import logging
import threading
import time
from collections import deque

from cacheblame.capture.records import MAX_UNREAD_BYTES, Record
from cacheblame.model.content import Content
from cacheblame.transport.http import Collector, CollectorError
from cacheblame.transport.outcomes import Outcomes, log
from cacheblame.transport.queue import SendQueue
from cacheblame.transport.termination import SigtermDelay

_SENDING_THREAD = "cacheblame-sender"
_READ_AT_BYTES = MAX_UNREAD_BYTES // 4
# How long a record waits for others to share its POST: the long time after the last batch, but at least the short one.
_LINGER_SECONDS, _SHORT_LINGER_SECONDS = 0.5, 0.02
_TURN_SECONDS = 0.001  # the reader lets the application have the interpreter this often; Python would wait for 5 ms


class Sender:
    def __init__(self, collector: Collector, content: Content, outcomes: Outcomes, sigterm: SigtermDelay) -> None:
        self._outcomes, self._sigterm = outcomes, sigterm
        self._queue = SendQueue(collector, content, outcomes)
        # The lock guards all below, and is never held during I/O. It is reentrant, as the garbage collector may submit.
        lock = threading.RLock()
        self._submission, self._progress = threading.Condition(lock), threading.Condition(lock)
        self._unread: deque[tuple[Record, int]] = deque()
        self._unread_bytes = 0
        self._submitted = self._read = self._settled = 0  # a record is settled once it is delivered or given up on
        self._hurried = False
        self._failure: CollectorError | None = None  # of the latest attempt, unless a flush came since
        self._failures = 0
        self._retry_at = 0.0

    @property
    def is_idle(self) -> bool:
        return self._settled == self._submitted

    @property
    def is_delivering(self) -> bool:
        """Whether it has records, and no reason to think that its collector is down."""
        return not (self.is_idle or self._failure)

    def start(self) -> None:
        threading.Thread(target=self._send_forever, name=_SENDING_THREAD, daemon=True).start()
        threading.Thread(target=self._read_forever, name="cacheblame-reader", daemon=True).start()

    def submit(self, record: Record) -> None:
        size = record.size
        if self._unread_bytes + size > MAX_UNREAD_BYTES:
            self._queue.count(record.tags, "too_large" if size > MAX_UNREAD_BYTES else "queue_full")
            size = 0
        with self._submission:
            if size:
                self._unread.append((record, size))
                self._unread_bytes += size
            self._submitted += 1
            self._hurried |= self._unread_bytes > _READ_AT_BYTES
            if self._hurried or self._submitted == self._read + 1:  # a reader that lingers is left asleep
                self._submission.notify()

    def hurry(self) -> None:
        """Skips the wait for more records, and any backoff that the collector did not ask for."""
        with self._submission:
            self._hurried = self._read < self._submitted
            if self._failure and not self._failure.retry_after:
                self._failure, self._failures, self._retry_at = None, 0, 0
            self._submission.notify()
            self._progress.notify_all()

    def wait(self, deadline: float, *, retry: bool) -> bool:
        """Whether all that was submitted has been settled. Without `retry`, it stops at a collector that is down."""

        def is_over() -> bool:
            failure = None if retry else self._failure
            return self._settled >= wanted or bool(failure and (failure.status is None or self._retry_at > deadline))

        with self._progress:
            wanted = self._submitted
            self._progress.wait_for(is_over, min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
            return self._settled >= wanted

    def _read_forever(self) -> None:
        next_batch_at = 0.0
        while True:
            with self._submission:
                self._submission.wait_for(lambda: self._read < self._submitted)
                self._submission.wait_for(lambda: self._hurried, _SHORT_LINGER_SECONDS)
                if self._sigterm.is_active:  # else it could kill unnoticed, as uvicorn lets it after handling it
                    self._submission.wait_for(lambda: self._hurried, next_batch_at - time.monotonic())
                next_batch_at = time.monotonic() + _LINGER_SECONDS
                submitted, count, self._hurried = self._submitted, len(self._unread), False
            self._read_some(count)
            with self._progress:
                self._read = submitted
                self._progress.notify_all()

    def _read_some(self, count: int) -> None:
        turn_ends = time.monotonic() + _TURN_SECONDS
        for _ in range(count):
            with self._submission:
                record, size = self._unread.popleft()
                self._unread_bytes -= size
            self._queue.add(record)
            if time.monotonic() > turn_ends:
                time.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS

    def _send_forever(self) -> None:
        while True:
            with self._progress:
                self._progress.wait_for(lambda: self._settled < self._read)
                while (backoff := self._retry_at - time.monotonic()) > 0:
                    self._progress.wait(backoff)
                read = self._read
            failure = self._send()
            with self._progress:
                self._failure = failure
                if failure:
                    self._failures += 1
                    self._retry_at = time.monotonic() + failure.backoff_seconds(self._failures)
                else:
                    self._failures, self._settled = 0, read
                self._progress.notify_all()
            self._sigterm.end_if_sent()

    def _send(self) -> CollectorError | None:
        try:
            self._queue.send()
        except CollectorError as error:
            log.debug("%s", error)
            return error
        except Exception as error:  # the thread must outlive a bug
            self._outcomes.count("internal_error", error)
        return None


def _is_not_ours(record: logging.LogRecord) -> bool:
    return record.threadName != _SENDING_THREAD


# An application that logs at DEBUG should not see a dozen lines for each of our requests.
for _name in ("connection", "http11", "proxy", "socks"):
    logging.getLogger(f"httpcore2.{_name}").addFilter(_is_not_ours)
