"""Forecasts a set of requests: replays each workload, and ranks what to change."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from cacheblame.model.snapshot import Position, Snapshot, in_order
from cacheblame.providers.models import DAY
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.misses import FindingRef
from cacheblame_detector.savings.pools import pools
from cacheblame_detector.savings.report import TimeSpan, WorkloadReport
from cacheblame_detector.savings.results import Followed, Recommendation, Savings
from cacheblame_detector.savings.totals import add_up


class Sample(NamedTuple):
    """Says that the requests at hand are only a part of the traffic."""

    period: TimeSpan  # of all of it
    weights: Mapping[Position, float]  # how many requests each stands for


def forecast(
    calls: Iterable[Snapshot], prices: Prices, findings: Iterable[FindingRef] = (), sample: Sample | None = None
) -> Savings:
    """`calls` hold each call once. `findings` only link the recommendations to incidents."""
    return Replays(in_order(calls), prices, sample).savings(findings)


class Replays:
    """The slow part of a forecast. It needs no findings, so it can be done while the requests are being judged."""

    def __init__(self, calls: Sequence[Snapshot], prices: Prices, sample: Sample | None = None) -> None:
        """`calls` must be in order of position."""
        answered = [each for each in calls if not each.unanswered]
        period = sample.period if sample else _period_of(answered)
        self._days = (period.end_seconds - period.start_seconds) / DAY if period else None
        self._reports = [
            WorkloadReport(id, pool, period, _scale(pool.snapshots, sample) if sample else 1)
            for id, pool in pools(answered, prices).items()
        ]
        self._summaries = [report.summary() for report in self._reports]

    def savings(self, findings: Iterable[FindingRef]) -> Savings:
        misses = {finding.request_id: finding for finding in findings}
        workloads, recommendations, followed = [], list[Recommendation](), list[Followed]()
        for report, summary in zip(self._reports, self._summaries, strict=True):
            workloads.append(replace(summary, expiry=report.expiry(misses)))
            recommendations += report.recommendations(misses)
            followed += report.followed()
        return add_up(workloads, recommendations, followed, self._days)


def _period_of(calls: Sequence[Snapshot]) -> TimeSpan | None:
    times = [each.time_us for each in calls if not each.untimed_capture]
    return TimeSpan(times[0] / 1e6, times[-1] / 1e6) if times else None


def _scale(snapshots: Sequence[Snapshot], sample: Sample) -> float:
    tokens = [each.usage.prompt_tokens or 1 for each in snapshots]
    return fmean([sample.weights[each.position] for each in snapshots], weights=tokens)
