"""Keeps each project's forecast up to date, in a small share of the collector's time."""

import logging
import time

from sqlalchemy import select

from cacheblame_collector.child import InChild
from cacheblame_collector.db.outages import OUTAGES
from cacheblame_collector.db.projects import project_names
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import forecasts
from cacheblame_collector.savings.replay import replay_if_small, replay_in_a_process, save
from cacheblame_collector.savings.window import Window, window_of

_log = logging.getLogger(__name__)
# Up to this many requests, a replay takes less time than starting a process, and too little memory to matter.
_IN_THIS_PROCESS = 5_000
REST_PER_WORK = 20  # times as long as the work took, so that it takes a twentieth of one core at most
_REST_WHEN_IDLE = 500  # likewise, for finding that nothing has changed


class Forecaster:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._resting_until = 0.0
        self._failed: dict[str, int] = {}  # the signatures of windows that could not be replayed
        self._child = InChild(store, replay_in_a_process)
        self._is_closed = False

    def step(self) -> int:
        if (started := time.monotonic()) >= self._resting_until:
            cpu_before = time.thread_time()
            if self.catch_up():
                rest = REST_PER_WORK * (time.monotonic() - started)
            else:
                rest = _REST_WHEN_IDLE * (time.thread_time() - cpu_before)
            self._resting_until = time.monotonic() + min(rest, 900)
        return 0  # the worker calls again after its own short rest

    def catch_up(self) -> int:
        """Replays the projects whose traffic has changed, and returns how many they were."""
        names = project_names(self._store)
        with self._store.read() as connection:
            rows = connection.execute(select(forecasts.c.project, forecasts.c.signature))
            stored = {row.project: row.signature for row in rows}
            windows = [window for name in names if (window := window_of(connection, name))]
        stale = [
            each for each in windows if each.signature not in (stored.get(each.project), self._failed.get(each.project))
        ]
        for window in sorted(stale, key=lambda window: window.requests):
            try:
                self._replay(window)
            except OUTAGES:
                raise
            except Exception:  # one project's traffic must not hold up the others
                if self._is_closed:
                    break
                _log.exception("Could not forecast the savings of project %r", window.project)
                self._failed[window.project] = window.signature
        return len(stale)

    def close(self) -> None:
        self._is_closed = True
        self._child.close()

    def _replay(self, window: Window) -> None:
        savings = replay_if_small(self._store, window) if window.requests <= _IN_THIS_PROCESS else None
        save(self._store, window, savings or self._child.once(window))
