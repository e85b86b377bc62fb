"""Adds workloads up, and ranks their recommendations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import merge

from cacheblame_detector.savings.results import Expiry, Followed, Recommendation, Savings, TokenFlow, WorkloadSavings
from cacheblame_detector.summary import known_sum


def add_up(
    workloads: Sequence[WorkloadSavings],
    recommendations: Iterable[Recommendation],
    followed: Iterable[Followed],
    days: float | None,
) -> Savings:
    """Each workload's recommendations must be in their order."""
    cost, best = (
        known_sum(getattr(each, name) for each in workloads) for name in ("input_cost_usd", "best_input_cost_usd")
    )
    tokens = sum(each.input_tokens for each in workloads)
    if cost and best is not None:
        avoidable = 1 - best / cost
    else:
        avoidable = sum(each.avoidable_share * each.input_tokens for each in workloads) / (tokens or 1)
    ranked, requests = _ranked(recommendations), sum(each.requests for each in workloads)
    return Savings(
        input_cost_usd=cost,
        uncached_input_cost_usd=known_sum(each.uncached_input_cost_usd for each in workloads),
        best_input_cost_usd=best,
        avoidable_share=avoidable,
        monthly_saving_usd=known_sum(each.monthly_saving_usd for each in ranked),
        repeated_share=sum(each.repeated_tokens for each in workloads) / tokens if tokens else None,
        requests=requests,
        unpriced_requests=sum(each.unpriced_requests for each in workloads),
        days=days,
        replayed_share=sum(each.replayed_requests for each in workloads) / requests if requests else 1.0,
        tokens=sum((each.tokens for each in workloads), TokenFlow()),
        recommendations=ranked,
        followed=sorted(followed, key=lambda each: -(each.measured_usd or 0)),
        workloads=sorted(workloads, key=lambda each: (-(each.input_cost_usd or 0), -each.input_tokens, each.id)),
    )


def narrowed(
    forecasts: Sequence[Savings], environment: str | None = None, source: str | None = None, model: str | None = None
) -> Savings:
    """Several forecasts as one, with only the workloads that match. An empty string matches those without the tag."""
    workloads = [
        each
        for forecast in forecasts
        for each in forecast.workloads
        if environment in (None, each.environment or "") and source in (None, *(each.sources or [""]))
        if model in (None, *each.models)
    ]
    return of_workloads(forecasts, workloads)


def of_workloads(forecasts: Sequence[Savings], workloads: Sequence[WorkloadSavings]) -> Savings:
    """The part of the forecasts that is about some of their workloads."""
    ids = {each.id for each in workloads}
    return add_up(
        workloads,
        (each for forecast in forecasts for each in forecast.recommendations if each.workload_id in ids),
        (each for forecast in forecasts for each in forecast.followed if each.workload_id in ids),
        max((each.days for each in forecasts if each.days is not None), default=None),
    )


def expiry_of(incident_id: str, workloads: Iterable[WorkloadSavings]) -> Expiry | None:
    """What the longer lifetime would do for the traffic behind an incident. None if that was not replayed."""
    own = [each.expiry for each in workloads if each.expiry and incident_id in each.expiry.incident_ids]
    if not own:
        return None
    share = next((each.saving_share for each in own if each.saving_share is not None), None)  # of the costliest
    return Expiry(
        incident_ids=(incident_id,), saving_usd=known_sum(each.saving_usd for each in own), saving_share=share
    )


def _ranked(recommendations: Iterable[Recommendation]) -> list[Recommendation]:
    """The most valuable next, but none ahead of one that it follows in its workload."""
    by_workload = defaultdict(list)
    for each in sorted(recommendations, key=lambda each: each.workload_id):
        by_workload[each.workload_id].append(each)
    # What a fault costs from now on counts for more than what it has cost, so go by the month where all have one.
    monthly = all(
        each.monthly_saving_usd is not None or each.saving_usd is None for own in by_workload.values() for each in own
    )

    def worth(each: Recommendation) -> tuple[float, int]:
        amounts = (
            (each.monthly_saving_usd, each.unlocks_monthly_usd) if monthly else (each.saving_usd, each.unlocks_usd)
        )
        return known_sum(amounts) or 0, each.saving_tokens

    return list(merge(*by_workload.values(), key=worth, reverse=True))
