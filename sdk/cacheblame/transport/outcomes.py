"""What the hook could not deliver, and why."""

import logging
import threading
from collections import Counter

# It has no NullHandler, so that a script which sets up no logging still shows a warning on standard error.
log = logging.getLogger("cacheblame")

NO_USAGE = "no_usage"  # the one reason whose calls are delivered all the same
STREAM_USAGE_ADVICE = "a streamed OpenAI chat needs stream_options={'include_usage': True}"
REASONS = {
    "queue_full": "the collector was unreachable or too slow for longer than the sender could wait",
    "too_large": "the call was larger than the sender's whole queue",
    "unreadable": "the request was not in the format of its API",
    "passed_over": "the request was in no chat format that cacheblame reads, or its answer was an error",
    "rejected": "the collector rejected the record",
    "refused": "the collector refused the batch, usually for its key",
    "unsupported_sdk": "the hook cannot see the calls of this client or library version",
    "run_ended": "`cacheblame run` has ended, or its temporary folder is full",
    "internal_error": 'a fault in the hook; the "cacheblame" logger shows it at DEBUG',
    NO_USAGE: f"the response had no token counts; {STREAM_USAGE_ADVICE}",
}


class Outcomes:
    """A process's counts by reason. The first of each reason is logged as a warning."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector can finish a call while this thread holds it
        self._counts: Counter[str] = Counter()
        self.has_delivered = False  # any record at all

    def count(self, reason: str, detail: object = "") -> None:
        with self._lock:
            self._counts[reason] += 1
            is_first = self._counts[reason] == 1
        if isinstance(detail, Exception) and reason == "internal_error":
            log.debug("Internal error", exc_info=detail)  # the project's tests fail when they see one
            detail = type(detail).__name__
        effect = "cannot tell what some calls cost" if reason == NO_USAGE else "is missing some calls"
        level = logging.WARNING if is_first else logging.DEBUG
        log.log(level, "cacheblame %s (%s): %s.%s", effect, reason, REASONS[reason], f" {detail}" if detail else "")

    def dropped(self) -> dict[str, int]:
        with self._lock:
            return {reason: count for reason, count in self._counts.copy().items() if reason != NO_USAGE}
