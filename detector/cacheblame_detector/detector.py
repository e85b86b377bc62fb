"""Judges one request. Usage decides whether money was lost; the request explains why."""

from typing import NamedTuple

from cacheblame.model.events import Limits
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.search import find_baseline
from cacheblame_detector.budgets import budget_events
from cacheblame_detector.causes.never_cached import never_cached
from cacheblame_detector.causes.predicted import predicted_miss
from cacheblame_detector.causes.shortfall import shortfall
from cacheblame_detector.findings import write_finding
from cacheblame_detector.grouping import longer_lifetime_saving_usd
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.results import Thresholds, Verdict

DEFAULT_LIMITS = Limits()


class Detector(NamedTuple):
    thresholds: Thresholds = Thresholds()
    prices: Prices = Prices()

    def judge(self, snapshot: Snapshot, history: History, limits: Limits = DEFAULT_LIMITS) -> Verdict:
        baseline = find_baseline(snapshot, history)
        usage, miss = snapshot.opening_usage, None
        if (read := usage.cache_read_tokens) is not None:
            if baseline and baseline.is_continued:
                miss = shortfall(snapshot, baseline, history, self.thresholds)
            if not miss and not snapshot.summed:
                miss = never_cached(snapshot, usage.prompt_tokens, read, baseline, history, self.thresholds)
        rates = self.prices.rates(snapshot)
        finding = write_finding(snapshot, miss, history, rates) if miss else None
        compared = miss.baseline if miss else baseline
        old, kinship = (compared.snapshot, compared.kinship) if compared else (None, None)
        events = budget_events(snapshot, baseline, self.prices, limits)
        return Verdict(old, kinship, finding, events, longer_lifetime_saving_usd(snapshot, finding, rates), rates)

    def predict(self, snapshot: Snapshot, history: History) -> Verdict:
        """Judges from the requests alone."""
        baseline = find_baseline(snapshot, history)
        miss = predicted_miss(snapshot, baseline, history, self.thresholds)
        if not miss:
            return Verdict(baseline.snapshot, baseline.kinship) if baseline else Verdict()
        finding = write_finding(snapshot, miss, history, None, predicted=True)
        return Verdict(miss.baseline.snapshot, miss.baseline.kinship, finding)
