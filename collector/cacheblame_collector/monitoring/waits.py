"""How long this process keeps senders waiting, which is the first sign that it is overloaded."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Histogram, Metric

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Waits:
    def __init__(self) -> None:
        meaning = "How long this process took to answer a POST, apart from receiving its body."
        self._histogram = Histogram("cacheblame_ingest_wait_seconds", meaning, buckets=_BUCKETS, registry=None)
        self._starts: dict[object, float] = {}

    @contextmanager
    def timing(self, seconds_so_far: float) -> Iterator[None]:
        self._starts[post := object()] = time.monotonic() - seconds_so_far
        try:
            yield
        finally:
            self._histogram.observe(time.monotonic() - self._starts.pop(post))

    def metric(self) -> Metric:
        [family] = self._histogram.collect()
        family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
        return family

    def longest_seconds(self) -> float:
        """Of the POSTs that are waiting now."""
        now = time.monotonic()
        return now - min(list(self._starts.values()), default=now)
