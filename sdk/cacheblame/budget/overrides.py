"""The project's limits, from the collector. Asking for them never waits."""

import threading
import time

import msgspec

from cacheblame.hooks import current_settings
from cacheblame.hooks.delivery import observers
from cacheblame.model.events import Limits
from cacheblame.transport.http import Collector, CollectorError
from cacheblame.transport.outcomes import capture_internal_errors, log

REFRESH_SECONDS = 60.0
_DEFAULTS = Limits()

# By collector and project. There is no lock to be held across a fork: a race costs one more fetch.
_known: dict[tuple[Collector, str], Limits] = {}
_asked_at: dict[tuple[Collector, str], float] = {}


def collector_limits() -> Limits:
    """The limits last fetched, or the defaults until there are any. Stale ones are fetched in the background."""
    if observers:  # a test's verdict must not depend on a collector that happens to run
        return _DEFAULTS
    with capture_internal_errors:
        settings = current_settings()
        source, now = (settings.collector, settings.project), time.monotonic()
        if source not in _asked_at or now - _asked_at[source] >= REFRESH_SECONDS:
            _asked_at[source] = now
            threading.Thread(target=_fetch, args=source, name="cacheblame-limits", daemon=True).start()
        return _known.get(source, _DEFAULTS)
    return _DEFAULTS


def _fetch(collector: Collector, project: str) -> None:
    try:
        answer = msgspec.convert(collector.get("/api/v1/limits", project=project), dict[str, object])
        # A newer collector may know more limits.
        _known[collector, project] = msgspec.convert({n: answer[n] for n in answer if hasattr(_DEFAULTS, n)}, Limits)
    except (CollectorError, msgspec.ValidationError) as error:
        log.debug("The budget keeps the limits that it has: %s", error)
