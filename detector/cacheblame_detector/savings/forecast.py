"""Forecasts a set of requests: replays each workload, and ranks what to change."""

from collections.abc import Iterable

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import DAY
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.misses import FindingRef
from cacheblame_detector.savings.pools import pools
from cacheblame_detector.savings.report import Sample, TimeSpan, WorkloadReport
from cacheblame_detector.savings.results import Followed, Recommendation, Savings
from cacheblame_detector.savings.totals import add_up


def forecast(
    snapshots: Iterable[Snapshot], prices: Prices, findings: Iterable[FindingRef] = (), sample: Sample | None = None
) -> Savings:
    """`snapshots` hold each call once. `findings` only link the recommendations to incidents."""
    ordered = sorted((each for each in snapshots if not each.unanswered), key=lambda snapshot: snapshot.position)
    times = [snapshot.time_us / 1e6 for snapshot in ordered if not snapshot.untimed_capture]
    period, scale = sample or (TimeSpan(times[0], times[-1]) if times else None, 1)
    reports = [WorkloadReport(id, members, prices, period, scale) for id, members in pools(ordered, prices).items()]
    summaries = [report.summary() for report in reports]
    misses = {finding.request_id: finding for finding in findings}  # last, since they may still be being made
    workloads, recommendations, followed = [], list[Recommendation](), list[Followed]()
    for report, summary in zip(reports, summaries, strict=True):
        workloads.append(replace(summary, expiry=report.expiry(misses)))
        recommendations += report.recommendations(misses)
        followed += report.followed()
    days = (period.end_seconds - period.start_seconds) / DAY if period else None
    return add_up(workloads, recommendations, followed, days)
