"""Notices that a workload has followed its recommendations, and measures what that saved."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.repair_advice import began_at, is_long_absence
from cacheblame_detector.savings.study import POINT, RECENT, Advice
from cacheblame_detector.savings.workload import Forecast


class Improvement(NamedTuple):
    after: Forecast  # of the traffic since
    advice: list[Advice]
    cost_without: float  # of that traffic, at the earlier cost for a token
    forecast_saving: float
    measured_saving: float


def improvement(whole: Forecast) -> Improvement | None:
    """Forecasts the traffic before and after the set-up last changed for good, and compares the two."""
    calls = whole.calls
    ended = [faulty for faulty in _faults(whole) if _has_ended(faulty, calls)]
    if not ended:
        return None
    faulty = max(ended, key=lambda faulty: faulty[-1].index)
    start, end = faulty[0].index if began_at(faulty) else 0, faulty[-1].index + 1
    if end - start < RECENT:
        return None
    before = _forecast_of(calls[start:end])
    if not before.savings:
        return None
    after = _forecast_of(calls[end:])
    still_due = {each.advice.change for each in after.savings}
    followed = [each for each in before.savings if each.advice.change not in still_due]
    if not followed:
        return None
    growth = after.uncached_cost / before.uncached_cost
    without = before.cost * growth
    if without - after.cost <= POINT * without:
        return None
    forecast = growth * sum(each.amount for each in followed)
    return Improvement(after, [each.advice for each in followed], without, forecast, without - after.cost)


def _forecast_of(calls: Sequence[ReplayCall]) -> Forecast:
    return Forecast([replace(call, warm=0) for call in calls])  # copies, since a forecast links and numbers its calls


def _faults(whole: Forecast) -> Iterator[Sequence[ReplayCall]]:
    """For each thing that a recommendation could end, the requests that show it."""
    yield from whole.study.faults
    marked = [(call, setup) for call in whole.calls if (setup := _marker_setup(call)) is not None]
    current = {setup for _, setup in marked[-RECENT:]}
    yield [call for call, setup in marked if setup not in current]


def _marker_setup(call: ReplayCall) -> object:
    snapshot = call.snapshot
    if snapshot.markers is not None:
        return frozenset((marker.section, marker.ttl_seconds) for marker in snapshot.markers)
    return bool(snapshot.usage.cache_write_1h_tokens) if snapshot.usage.cache_write_tokens else None


def _has_ended(faulty: Sequence[ReplayCall], calls: Sequence[ReplayCall]) -> bool:
    return len(faulty) > 1 and is_long_absence(len(calls) - 1 - faulty[-1].index, faulty)
