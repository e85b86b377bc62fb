"""The one object that owns the hook's state in a process."""

import atexit
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial

from cacheblame.capture.compaction import Compactions
from cacheblame.capture.recording import Recording
from cacheblame.capture.tags import declared
from cacheblame.model.content import Content
from cacheblame.model.events import BudgetEvent, Limits
from cacheblame.options import Options, read_options
from cacheblame.providers.routes import is_model_call
from cacheblame.transport.http import Collector
from cacheblame.transport.limits import DEFAULT_LIMITS, LimitsCache
from cacheblame.transport.outcomes import Losses, log_internal_error
from cacheblame.transport.queue import InternalError, ReportedEvent
from cacheblame.transport.worker import Sender

_EXIT_SECONDS = 2.0  # the longest that a collector can delay the program's exit
_LINGER_SECONDS = 0.5  # how long a record waits for others to share its POST

Observer = Callable[[Recording], None]


class Client:
    """Integrations start a recording here for each model call, and the client passes it on to a sender.

    Any thread may call it, and so may the garbage collector. Its dicts and sets therefore take no lock: each change
    to them is a single atomic operation.
    """

    def __init__(self) -> None:
        self.losses = Losses()
        self.compactions = Compactions()
        self.capture_internal_errors = _ErrorGuard(self._count_internal_error)
        self.observers: list[Observer] = []  # while there is one, calls go to these and to no collector
        self._senders: dict[tuple[Collector, Content], Sender] = {}
        self._open_calls: set[Recording] = set()  # their response has begun and not ended
        self._limits = LimitsCache()
        self._options_used_here: ContextVar[Options | None] = ContextVar("cacheblame.options", default=None)
        self._options_used_last: Options | None = None

    def start_recording(
        self, options: Options, url: str, body: Callable[[], bytes], headers: Mapping[str, str]
    ) -> Recording | None:
        """Call this just before a request is sent. Returns None if it is not a model call. Never raises."""
        with self.capture_internal_errors:
            if not is_model_call(url):
                return None
            self.use_options(options)
            receivers = self.observers.copy() or [self._sender(options).submit]
            return Recording(
                url,
                body(),
                headers,
                tags=options.tags,
                deliver=partial(self._deliver, receivers),
                open_calls=self._open_calls,
                compactions=self.compactions,
            )
        return None

    def report_event(self, event: BudgetEvent) -> None:
        """Sends a budget event in the background, tagged from `context()`. Never raises."""
        with self.capture_internal_errors:
            if not self.observers:
                options = self._current_options()
                self._sender(options).submit(ReportedEvent(event, time.time_ns() // 1000, options.tags))

    def limits(self) -> Limits:
        """The project's budget limits as last fetched from its collector, or the defaults. Never waits or raises."""
        if not self.observers:  # a test's result must not depend on a collector that happens to run
            with self.capture_internal_errors:
                options = self._current_options()
                return self._limits.get(options.collector, options.project)
        return DEFAULT_LIMITS

    def use_options(self, options: Options) -> None:
        """Makes these the options for what belongs to no SDK client, such as budget events."""
        self._options_used_last = options
        self._options_used_here.set(options)

    def deliver_open_streams(self) -> None:
        for recording in self._open_calls.copy():
            recording.deliver_so_far()

    def flush(self, timeout: float) -> bool:
        self.deliver_open_streams()
        return self._wait_for_senders(timeout, retry=True)

    def close(self) -> None:
        """Sends what is left as the process ends, without waiting for a collector that is down."""
        for recording in self._open_calls.copy():
            recording.finish()
        self._wait_for_senders(_EXIT_SECONDS, retry=False)
        self._senders.clear()  # a multiprocessing child can get here twice

    def reset_after_fork(self) -> None:
        """A forked child has none of the parent's threads, and what was queued is the parent's to send."""
        self._senders.clear()
        self.losses = Losses()
        for recording in self._open_calls.copy():
            recording.discard()

    def _current_options(self) -> Options:
        """The options that this thread or task used last, else those that any did, else the environment's."""
        options = self._options_used_here.get() or self._options_used_last or read_options()
        return options._replace(tags=options.tags | declared.get().tags)

    def _deliver(self, receivers: list[Observer], recording: Recording) -> None:
        with self.capture_internal_errors:
            for receive in receivers:
                receive(recording)

    def _wait_for_senders(self, timeout: float, *, retry: bool) -> bool:
        deadline = time.monotonic() + timeout
        senders = list(self._senders.values())
        for sender in senders:
            sender.hurry()
        return all([sender.wait(deadline, retry=retry) for sender in senders])  # noqa: C419 (each must be waited for)

    def _sender(self, options: Options) -> Sender:
        if sender := self._senders.get(destination := (options.collector, options.content)):
            return sender
        multiprocessing = sys.modules.get("multiprocessing")
        is_worker = bool(multiprocessing and multiprocessing.parent_process())
        # A pool terminates its workers without warning, so they send each record at once.
        new = Sender(*destination, self.losses, linger_seconds=0 if is_worker else _LINGER_SECONDS)
        if (sender := self._senders.setdefault(destination, new)) is new:
            try:
                sender.start()
            except RuntimeError:  # no thread can be started now; the next call tries again
                del self._senders[destination]
                raise
            if is_worker:  # it ends with os._exit, which skips atexit
                sys.modules["multiprocessing.util"].Finalize(None, self.close, exitpriority=0)
        return sender

    def _count_internal_error(self, error: Exception) -> None:
        self.losses.add("", {"internal_error": 1})
        log_internal_error(error)
        if not self.observers:
            with suppress(Exception):  # the error that was just logged may be that no sender can be started
                options = self._current_options()
                self._sender(options).submit(InternalError(options.tags))


class _ErrorGuard:
    """A `with` block whose errors are reported and kept from the application. Interrupts pass through."""

    def __init__(self, report: Callable[[Exception], None]) -> None:
        self._report = report

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Exception):
            self._report(error)
        return isinstance(error, Exception)


client = Client()
atexit.register(client.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=client.reset_after_fork)
