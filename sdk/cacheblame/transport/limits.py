"""Each project's budget limits, fetched from its collector in the background."""

import threading
import time

import msgspec

from cacheblame.model.events import Limits
from cacheblame.transport.http import Collector, CollectorError
from cacheblame.transport.outcomes import log

REFRESH_SECONDS = 60.0


class LimitsCache:
    """Has no lock, which a fork could inherit while it is held. A race only costs one more fetch."""

    def __init__(self) -> None:
        self.defaults = Limits()
        self._limits: dict[tuple[Collector, str], Limits] = {}
        self._asked_at: dict[tuple[Collector, str], float] = {}

    def get(self, collector: Collector, project: str) -> Limits:
        """The limits last fetched, or the defaults until there are any. Stale ones are fetched again."""
        key, now = (collector, project), time.monotonic()
        if key not in self._asked_at or now - self._asked_at[key] >= REFRESH_SECONDS:
            self._asked_at[key] = now
            threading.Thread(target=self._fetch, args=key, name="cacheblame-limits", daemon=True).start()
        return self._limits.get(key, self.defaults)

    def _fetch(self, collector: Collector, project: str) -> None:
        try:
            answer = msgspec.convert(collector.get("/api/v1/limits", project=project), dict[str, object])
            # A newer collector may send limits that this version does not know.
            known = {name: value for name, value in answer.items() if hasattr(self.defaults, name)}
            self._limits[collector, project] = msgspec.convert(known, Limits)
        except (CollectorError, msgspec.ValidationError) as error:
            log.debug("The budget keeps the limits that it has: %s", error)
