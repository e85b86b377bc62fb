"""Which requests of a busy project are replayed: a part of every workload, and all of a rare one.

Each part is an unbroken run of time, because a sample of conversations makes a shared prefix look colder than it is.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, select

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.tables import OTHER, requests, usage_rollups, verdicts
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter, matching
from cacheblame_collector.queries.references import position_of
from cacheblame_collector.queries.rollup_sources import same_request
from cacheblame_collector.queries.workload_samples import MAX_WORKLOADS, Workload, latest_of_each, workloads_in
from cacheblame_collector.savings.stretches import stretches_of
from cacheblame_collector.savings.window import Window
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.pools import pools

_SIMILAR_WEIGHT = 0.75

_ByWorkload = Counter[int | None]  # None stands for all the workloads past the limit


class Run(NamedTuple):
    """The latest requests of one workload in one stretch."""

    stretch: int | None  # when that starts
    requests: int  # that it stands for
    weight: float  # how many each of its own stands for
    first: Position
    last: Position


def sample(connection: Connection, window: Window, most: int) -> dict[Position, Run]:
    """Up to `most` requests, each with its run."""
    stretches = stretches_of(connection, window, most)
    by_model = [[replace(each, model=model) for each in stretches] for model in _models(connection, window)]
    workloads = [[workloads_in(connection, window.project, part) for part in parts] for parts in by_model]
    sizes = [list(map(_sizes, own)) for own in workloads]
    shares = _share_out(most, [sum(each.total() for each in own) for own in sizes])
    runs: dict[Position, Run] = {}
    for parts, own, own_sizes, share in zip(by_model, workloads, sizes, shares, strict=True):
        for part, found, counts in zip(parts, own, _counts(share, own_sizes), strict=True):
            for size, positions in _runs(connection, window.project, part, found, counts):
                if positions:
                    run = Run(part.since_us, size, size / len(positions), min(positions), max(positions))
                    runs |= dict.fromkeys(positions, run)
    return runs


def even_weights(snapshots: Sequence[Snapshot], runs: Mapping[Position, Run], prices: Prices) -> dict[Position, float]:
    """Which of the sampled requests to replay, with how many each stands for.

    Workloads that can share a cache are replayed together and scaled as one, so a rare tenant or side request that
    was taken whole would count many times over, and find the cache cold. It keeps only the times of the busy ones.
    """
    weights: dict[Position, float] = {}
    for pool in pools([each for each in snapshots if not each.unanswered], prices).values():
        by_stretch = defaultdict(list)
        for each in pool.snapshots:
            by_stretch[runs[each.position].stretch].append(each.position)
        for positions in by_stretch.values():
            own = {runs[position] for position in positions}
            least = max(own).weight * _SIMILAR_WEIGHT  # of the run that stands for the most requests
            busy = [run for run in own if run.weight >= least]
            kept = [
                position
                for position in positions
                if runs[position].weight >= least or any(run.first <= position <= run.last for run in busy)
            ]
            weights |= dict.fromkeys(kept, sum(runs[position].weight for position in positions) / len(kept))
    return weights


def _models(connection: Connection, window: Window) -> Sequence[str | None]:
    """Each has a cache of its own. If there are more than rollups tell apart, they are sampled together."""
    columns = usage_rollups.c
    days = (columns.project == window.project, columns.span_us == DAY_US, columns.bucket_us > window.since_us - DAY_US)
    models = sorted(connection.scalars(select(columns.model).where(*days).distinct()))
    return [None] if OTHER in models else models


def _sizes(workloads: Sequence[Workload]) -> _ByWorkload:
    sizes: _ByWorkload = Counter({each.id: each.requests for each in workloads[:MAX_WORKLOADS]})
    sizes[None] = sum(each.requests for each in workloads[MAX_WORKLOADS:])
    return sizes


def _counts(most: int, stretches: Sequence[_ByWorkload]) -> Iterator[_ByWorkload]:
    """How many requests to take in each stretch. A workload is scaled as one, so it gives the same share in each."""
    totals: _ByWorkload = sum(stretches, Counter())
    shares = dict(zip(totals, _share_out(most, list(totals.values())), strict=True))
    passed: _ByWorkload = Counter()
    taken: _ByWorkload = Counter()
    for sizes in stretches:
        passed += sizes
        counts = Counter({key: shares[key] * passed[key] // totals[key] - taken[key] for key in +sizes})
        taken += counts
        yield counts


def _runs(
    connection: Connection, project: str, part: Filter, workloads: Sequence[Workload], counts: _ByWorkload
) -> Iterator[tuple[int, list[Position]]]:
    """Each workload's number of requests, and those to replay."""
    named = workloads[:MAX_WORKLOADS]
    latest = latest_of_each(connection, project, part, {each: counts[each.id] for each in named})
    for workload in named:
        yield workload.requests, sorted(latest[workload.id], reverse=True)[: counts[workload.id]]
    if counts[None]:
        (since, until), columns = part.period, verdicts.c
        rest = select(columns.time_us, columns.tiebreak).where(
            columns.project == project,
            columns.time_us.between(since, until - 1),
            columns.workload.not_in([each.id for each in named]),
            select(requests.c.project).where(same_request(requests, verdicts), *matching(requests, part.tags)).exists(),
        )
        rows = fetch(connection, rest.order_by(columns.time_us.desc()).limit(counts[None]))
        yield _sizes(workloads)[None], list(map(position_of, rows))


def _share_out(most: int, sizes: Sequence[int]) -> list[int]:
    """In proportion to the sizes, except that none gets less than half of an equal share, or more than its size."""
    shares, left = [0] * len(sizes), sum(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        size = sizes[index]
        shares[index] = min(size, max(most // (2 * (len(sizes) - done)), most * size // max(left, 1)))
        most, left = most - shares[index], left - size
    return shares
