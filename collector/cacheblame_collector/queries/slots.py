"""Cuts a period into the slots of a time series, at round times in any time zone."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count

from cacheblame.parsing.times import datetime_of, microseconds_of

_MONDAY = datetime(1969, 12, 29)  # noqa: DTZ001 (a reading of the wall clock)
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_STEPS = (
    *(timedelta(minutes=minutes) for minutes in (1, 5, 15, 30)),
    *(hours * _HOUR for hours in (1, 3, 6, 12)),
    *(days * _DAY for days in (1, 7, 28, 91, 364, 3640)),
)


def slot_edges(since_us: int, until_us: int, zone: tzinfo = UTC, most: int = 100) -> list[int]:
    """Cuts a range into about `most` slots or fewer, at round times in `zone`. The ends stay where they are."""
    if until_us <= since_us:
        return [since_us]
    span = timedelta(microseconds=until_us - since_us)
    step = next((step for step in _STEPS if span <= step * most), _STEPS[-1])
    wall = datetime_of(since_us, zone).replace(tzinfo=None)
    wall -= (wall - _MONDAY) % step
    edges = []
    for number in count():
        # When the clocks change, short slots keep their length, and long ones keep their local starting time.
        if step <= _HOUR:
            edge = wall.replace(tzinfo=zone).astimezone(UTC) + number * step
        else:
            edge = (wall + number * step).replace(tzinfo=zone)
        if (edge_us := microseconds_of(edge)) >= until_us:
            break
        edges.append(edge_us)
    edges = sorted(set(edges))
    return [since_us, *edges[bisect_right(edges, since_us) :], until_us]
