"""Which requests of a busy project are replayed: a part of every workload, and all of a rare one.

Each part is an unbroken run of time, because a sample of conversations makes a shared prefix look colder than it is.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from sqlalchemy import Connection, select

from cacheblame.model.snapshot import Position
from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.tables import verdicts
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.references import position_of
from cacheblame_collector.queries.workload_samples import MAX_WORKLOADS, latest_of_each, workloads_in
from cacheblame_collector.savings.window import Window
from cacheblame_detector.episodes import SLOT_US, slot_of

_MAX_STRETCHES = 5  # which a week spaces so that each ends at another time of day
_MIN_STRETCH_US = DAY_US // 8  # a run must hold pauses that are longer than the long lifetime


def sample(connection: Connection, window: Window, most: int) -> dict[Position, float]:
    """Up to `most` requests, with how many each stands for: each workload's latest in each stretch of the window."""
    weights: dict[Position, float] = {}
    stretches = _stretches(window, most)
    for stretch in stretches:
        for requests, positions in _runs(connection, window.project, stretch, most // len(stretches)):
            weights |= dict.fromkeys(positions, requests / max(len(positions), 1))
    return weights


def _stretches(window: Window, most: int) -> list[Filter]:
    length = window.until_us - window.since_us
    count = min(max(length * most // window.requests // _MIN_STRETCH_US, 1), _MAX_STRETCHES)
    starts = [slot_of(window.since_us + length * number // count) for number in range(count)]
    edges = pairwise([*starts, slot_of(window.until_us) + SLOT_US])
    return [Filter(since_us=start, until_us=end) for start, end in edges]


def _runs(connection: Connection, project: str, stretch: Filter, most: int) -> Iterator[tuple[int, list[Position]]]:
    """Each workload's number of requests, and those to replay. Workloads past the limit count as one."""
    workloads = workloads_in(connection, project, stretch)
    named, others = workloads[:MAX_WORKLOADS], sum(each.requests for each in workloads[MAX_WORKLOADS:])
    *counts, count_of_others = _share_out(most, [*(each.requests for each in named), others])
    latest = latest_of_each(connection, project, stretch, dict(zip(named, counts, strict=True)))
    for workload, count in zip(named, counts, strict=True):
        yield workload.requests, sorted(latest[workload.id], reverse=True)[:count]
    if count_of_others:
        (since, until), columns = stretch.period, verdicts.c
        rest = select(columns.time_us, columns.tiebreak).where(
            columns.project == project,
            columns.time_us.between(since, until - 1),
            columns.workload.not_in([each.id for each in named]),
        )
        rows = fetch(connection, rest.order_by(columns.time_us.desc()).limit(count_of_others))
        yield others, list(map(position_of, rows))


def _share_out(most: int, sizes: Sequence[int]) -> list[int]:
    """In proportion to the sizes, except that none gets less than half of an equal share, or more than its size."""
    shares, left = [0] * len(sizes), sum(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        size = sizes[index]
        shares[index] = min(size, max(most // (2 * (len(sizes) - done)), most * size // max(left, 1)))
        most, left = most - shares[index], left - size
    return shares
