"""Turns one workload's forecast into results: in dollars, by the month, and linked to incidents."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cacheblame.model.fingerprints import fingerprint
from cacheblame.providers.models import DAY
from cacheblame_detector.pricing.billed_usage import billed_usage
from cacheblame_detector.results import time_of
from cacheblame_detector.savings.calls import TYPICAL_RATES, input_cost
from cacheblame_detector.savings.followed import improvement
from cacheblame_detector.savings.misses import FindingRef, incidents_ended_by
from cacheblame_detector.savings.pools import Pool
from cacheblame_detector.savings.repairs import REPAIRS
from cacheblame_detector.savings.results import (
    Expiry,
    Followed,
    KeepAlive,
    PlanCost,
    Recommendation,
    TokenFlow,
    WorkloadSavings,
    kind_of,
)
from cacheblame_detector.savings.workload import Forecast

_DAYS_IN_A_MONTH = 30


class TimeSpan(NamedTuple):
    start_seconds: float
    end_seconds: float


class WorkloadReport:
    def __init__(self, id: str, pool: Pool, period: TimeSpan | None, scale: float) -> None:
        """`scale` is the size of the workload's traffic over that of the pool, which may be a sample."""
        self._id, self._scale = id, scale
        self._snapshots, self._measured, self._latest = pool.snapshots, pool.measured, pool.snapshots[-1]
        self._period = None if self._latest.untimed_capture else period
        self._is_priced = bool(self._measured) and self._measured[0].rates is not TYPICAL_RATES
        sources = Counter([snapshot.tags.get("source") for snapshot in self._snapshots]).most_common()
        self._sources = tuple(source for source, _ in sources if source)
        self._models = tuple(model for model, _ in Counter([each.model for each in self._snapshots]).most_common())
        # A sum over steps on the server is not the size of any one prompt.
        calls = [call for call in self._measured if call.tokens and (call.snapshot.steps or not call.snapshot.summed)]
        self._whole = Forecast(calls) if calls else None
        self._improvement = improvement(self._whole) if self._whole else None
        self._current = self._improvement.after if self._improvement else self._whole

    def summary(self) -> WorkloadSavings:
        """All but its `expiry`, which needs the findings."""
        whole, current = self._whole, self._current
        cost = uncached_cost = 0.0
        reads = 0
        for call in self._measured:  # where a call had several steps on the server, replay sees only the first
            snapshot = call.snapshot
            cost += input_cost(billed_usage(snapshot), call.rates) if snapshot.steps else call.cost
            uncached_cost += (snapshot.usage.prompt_tokens if snapshot.steps else call.tokens) * call.rates.input
            reads += snapshot.usage.cache_read_tokens or 0
        saving = current.saving if current else 0.0
        tokens = sum([snapshot.usage.prompt_tokens for snapshot in self._snapshots])
        flow = whole.study.tokens if whole else TokenFlow()
        other_reads = reads - flow.read
        others = tokens - whole.tokens if whole else tokens
        return WorkloadSavings(
            id=self._id,
            project=self._latest.project,
            environment=self._latest.tags.get("environment"),
            sources=self._sources,
            models=self._models,
            requests=self._count(len(self._snapshots)),
            replayed_requests=len(self._snapshots),
            unpriced_requests=self._count(len(self._snapshots) - len(self._measured) * self._is_priced),
            input_tokens=self._count(tokens),
            repeated_tokens=self._count(other_reads + (whole.study.repeated_tokens if whole else 0)),
            input_cost_usd=self._usd(cost),
            uncached_input_cost_usd=self._usd(uncached_cost),
            best_input_cost_usd=self._usd(cost - saving),
            avoidable_share=saving / cost if cost else 0.0,
            replay_error=whole.replay_error if whole else None,
            tokens=(flow + TokenFlow(read=other_reads, unknown=others - other_reads)) * self._scale,
            plans=tuple(self._plans(current)) if current else (),
            keep_alive=self._keep_alive(current) if current else None,
            note=current.note() if current else "Its usage does not show what each prompt read from the cache.",
        )

    def recommendations(self, misses: Mapping[str, FindingRef]) -> Iterator[Recommendation]:
        if not (current := self._current):
            return
        savings = current.savings
        ids = [f"{fingerprint((self._id, each.advice.change)):016x}"[-12:] for each in savings]
        for number, (advice, amount, tokens, helped) in enumerate(savings):
            kind, days = kind_of(advice.change), self._days(advice.since_seconds)
            is_repair = advice.change in REPAIRS
            needing = [each.amount for each in savings[number + 1 :] if is_repair and each.advice.needs_earlier]
            needed = (id for id, each in zip(ids, savings[:number], strict=False) if each.advice.change in REPAIRS)
            yield Recommendation(
                id=ids[number],
                workload_id=self._id,
                kind=kind,
                change=advice.change,
                project=self._latest.project,
                environment=self._latest.tags.get("environment"),
                source=advice.source or next(iter(self._sources), None),
                model=self._models[0],
                api=self._latest.api,
                title=advice.title,
                fix=advice.fix,
                evidence=advice.evidence,
                markers=advice.markers,
                alters_prompt=advice.alters_prompt,
                needs=tuple(needed) if advice.needs_earlier else (),
                saving_usd=self._usd(amount),
                monthly_saving_usd=self._monthly(amount, days),
                days=days,
                saving_share=amount / current.cost,
                saving_tokens=self._count(tokens),
                is_needed=bool(needing),
                unlocks_usd=self._usd(sum(needing)) if needing else None,
                unlocks_monthly_usd=self._monthly(sum(needing), self._days(None)) if needing else None,
                incident_ids=incidents_ended_by(advice.change, helped, misses),
                request_id=advice.example.snapshot.id,
                baseline_id=advice.baseline.snapshot.id if advice.baseline else None,
            )

    def followed(self) -> Iterator[Followed]:
        if change := self._improvement:
            first = change.after.calls[0].snapshot
            yield Followed(
                workload_id=self._id,
                environment=first.tags.get("environment"),
                source=next(iter(self._sources), None),
                model=self._models[0],
                titles=tuple(advice.title for advice in change.advice),
                since=time_of(first),
                release=first.tags.get("release"),
                requests=self._count(len(change.after.calls)),
                forecast_share=change.forecast_saving / change.cost_without,
                measured_share=change.measured_saving / change.cost_without,
                forecast_usd=self._usd(change.forecast_saving),
                measured_usd=self._usd(change.measured_saving),
            )

    def _plans(self, current: Forecast) -> Iterator[PlanCost]:
        for description, replayed, is_best in current.study.plans:
            cost = current.real_cost_of(replayed)
            recommended = is_best if current.savings else description == "As sent"
            yield PlanCost(description, self._usd(cost), cost / (current.cost or 1), recommended)

    def _keep_alive(self, current: Forecast) -> KeepAlive | None:
        if not (renewal := current.renewal):
            return None
        return KeepAlive(
            lifetime_seconds=renewal.lifetime_seconds,
            every_seconds=renewal.every_seconds,
            most_calls=renewal.most_calls,
            saving_usd=self._usd(renewal.saving),
            saving_share=renewal.saving / current.cost,
        )

    def expiry(self, misses: Mapping[str, FindingRef]) -> Expiry | None:
        whole = self._whole
        if not (whole and (ids := incidents_ended_by("longer_lifetime", whole.calls, misses))):
            return None
        if whole.study.longer_cost is None:
            return Expiry(incident_ids=ids, saving_usd=None, saving_share=None)
        saving = whole.cost - whole.real_cost_of(whole.study.longer_cost)
        return Expiry(incident_ids=ids, saving_usd=self._usd(saving), saving_share=saving / (whole.cost or 1))

    def _days(self, since_seconds: float | None) -> float | None:
        """How long the traffic took in which a saving was possible, if that is enough for a monthly figure."""
        if not self._period:
            return None
        changed = self._improvement.after.calls[0].seconds if self._improvement else 0
        days = (self._period.end_seconds - max(self._period.start_seconds, changed, since_seconds or 0)) / DAY
        return days if days >= 1 else None

    def _monthly(self, amount: float, days: float | None) -> float | None:
        return self._usd(amount * _DAYS_IN_A_MONTH / days) if days else None

    def _count(self, number: int) -> int:
        return round(number * self._scale)

    def _usd(self, amount: float) -> float | None:
        return amount * self._scale if self._is_priced else None
