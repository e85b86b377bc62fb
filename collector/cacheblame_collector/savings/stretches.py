"""Cuts a busy project's window into stretches of time, for each of which its latest requests can stand."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.tables import usage_rollups
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.savings.window import Window
from cacheblame_detector.episodes import SLOT_US, slot_of

_MAX_EVEN_STRETCHES = 5  # which a week spaces so that each ends at another time of day
_MIN_STRETCH_US = DAY_US // 8  # a run must hold pauses that are longer than the long lifetime
_MAX_CHANGES = 4
_WORTH_A_STRETCH = 0.05  # the share of the window's input cost by which the sample would be wrong without it
_READ_DISCOUNT = 0.9


class _Slot(NamedTuple):
    start_us: int
    read: int  # of its prompt tokens, from the cache
    tokens: int


class _Change(NamedTuple):
    """A time from which the hit rate is different, as when a fault begins or is mended."""

    misjudged_tokens: float  # if the traffic after it stood for that before it
    time_us: int


def stretches_of(connection: Connection, window: Window, most: int) -> list[Filter]:
    """Of equal length, and cut again where the hit rate changes. `most` is the number of requests to sample."""
    length = window.until_us - window.since_us
    count = min(max(length * most // window.requests // _MIN_STRETCH_US, 1), _MAX_EVEN_STRETCHES)
    edges = [slot_of(window.since_us + length * number // count) for number in range(count)]
    edges.append(slot_of(window.until_us) + SLOT_US)
    slots = _slots(connection, window)
    least = _WORTH_A_STRETCH * sum(slot.tokens - _READ_DISCOUNT * slot.read for slot in slots)
    for _ in range(_MAX_CHANGES):
        parts = ([slot for slot in slots if start <= slot.start_us < end] for start, end in pairwise(edges))
        change = max((_clearest_change(part) for part in parts if len(part) > 1), default=None)
        if change is None or change.misjudged_tokens < least:
            break
        edges = sorted([*edges, change.time_us])
    return [Filter(since_us=start, until_us=end) for start, end in pairwise(edges)]


def _slots(connection: Connection, window: Window) -> list[_Slot]:
    """In order of time. Requests that did not report their cache reads are left out."""
    columns = usage_rollups.c
    tokens = columns.input_tokens + columns.cache_read_tokens + columns.cache_write_tokens - columns.unmeasured_tokens
    during = columns.bucket_us.between(slot_of(window.since_us), window.until_us)
    sums = select(columns.bucket_us, func.sum(columns.cache_read_tokens), func.sum(tokens)).where(
        columns.project == window.project, columns.span_us == SLOT_US, during
    )
    rows = fetch(connection, sums.group_by(columns.bucket_us))
    slots = (_Slot(*map(int, row)) for row in rows)
    return sorted(slot for slot in slots if slot.tokens)


def _clearest_change(slots: Sequence[_Slot]) -> _Change:
    """The cut that explains most of how the hit rate varies."""

    def cuts() -> Iterator[tuple[float, _Change]]:
        for slot, read, before in zip(slots[1:], reads, tokens, strict=False):
            after = tokens[-1] - before
            step = abs(read / before - (reads[-1] - read) / after)
            yield step**2 * before * after, _Change(step * before, slot.start_us)

    reads, tokens = list(accumulate(slot.read for slot in slots)), list(accumulate(slot.tokens for slot in slots))
    return max(cuts())[1]
