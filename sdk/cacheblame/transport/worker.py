"""The background thread that reads calls and sends them to one collector."""

import logging
import threading
import time
from collections import deque

from cacheblame.model.content import Content
from cacheblame.transport.http import Collector, CollectorError
from cacheblame.transport.outcomes import Losses, log, log_internal_error
from cacheblame.transport.queue import Record, SendQueue

_THREAD_NAME = "cacheblame-sender"
MAX_UNREAD_BYTES = 64 * 2**20


class Sender:
    def __init__(self, collector: Collector, content: Content, losses: Losses, *, linger_seconds: float) -> None:
        self._linger_seconds = linger_seconds
        self._queue = SendQueue(collector, content, losses)
        # Guards all below, and is never held during I/O. It is reentrant, as the garbage collector may submit.
        self._changed = threading.Condition(threading.RLock())
        self._unread: deque[tuple[Record, int]] = deque()
        self._unread_bytes = 0
        self._submitted = self._settled = 0  # a record is settled once it is delivered or given up on
        self._hurried = self._idle = False
        self._failure: CollectorError | None = None  # of the latest attempt, unless a flush came since
        self._failures = 0
        self._retry_at = 0.0

    def start(self) -> None:
        threading.Thread(target=self._run, name=_THREAD_NAME, daemon=True).start()

    def submit(self, record: Record) -> None:
        size = record.size
        with self._changed:
            if self._unread_bytes + size > MAX_UNREAD_BYTES:
                self._queue.drop(record.tags, "too_large" if size > MAX_UNREAD_BYTES else "queue_full")
            else:
                self._unread.append((record, size))
                self._unread_bytes += size
            self._submitted += 1
            self._hurried |= self._unread_bytes > MAX_UNREAD_BYTES // 4
            if self._hurried or self._idle:  # a thread that lingers is left asleep
                self._changed.notify_all()

    def hurry(self) -> None:
        """Skips the wait for more records, and any backoff that the collector did not ask for."""
        with self._changed:
            self._hurried = self._settled < self._submitted
            if self._failure and not self._failure.retry_after:
                self._failure, self._failures, self._retry_at = None, 0, 0
            self._changed.notify_all()

    def wait(self, deadline: float, *, retry: bool) -> bool:
        """Whether all that was submitted has been settled. Without `retry`, it stops at a collector that is down."""

        def is_over() -> bool:
            failure = None if retry else self._failure
            return self._settled >= wanted or bool(failure and (failure.status is None or self._retry_at > deadline))

        with self._changed:
            wanted = self._submitted
            self._changed.wait_for(is_over, min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
            return self._settled >= wanted

    def _run(self) -> None:
        while True:
            submitted, count = self._await_work()
            for _ in range(count):
                self._read_one()
                time.sleep(0)  # lets the application have the interpreter between calls
            if time.monotonic() >= self._retry_at:
                self._send(submitted)

    def _await_work(self) -> tuple[int, int]:
        """Sleeps until there is a record or a retry is due, then lingers so that records travel together."""
        with self._changed:
            self._idle = True
            while not self._unread:
                backoff = self._retry_at - time.monotonic() if self._settled < self._submitted else None
                if backoff is not None and backoff <= 0:
                    break
                self._changed.wait(backoff)
            self._idle = False
            self._changed.wait_for(lambda: self._hurried, self._linger_seconds if self._unread else 0)
            self._hurried = False
            return self._submitted, len(self._unread)

    def _read_one(self) -> None:
        with self._changed:
            record, size = self._unread.popleft()
            self._unread_bytes -= size
        self._queue.add(record)

    def _send(self, submitted: int) -> None:
        try:
            self._queue.send()
        except CollectorError as error:
            log.debug("%s", error)
            with self._changed:
                self._failure = error
                self._failures += 1
                self._retry_at = time.monotonic() + error.backoff_seconds(self._failures)
                self._changed.notify_all()
        except Exception as error:  # the thread must outlive a bug
            log_internal_error(error)
        else:
            with self._changed:
                self._failure, self._failures, self._settled = None, 0, submitted
                self._changed.notify_all()


def _is_not_ours(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD_NAME


# An application that logs at DEBUG should not see a dozen lines for each of our requests.
for _name in ("connection", "http11", "proxy", "socks"):
    logging.getLogger(f"httpcore2.{_name}").addFilter(_is_not_ours)
