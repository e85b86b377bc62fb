"""Carries a call's origin into the tasks and threads that a framework hands its work to.

Their stacks begin inside the framework, so the application's frames have to be noted when they are started.
"""

import threading
from contextlib import suppress
from types import ModuleType
from typing import Any

from cacheblame.capture.origin import STARTED_FROM, Origin, current_origin
from cacheblame.client import client
from cacheblame.integrations.patching import Method, when_imported, wrap


def follow_handoffs() -> None:
    for module in _METHODS:
        when_imported(module, _patch)


def _patch(module: ModuleType) -> None:
    with client.capture_internal_errors:
        owner, method, make_wrapper = _METHODS[module.__name__]
        wrap(getattr(module, owner), method, make_wrapper)


def _start(original: Method) -> Method:
    def start(self: threading.Thread, /, *args: Any, **kwargs: Any) -> Any:
        with client.capture_internal_errors:
            setattr(self, STARTED_FROM, current_origin())
        return original(self, *args, **kwargs)

    return start


def _create_task(original: Method) -> Method:
    def create_task(self: object, /, *args: Any, **kwargs: Any) -> Any:
        task = original(self, *args, **kwargs)
        with client.capture_internal_errors, suppress(AttributeError):  # a task factory may return any object
            setattr(task, STARTED_FROM, current_origin())
        return task

    return create_task


def _submit(original: Method) -> Method:
    def submit(self: object, function: Method, /, *args: Any, **kwargs: Any) -> Any:
        with client.capture_internal_errors:
            function = _Job(function, current_origin())
        return original(self, function, *args, **kwargs)

    return submit


class _Job:
    """A pool's thread works for many callers, so it takes the origin of each job as it begins it."""

    def __init__(self, function: Method, origin: Origin) -> None:
        self.__wrapped__, self._origin = function, origin

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        setattr(threading.current_thread(), STARTED_FROM, self._origin)
        return self.__wrapped__(*args, **kwargs)


_METHODS = {
    "threading": ("Thread", "start", _start),
    "concurrent.futures.thread": ("ThreadPoolExecutor", "submit", _submit),
    "asyncio.base_events": ("BaseEventLoop", "create_task", _create_task),
    "uvloop": ("Loop", "create_task", _create_task),
}
