"""A process's senders, and how their last records get out however the process ends."""

import sys
import time
from collections.abc import Callable

from cacheblame.capture.records import Record
from cacheblame.model.content import Content
from cacheblame.transport.http import Collector
from cacheblame.transport.outcomes import Outcomes
from cacheblame.transport.termination import EXIT_SECONDS, SigtermDelay, sigterm_kills
from cacheblame.transport.worker import Sender

_WORKER_SECONDS = 0.25  # the longest that a collector can delay a pool's worker


class Senders:
    """One sender for each collector and content setting, started with its first record."""

    def __init__(self, outcomes: Outcomes, before_sigterm: Callable[[], None], at_exit: Callable[[], None]) -> None:
        self._outcomes, self._before_sigterm, self._at_exit = outcomes, before_sigterm, at_exit
        self._by_destination: dict[tuple[Collector, Content], Sender] = {}
        self._sigterm = SigtermDelay(self._is_delivering, self._flush_for_sigterm)
        self._is_child = self._is_pool_worker = False  # of `multiprocessing`

    def submit(self, collector: Collector, content: Content, record: Record) -> None:
        sender = self._by_destination.get((collector, content)) or self._start(collector, content)
        # `terminate()` is how a runaway child is stopped, so that is never delayed. It is also how a pool ends
        # its workers, the moment that the last has answered. So a worker sends each call before it goes on.
        waits = self._is_pool_worker and sender.is_idle and sigterm_kills()
        sender.submit(record)
        if waits:
            self.flush(_WORKER_SECONDS, retry=False)
        elif not self._is_child:
            self._sigterm.begin()

    def flush(self, timeout: float, *, retry: bool) -> bool:
        deadline, senders = time.monotonic() + timeout, self._all()
        for sender in senders:
            sender.hurry()
        return all([sender.wait(deadline, retry=retry) for sender in senders])  # noqa: C419 (each must be waited for)

    def close(self) -> None:
        self.flush(EXIT_SECONDS, retry=False)
        self._sigterm.close()

    def _all(self) -> list[Sender]:
        return list(self._by_destination.values())

    def _is_delivering(self) -> bool:
        return any(sender.is_delivering for sender in self._all())

    def _flush_for_sigterm(self) -> None:
        self._before_sigterm()
        self.flush(EXIT_SECONDS, retry=False)

    def _start(self, collector: Collector, content: Content) -> Sender:
        new = Sender(collector, content, self._outcomes, self._sigterm)
        if (sender := self._by_destination.setdefault((collector, content), new)) is not new:
            return sender
        try:
            sender.start()
        except RuntimeError:  # no thread can be started now; the next call tries again
            del self._by_destination[collector, content]
            raise
        if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
            self._is_child, self._is_pool_worker = True, "PoolWorker" in multiprocessing.current_process().name
            multiprocessing.util.Finalize(None, self._at_exit, exitpriority=0)  # it ends with os._exit, without atexit
        return sender
