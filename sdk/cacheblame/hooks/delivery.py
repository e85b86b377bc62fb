"""This process's senders, one for each collector, and their flushing."""

import atexit
import os
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial

from cacheblame.hooks.recording import Recording, deliver_open_streams, disown_open_calls, finish_open_calls
from cacheblame.hooks.settings import Options, current_settings, use_settings
from cacheblame.model.content import Content
from cacheblame.model.events import BudgetEvent
from cacheblame.providers.endpoints import is_model_call
from cacheblame.transport.http import Collector
from cacheblame.transport.outcomes import capture_internal_errors
from cacheblame.transport.queue import Fault, ReportedEvent
from cacheblame.transport.worker import Sender

_EXIT_SECONDS = 2.0
_LINGER_SECONDS = 0.5

# While there is one, calls go to these and nothing goes to a collector.
observers: list[Callable[[Recording], None]] = []
_senders: dict[tuple[Collector, Content], Sender] = {}


def begin(settings: Options, url: str, body: Callable[[], bytes], headers: Mapping[str, str]) -> Recording | None:
    """Call just before a request is sent. None if it is no model call. Never raises."""
    with capture_internal_errors:
        if not is_model_call(url):
            return None
        use_settings(settings)
        deliver = partial(_show, observers.copy()) if observers else _sender(settings).submit
        return Recording(deliver, settings.tags, url, body(), headers)
    return None


def report_event(event: BudgetEvent) -> None:
    """Sends a budget event in the background, tagged from `context()`. Never raises."""
    with capture_internal_errors:
        if not observers:
            settings = current_settings()
            _sender(settings).submit(ReportedEvent(event, time.time_ns() // 1000, settings.tags))


def flush(timeout: float = 2.0) -> bool:
    """Sends what is queued. False if some of it is still waiting for its collector after `timeout` seconds."""
    deliver_open_streams()
    return _flush(timeout, retry=True)


def _flush(timeout: float, *, retry: bool) -> bool:
    deadline = time.monotonic() + timeout
    senders = list(_senders.values())
    for sender in senders:
        sender.hurry()
    return all([sender.wait(deadline, retry=retry) for sender in senders])  # noqa: C419 (each must be waited for)


def _flush_at_exit() -> None:
    finish_open_calls()
    _flush(_EXIT_SECONDS, retry=False)
    _senders.clear()  # a multiprocessing child can get here twice


def _show(callbacks: list[Callable[[Recording], None]], recording: Recording) -> None:
    for callback in callbacks:
        callback(recording)


def _sender(settings: Options) -> Sender:
    if sender := _senders.get(destination := (settings.collector, settings.content)):
        return sender
    multiprocessing = sys.modules.get("multiprocessing")
    is_worker = bool(multiprocessing and multiprocessing.parent_process())
    # A pool terminates its workers without warning, so they hold nothing back.
    fresh = Sender(*destination, linger_seconds=0 if is_worker else _LINGER_SECONDS)
    if (sender := _senders.setdefault(destination, fresh)) is fresh:
        try:
            sender.start()
        except RuntimeError:  # no thread is to be had now: the next call tries again
            del _senders[destination]
            raise
        if is_worker:  # which leaves through os._exit, past atexit
            sys.modules["multiprocessing.util"].Finalize(None, _flush_at_exit, exitpriority=0)
    return sender


def _report_fault() -> None:
    if not observers:
        settings = current_settings()
        _sender(settings).submit(Fault(settings.tags))


def _start_afresh() -> None:
    """A forked child has none of the threads, and what was queued is the parent's to send."""
    _senders.clear()
    disown_open_calls()


capture_internal_errors.tell_collector = _report_fault
atexit.register(_flush_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
