"""The forecast for one workload: the difference between two replays, applied to the real bill."""

from collections.abc import Sequence
from typing import NamedTuple

from cacheblame_detector.formatting import percent
from cacheblame_detector.savings.caches import Cache, cache_of
from cacheblame_detector.savings.calls import ReplayCall, link_by_messages, link_by_names
from cacheblame_detector.savings.keep_alive import Renewal
from cacheblame_detector.savings.pools import has_bodies
from cacheblame_detector.savings.provider_misses import ProviderMisses, provider_misses
from cacheblame_detector.savings.results import MIN_REQUESTS, Change
from cacheblame_detector.savings.study import POINT, Advice, PlanStep, Study, is_more
from cacheblame_detector.savings.with_bodies import study_prompts
from cacheblame_detector.savings.without_bodies import study_usage

_MIN_PAUSES = 10  # requests, to tell the pauses between them from chance
_MANY_REQUESTS = 100  # which show a habit even in one conversation
_MUCH = 0.1  # of the input tokens
_CLOSE = 0.05  # a replay further than this from the real bill is called far off


class Saving(NamedTuple):
    advice: Advice
    amount: float  # in dollars, or at typical rates
    tokens: int
    helped: list[ReplayCall]  # the requests that read more with the whole plan


class Forecast:
    """`calls` are in order of time."""

    def __init__(self, calls: Sequence[ReplayCall]) -> None:
        self.calls, self.has_bodies = calls, all(has_bodies(call.snapshot) for call in calls)
        self.cache: Cache = cache_of(calls)
        (link_by_messages if self.has_bodies else link_by_names)(calls)
        self.study: Study = (study_prompts if self.has_bodies else study_usage)(calls, self.cache)
        self.cost, self.tokens = sum([call.cost for call in calls]), sum([call.tokens for call in calls])
        self._misses = (
            provider_misses(calls, self.cache, self.study.sent.reads) if self.has_bodies else ProviderMisses()
        )
        self.savings = self._savings() if len(calls) >= MIN_REQUESTS else []
        if self.saving <= (2 * POINT + min(abs(self.replay_error or 0), _CLOSE)) * self.cost:
            self.savings = []

    @property
    def saving(self) -> float:
        return sum(each.amount for each in self.savings)

    @property
    def uncached_cost(self) -> float:
        return sum(call.tokens * call.rates.input for call in self.calls)

    @property
    def replay_error(self) -> float | None:
        return self.study.sent.cost / self.cost - 1 if self.has_bodies and self.cost else None

    def real_cost_of(self, replayed_cost: float) -> float:
        """What a plan would really cost. It never promises more than either the replay or the real bill allows."""
        sent = self.study.sent.cost
        gain = sent - replayed_cost
        if gain > 0:
            gain = max(min(gain, self.cost - replayed_cost), 0) * self._misses.reliability
        return self.cost - gain

    @property
    def renewal(self) -> Renewal | None:
        found = self.study.renewal
        is_credible = len(self.calls) >= _MIN_PAUSES and abs(self.replay_error or 0) <= _CLOSE
        return found if found and is_credible and found.saving > 2 * POINT * self.cost else None

    def note(self) -> str:
        error = self.replay_error
        if len(self.calls) < MIN_REQUESTS:
            return "There are too few requests to tell what repeats."
        sentences = []
        if not self.savings and self.study.steps and self._is_gamble(self.study.steps):
            sentences.append("Another set-up was cheaper in replay, but there is too little traffic to recommend it.")
        elif not self.savings and self.study.tokens.broken_by_change > _MUCH * self.tokens:
            sentences.append("Changes to the prompt broke the cache, but no standing rule was found that would pay.")
        elif not self.savings and error is not None and abs(error) <= _CLOSE:
            sentences.append("The present set-up is already the best.")
        elif not self.savings:
            sentences.append("No change is known that would lower this bill.")
        if error is None:
            sentences.append("The prompts were not recorded, so only its pauses could be replayed.")
        elif abs(error) <= _CLOSE:
            sentences.append(f"Replayed as sent, it comes within {percent(abs(error))} of the real bill.")
        else:
            why = "misses reads that its rules promise" if error < 0 else "kept text for longer than its rules promise"
            off = f"{percent(abs(error), 0)} {'under' if error < 0 else 'over'}"
            sentences.append(f"Replayed as sent, it is {off} the real bill: the provider {why}, so less is promised.")
        return " ".join(sentences)

    def _savings(self) -> list[Saving]:
        sent, steps, misses = self.study.sent, self.study.steps, self._misses
        savings = []
        if misses.advice and (gap := misses.recovered * (self.cost - sent.cost)) > POINT * self.cost:
            tokens = int(misses.recovered * self.study.tokens.missed_by_provider)
            savings.append(Saving(misses.advice, gap, tokens, self._helped(sent.reads)))
        total = self.cost - self.real_cost_of(steps[-1].outcome.cost) if steps else 0
        if total > POINT * self.cost and not self._is_gamble(steps):
            outcomes = [sent, *(step.outcome for step in steps)]
            gains = [max(before.cost - step.outcome.cost, 0) for before, step in zip(outcomes, steps, strict=False)]
            helped, scale = self._helped(outcomes[-1].reads), total / sum(gains)
            for before, step, gain in zip(outcomes, steps, gains, strict=False):
                tokens = round(scale * (sum(step.outcome.reads) - sum(before.reads)))
                savings.append(Saving(step.advice, gain * scale, tokens, helped))
        return savings

    def _is_gamble(self, steps: Sequence[PlanStep]) -> bool:
        return all(self._rests_on_chance(step.advice.change) for step in steps)

    def _rests_on_chance(self, change: Change) -> bool:
        """Whether the change rests on a pause or two, or on pauses that a little traffic just happened not to have."""
        if change == "shorter_lifetime" and len(self.calls) < _MANY_REQUESTS:
            return len(self.calls) < 3 * _MIN_PAUSES or sum(not call.previous for call in self.calls) < 3
        return change in ("remove_markers", "longer_lifetime") and len(self.calls) < _MIN_PAUSES

    def _helped(self, reads: Sequence[int]) -> list[ReplayCall]:
        return [
            call for call, read in zip(self.calls, reads, strict=True) if read > call.read and is_more(read, call.read)
        ]
