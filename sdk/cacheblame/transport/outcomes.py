"""What the hook could not deliver, and the net that keeps its own faults from the application."""

import logging
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

Reason = Literal["queue_full", "too_large", "unreadable", "rejected", "refused", "internal_error"]

log = logging.getLogger("cacheblame")
log.addHandler(logging.NullHandler())


class Losses:
    """Counts by project and reason."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()  # the garbage collector can finish a call while this thread holds it
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, project: str, counts: Mapping[str, int]) -> None:
        with self._lock:
            self._counts[project].update(counts)

    def take(self) -> Mapping[str, Counter[str]]:
        with self._lock:
            counts, self._counts = self._counts, defaultdict(Counter)
            return counts

    def totals(self) -> dict[str, int]:
        with self._lock:
            return dict(sum(list(self._counts.values()), Counter()))


losses = Losses()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=losses.reset)


def dropped() -> dict[str, int]:
    """How many records this process has given up on, by reason."""
    return losses.totals()


def note_fault(error: Exception) -> None:
    """The tests fail on any of these."""
    log.debug("Internal error", exc_info=error)


class _Contained:
    """Swallows the errors of a `with` block, but not interrupts."""

    tell_collector: Callable[[], None]  # set by the module that has the senders

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, Exception):
            return False
        losses.add("", {"internal_error": 1})
        note_fault(error)
        with suppress(Exception):  # the fault may be that there is no sender to be had
            self.tell_collector()
        return True


capture_internal_errors = _Contained()
