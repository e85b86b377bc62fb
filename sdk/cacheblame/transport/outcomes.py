"""What the hook could not deliver, and why."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal

Reason = Literal["queue_full", "too_large", "unreadable", "rejected", "refused", "internal_error"]

log = logging.getLogger("cacheblame")
log.addHandler(logging.NullHandler())


class Losses:
    """Counts lost records by project and reason."""

    def __init__(self) -> None:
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


def log_internal_error(error: Exception) -> None:
    """Logs a bug of the hook's own. The project's tests fail when they see one."""
    log.debug("Internal error", exc_info=error)
