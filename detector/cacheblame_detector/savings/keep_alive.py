"""What calls that only renew the cache would save, beyond the best plan."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil, inf
from statistics import median_low
from typing import NamedTuple

from cacheblame_detector.savings.caches import write_rate
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.plans import Plan, Planner

_MARGIN = 0.9  # of the lifetime, so that a call is never late
_CHOICES = (1, 2, 3, 6, 12)  # more reads than these cost as much as the write that they spare


class Renewal(NamedTuple):
    saving: float
    lifetime_seconds: int
    every_seconds: int
    most_calls: int  # after each real request


class _Pause(NamedTuple):
    seconds: float  # for which a prefix waits after a request
    tokens: int  # of that prefix
    missed: int  # of them, by the next request
    call: ReplayCall


def best_renewal(planner: Planner, best: Plan, repeated: Sequence[int]) -> Renewal | None:
    """Tries each lifetime, since renewals can make one pay that does not by itself."""
    renewals = []
    for lifetime in planner.cache.marker_lifetimes:
        plans = [each for each in planner.costs if each.repairs == best.repairs and set(each.lifetimes) == {lifetime}]
        if plans := [each for each in plans if each.places and _marks_anything(planner, each)]:
            outcome, every = planner.replay(min(plans, key=planner.cost)), int(lifetime * _MARGIN)
            pauses = [each for each in _pauses(planner.calls, outcome.reads, repeated) if each.seconds > every]
            for most in _CHOICES:
                saving = planner.cost(best) - outcome.cost + sum(_gain(each, lifetime, every, most) for each in pauses)
                renewals.append(Renewal(saving, lifetime, every, most))
    return max(renewals, key=lambda each: each.saving, default=None)


def _marks_anything(planner: Planner, plan: Plan) -> bool:
    """A marker on less than the model's minimum does nothing."""
    return planner.cost(plan) != planner.cost(Plan(plan.repairs, ()))


def _gain(pause: _Pause, lifetime: int, every: int, most: int) -> float:
    rates = pause.call.rates
    calls = most if pause.seconds == inf else min(ceil(pause.seconds / every) - 1, most)
    is_bridged = lifetime < pause.seconds <= most * every + lifetime
    return is_bridged * pause.missed * (write_rate(rates, lifetime) - rates.read) - calls * pause.tokens * rates.read


def _pauses(calls: Sequence[ReplayCall], reads: Sequence[int], repeated: Sequence[int]) -> Iterator[_Pause]:
    """In conversations each one's prompt is renewed. Otherwise it is the text that all requests share."""
    if following := {call.previous.index: call for call in reversed(calls) if call.previous}:
        for call in calls:
            after = following.get(call.index)
            missed = max(min(call.tokens, repeated[after.index]) - reads[after.index], 0) if after else 0
            yield _Pause(after.seconds - call.seconds if after else inf, call.tokens, missed, call)
    else:
        shared = median_low(repeated)
        for call, after in pairwise(calls):
            missed = max(min(shared, repeated[after.index]) - reads[after.index], 0)
            yield _Pause(after.seconds - call.seconds, shared, missed, call)
