"""Judges one request. Usage decides whether money was lost; the request explains why."""

from typing import NamedTuple

from cacheblame.model.events import BudgetEvent, Limits
from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import CacheRules
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.index_keys import IndexKeys
from cacheblame_detector.baseline.search import Baseline, find_baseline
from cacheblame_detector.budgets import budget_events
from cacheblame_detector.causes.attempts import as_attempted, behind_attempts, paid_by_attempt
from cacheblame_detector.causes.cache_state import hides_cache_counts
from cacheblame_detector.causes.explain import Miss
from cacheblame_detector.causes.habits import fix_for_agent_user
from cacheblame_detector.causes.never_cached import never_cached
from cacheblame_detector.causes.predicted import predicted_miss
from cacheblame_detector.causes.shortfall import shortfall
from cacheblame_detector.causes.volatile_text import volatile_text_behind
from cacheblame_detector.diff.compare import dimension_states
from cacheblame_detector.formatting import spell_duration
from cacheblame_detector.grouping import incident_id, workload_of_miss
from cacheblame_detector.preceding_events import EVENT_TEXT
from cacheblame_detector.pricing.billed_usage import billed_usage
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.pricing.rates import Rates
from cacheblame_detector.results import Finding, NotFlagged, Thresholds, Verdict, owner_of, time_of
from cacheblame_detector.rules import gap_seconds, lifetime_seconds
from cacheblame_detector.workloads import workload_id

DEFAULT_LIMITS = Limits()


class Detector(NamedTuple):
    thresholds: Thresholds = Thresholds()
    prices: Prices = Prices()

    def judge(
        self, snapshot: Snapshot, history: History, limits: Limits = DEFAULT_LIMITS, keys: IndexKeys | None = None
    ) -> Verdict:
        """A caller that has the request's `keys` already passes them, to save making them again."""
        baseline, attempt = find_baseline(snapshot, history, keys), None
        if baseline and baseline.snapshot.unanswered:
            attempt, baseline = behind_attempts(snapshot, baseline, history)
        outcome = self._find_miss(snapshot, baseline, history)
        if attempt and not isinstance(outcome, Miss) and (sent := as_attempted(snapshot, attempt, baseline, history)):
            outcome = paid_by_attempt(self._find_miss(sent, baseline, history), sent) or outcome
        events = () if snapshot.unanswered else budget_events(snapshot, baseline, self.prices, limits)
        if isinstance(outcome, Miss):
            return _verdict_on_miss(snapshot, outcome, history, self.prices.rates(snapshot), events)
        old, relation = (baseline.snapshot, baseline.relation) if baseline else (None, None)
        return Verdict(old, relation, events=events, not_flagged=outcome, workload=workload_id(snapshot))

    def predict(self, snapshot: Snapshot, history: History) -> Verdict:
        """Judges from the requests alone."""
        baseline = behind_attempts(snapshot, find_baseline(snapshot, history), history).baseline
        miss = predicted_miss(snapshot, baseline, history, self.thresholds)
        if not miss:
            return Verdict(baseline.snapshot, baseline.relation) if baseline else Verdict()
        return _verdict_on_miss(snapshot, miss, history, predicted=True)

    def _find_miss(self, new: Snapshot, baseline: Baseline | None, history: History) -> Miss | NotFlagged:
        """Asks two questions: did it read what its baseline cached, and does it repeat text that was never cached?"""
        usage = new.opening_usage
        if usage.cache_read_tokens is None or (not usage.cache_read_tokens and hides_cache_counts(new)):
            return "usage_unknown"
        first = shortfall(new, baseline, history, self.thresholds) if baseline and baseline.is_continued else None
        if isinstance(first, Miss):
            return first
        if new.summed:
            return first or "usage_summed"
        if first and not new.all_messages:
            return first
        second = never_cached(new, usage.prompt_tokens, usage.cache_read_tokens, baseline, history, self.thresholds)
        return second if isinstance(second, Miss) else first or second


def _verdict_on_miss(
    new: Snapshot,
    miss: Miss,
    history: History,
    rates: Rates | None = None,
    events: tuple[BudgetEvent, ...] = (),
    *,
    predicted: bool = False,
) -> Verdict:
    old, reason = miss.baseline.snapshot, miss.reason
    workload = workload_of_miss(new, old, reason, history)
    unread = max(miss.expected_tokens - miss.read_tokens, 0)
    paid = miss.paid_by or new
    cost = rates.loss_usd(paid.steps[0] if paid.steps else billed_usage(paid), unread) if rates else None
    counted = reason.cause != "compacted"
    volatile = volatile_text_behind(old, new, reason, history)
    finding = Finding(
        request_id=new.id,
        baseline_id=old.id,
        incident_id=incident_id(workload, reason, new),
        title=reason.title,
        time=time_of(new),
        drop=miss.drop,
        cause=reason.cause,
        owner=owner_of(reason.cause),
        place=reason.place,
        dimensions=tuple(name for name, state in dimension_states(old, new).items() if state == "changed"),
        location=reason.location,
        summary=f"{reason.what}{f': {volatile.what}' if volatile else ''}.",
        fix=fix_for_agent_user(old, new, reason) or (f"{volatile.fix} {reason.fix}" if volatile else reason.fix),
        breaks_next=tuple(difference.location for difference in miss.breaks if difference.reason != reason),
        evidence=reason.evidence if predicted else _evidence(old, new, miss),
        diagnosis=new.diagnosis or None,
        expected_tokens=miss.expected_tokens,
        read_tokens=miss.read_tokens,
        lost_tokens=unread if counted else 0,
        lost_usd=cost if counted else 0.0,
        cost_usd=cost,
        gap_seconds=gap_seconds(old, new),
        predicted=predicted,
    )
    return Verdict(old, miss.baseline.relation, finding, events, workload=workload)


def _evidence(old: Snapshot, new: Snapshot, miss: Miss) -> tuple[str, ...]:
    evidence = [f"It read {miss.read_tokens:,} tokens from the cache, of {miss.expected_tokens:,} that it could have."]
    evidence += miss.reason.evidence
    if (gap := gap_seconds(old, new)) is not None:
        seconds = lifetime_seconds(old, new)
        lifetime = "not known" if seconds == CacheRules().lifetime_seconds else spell_duration(seconds)
        evidence.append(f"It started {spell_duration(gap)} after its baseline; the cache's lifetime is {lifetime}.")
    if new.diagnosis:
        evidence.append(f"The provider's own diagnosis is {new.diagnosis}.")
    if new.hints:
        evidence.append(f"Just before it: {'; '.join(EVENT_TEXT.get(hint, hint) for hint in new.hints)}.")
    if not (old.all_messages and new.all_messages):
        evidence.append("The messages were not recorded, so they could not be compared.")
    return tuple(evidence)
