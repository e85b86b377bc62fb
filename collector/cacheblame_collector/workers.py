"""Background work. All of its state is in the database, so a failed step is simply taken again."""

import logging
import threading
import time
from collections.abc import Callable

from cacheblame_collector.db.outages import OUTAGES, outage_reason

_log = logging.getLogger(__name__)
_LONGEST_THROTTLE_SECONDS = 60
_RETRY_SECONDS = 1.0
# A step has a fixed cost, which work that trickles in should share. So a small step gets twice this.
_PACE_SECONDS = 0.1
_SMALL_STEP = 300


class Worker:
    """Repeats `step` while it reports work done, then rests for `rest_seconds` or until woken.

    A worker with a `max_load` rests longer after a slow step, so that it works only that share of the time.
    """

    def __init__(self, name: str, step: Callable[[], int], rest_seconds: float, max_load: float = 1.0) -> None:
        self._rest_per_second = 1 / max_load - 1
        self._name = name
        self._step = step
        self._rest_seconds = rest_seconds
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, patience_seconds: float = 5.0) -> None:
        self._stopping.set()
        self._woken.set()
        self._thread.join(patience_seconds)

    def _run(self) -> None:
        failing = False
        while not self._stopping.is_set():
            self._woken.clear()
            started = time.monotonic()
            try:
                done = self._step()
            except Exception as error:
                if not failing:  # once for each run of failures, so that an outage does not fill the log
                    self._report(error)
                failing = True
                self._stopping.wait(_RETRY_SECONDS)
                continue
            if failing:
                _log.info("%s has resumed", self._name)
                failing = False
            if done:
                self._stopping.wait(started + _PACE_SECONDS * (2 if done < _SMALL_STEP else 1) - time.monotonic())
            elif not self._stopping.is_set():
                self._woken.wait(
                    max(
                        self._rest_seconds,
                        min((time.monotonic() - started) * self._rest_per_second, _LONGEST_THROTTLE_SECONDS),
                    )
                )

    def _report(self, error: Exception) -> None:
        if isinstance(error, OUTAGES):
            _log.warning("%s is waiting for the database: %s", self._name, outage_reason(error))
        elif isinstance(error, ChildProcessError):
            _log.warning("%s was interrupted: %s", self._name, error)
        else:
            _log.error("%s failed and will try again", self._name, exc_info=error)
