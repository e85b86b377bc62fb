"""The one object that owns the hook's state in a process."""

import atexit
import os
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cacheblame.capture.compaction import Compactions
from cacheblame.capture.guard import ErrorGuard
from cacheblame.capture.origin import current_origin
from cacheblame.capture.recording import Recording
from cacheblame.capture.records import Call, Problem, Record, ReportedEvent
from cacheblame.capture.tags import declared
from cacheblame.options import Options, read_options
from cacheblame.providers.routes import is_model_call, is_model_request
from cacheblame.transport.outcomes import Outcomes

if TYPE_CHECKING:  # these need third-party libraries, so they are imported on first use
    from cacheblame.model.events import BudgetEvent, Limits
    from cacheblame.transport.limits import LimitsCache
    from cacheblame.transport.senders import Senders

Observer = Callable[[Call], None]


class Client:
    """Integrations start a recording here for each model call, and the client passes it on to a sender.

    Any thread may call it, and so may the garbage collector. Its dicts and sets therefore take no lock: each change
    to them is a single atomic operation.
    """

    def __init__(self) -> None:
        self.outcomes = Outcomes()
        self.compactions = Compactions()
        self.capture_internal_errors = ErrorGuard(partial(self.report_problem, "internal_error"))
        self.observers: list[Observer] = []  # while there is one, calls go to these and to no collector
        self.instrumented: Options | None = None  # for the calls of clients that are not watched
        self._senders: dict[int, Senders] = {}  # by process id, since a child must not use its parent's
        self._open_calls: set[Recording] = set()  # their response has begun and not ended
        self._latest_call: ContextVar[weakref.ref[Recording] | None] = ContextVar("cacheblame.call", default=None)
        self._options_used_here: ContextVar[Options | None] = ContextVar("cacheblame.options", default=None)
        self._options_used_last: Options | None = None

    def activate(self, options: Options) -> None:
        """Prepares the process for calls under these options."""
        self._use_options(options)
        if options.sends:
            self._own_senders()  # now, so that no model call waits for their imports

    def stop_instrumenting(self, options: Options) -> None:
        """Does nothing if the application has called `instrument` with other options meanwhile."""
        if self.instrumented is options:
            self.instrumented = None

    def start_recording(
        self,
        options: Options | None,
        url: str,
        body: Callable[[], bytes],
        headers: Mapping[str, str],
        *,
        relayed: bool = False,
    ) -> Recording | None:
        """Call this just before a POST is sent. Returns None if it is not to be recorded. Never raises.

        `options` are those of a watched client. None stands for any client that `instrument` covers. A `relayed`
        call was made by another program, so this stack says nothing about it.
        """
        with self.capture_internal_errors:
            chosen = options or self.instrumented
            if not (chosen and is_model_call(url)) or (not options and self._is_being_recorded()):
                return None
            content = body()
            if not (options or is_model_request(url, content, headers)):
                return None
            self._use_options(chosen)
            recording = Recording(
                url,
                content,
                headers,
                tags=chosen.tags,
                origin=None if relayed else current_origin(),
                deliver=partial(self._deliver, chosen, self.observers.copy()),
                open_calls=self._open_calls,
                compactions=self.compactions,
            )
            self._latest_call.set(weakref.ref(recording))
            return recording
        return None

    def submit(self, options: Options, record: Record) -> None:
        """Passes a record on without waiting for a collector."""
        if options.spool:
            from cacheblame.transport.spool import write_record

            try:
                write_record(options.spool, options.content, record)
            except OSError as error:
                self.outcomes.count("run_ended", error.strerror)
        if options.sends:
            self._own_senders().submit(options.collector, options.content, record)

    def report_event(self, event: "BudgetEvent") -> None:
        """Sends a budget event in the background, tagged from `context()`. Never raises."""
        with self.capture_internal_errors:
            if not self.observers:
                options = self._current_options()
                self.submit(options, ReportedEvent(event, time.time_ns() // 1000, options.tags))

    def report_problem(self, reason: str, detail: object) -> None:
        """Counts a problem here and at the collector, and warns of the first of its kind. Never raises."""
        self.outcomes.count(reason, detail)
        if not self.observers:
            with suppress(Exception):  # the problem that was just logged may be that no sender can be started
                options = self._current_options()
                self.submit(options, Problem(reason, options.tags))

    def limits(self) -> "Limits":
        """The project's budget limits as last fetched from its collector, or the defaults. Never waits or raises."""
        if not self.observers:  # a test's result must not depend on a collector that happens to run
            with self.capture_internal_errors:
                options = self._current_options()
                return self._limits.get(options.collector, options.project)
        return self._limits.defaults

    def deliver_open_streams(self) -> None:
        for recording in self._open_calls.copy():
            recording.deliver_so_far()

    def flush(self, timeout: float, *, retry: bool = True) -> bool:
        """Without `retry`, it does not wait for a collector that is down."""
        self.deliver_open_streams()
        senders = self._senders.get(os.getpid())
        return senders.flush(timeout, retry=retry) if senders else True

    def close(self) -> None:
        """Sends what is left as the process ends."""
        for recording in self._open_calls.copy():
            recording.finish()
        if senders := self._senders.pop(os.getpid(), None):  # a multiprocessing child can get here twice
            senders.close()

    def reset_after_fork(self) -> None:
        """A forked child has none of the parent's threads, and what was queued is the parent's to send."""
        self._senders.clear()
        self.outcomes = Outcomes()
        for recording in self._open_calls.copy():
            recording.discard()

    @cached_property
    def _limits(self) -> "LimitsCache":
        from cacheblame.transport.limits import LimitsCache

        return LimitsCache()

    def _own_senders(self) -> "Senders":
        if senders := self._senders.get(os.getpid()):
            return senders
        from cacheblame.transport.senders import Senders

        return self._senders.setdefault(os.getpid(), Senders(self.outcomes, self.deliver_open_streams, self.close))

    def _is_being_recorded(self) -> bool:
        """Whether a watched client, or one HTTP library on top of another, has just begun to record this request."""
        latest = self._latest_call.get()
        recording = latest and latest()
        return bool(recording and recording.is_waiting)

    def _use_options(self, options: Options) -> None:
        """Makes these the options for what belongs to no SDK client, such as budget events."""
        self._options_used_last = options
        if self._options_used_here.get() is not options:
            self._options_used_here.set(options)

    def _current_options(self) -> Options:
        """The options that this thread or task used last, else those that any did, else the environment's."""
        options = self._options_used_here.get() or self._options_used_last or read_options()
        return options._replace(tags=options.tags | declared.get().tags)

    def _deliver(self, options: Options, observers: list[Observer], call: Call) -> None:
        with self.capture_internal_errors:
            for observe in observers:
                observe(call)
            if not observers:
                self.submit(options, call)


client = Client()
atexit.register(client.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=client.reset_after_fork)
