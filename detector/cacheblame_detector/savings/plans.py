"""Plans, and the search for the cheapest. A plan is a fixed rule that a programmer can write down."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

from cacheblame.providers.models import MAX_MARKERS, MINUTE
from cacheblame_detector.rules import has_longer_lifetime
from cacheblame_detector.savings.caches import Cache
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.minimum import padding_tokens, with_doubt, with_whole_prompts
from cacheblame_detector.savings.places import MarkerPlaces
from cacheblame_detector.savings.replay import Outcome, replay_automatic, replay_markers
from cacheblame_detector.savings.results import Repair
from cacheblame_detector.savings.segments import WorkloadPrompts
from cacheblame_detector.savings.tree import PrefixTree

_PADDING_POINTS = 4  # text that is added only for the cache must save this much more than another change
_PIECE_TOKENS = 160  # in the longest piece of a message
_EXTENDED_RETENTION_SECONDS = 30 * MINUTE  # what OpenAI's "24h" retention typically keeps


class Plan(NamedTuple):
    repairs: frozenset[Repair] = frozenset()
    places: tuple[str, ...] | None = None  # where the markers go; None leaves them as sent
    # One for each place. With markers as sent: one for those ahead of the messages and one for the rest, or none.
    lifetimes: tuple[int, ...] = ()


class Planner:
    """Replays plans for the requests of one workload."""

    def __init__(self, calls: Sequence[ReplayCall], cache: Cache) -> None:
        self.calls, self.prompts = calls, WorkloadPrompts(calls)
        sent = PrefixTree(self.prompts)
        self.cache = with_doubt(cache, MarkerPlaces(sent, cache))
        self.costs: dict[Plan, float] = {}  # of every plan that was replayed
        self._layouts: dict[frozenset[Repair], MarkerPlaces] = {
            frozenset(): MarkerPlaces(sent, with_whole_prompts(self.cache, sent))
        }

    def tree(self, repairs: frozenset[Repair] = frozenset()) -> PrefixTree:
        return self._layout(repairs).tree

    def replay(self, plan: Plan) -> Outcome:
        layout = self._layout(plan.repairs)
        if self.cache.marker_lifetimes:
            outcome = replay_markers(layout.tree, layout.cache, layout.marks(plan.places, plan.lifetimes))
        else:
            outcome = replay_automatic(
                layout.tree, layout.cache, max(plan.lifetimes, default=self.cache.lifetime_seconds)
            )
        self.costs[plan] = outcome.cost
        return outcome

    def cost(self, plan: Plan) -> float:
        return self.costs[plan] if plan in self.costs else self.replay(plan).cost

    def best(self, point: float) -> Plan:
        """The cheapest plan, where each change must save a `point` of cost to be worth making."""
        # An automatic cache already reads text that comes first. Where that ends is known only to the piece.
        starts = (call for call in self.calls if not call.previous)
        doubt = 0 if self.cache.marker_lifetimes else _PIECE_TOKENS * sum(call.rates.input for call in starts)

        def burden(plan: Plan) -> float:
            changes = len(plan.repairs) + _PADDING_POINTS * ("longer_prefix" in plan.repairs)
            changes += bool(plan.lifetimes or plan.places is not None)
            details = (plan.places is not None) + len(plan.places or ()) + len(set(plan.lifetimes))
            longer = any(lifetime > self.sent_lifetime for lifetime in plan.lifetimes)
            least_saving = point * (changes + (details + longer) / 10) + doubt * ("stable_opening" in plan.repairs)
            return self.cost(plan) + least_saving

        repairs = self.prompts.variation.repairs
        if self.padding:
            repairs |= {"longer_prefix"}
        best = min(self._candidates(repairs), key=burden)
        for repair in sorted(repairs):
            best = min(*self._candidates(best.repairs - {repair}), best, key=burden)
        return min(Plan(), best, key=burden)

    @cached_property
    def padding(self) -> int:
        """The tokens that `longer_prefix` adds."""
        layouts = [self._layout(each) for each in {frozenset[Repair](), self.prompts.variation.repairs}]
        return max(padding_tokens(each.cache, each.tree) for each in layouts)

    @cached_property
    def sent_lifetime(self) -> int:
        """The one that most requests ask for last."""
        if not self.cache.marker_lifetimes:
            return self.cache.lifetime_seconds
        lifetimes = Counter(markers[-1].ttl_seconds for call in self.calls if (markers := call.snapshot.markers))
        return (lifetimes.most_common(1)[0][0] if lifetimes else 0) or self.cache.marker_lifetimes[0]

    @cached_property
    def is_marked(self) -> bool:
        return self.cache.marks_newest or any(call.snapshot.markers for call in self.calls)

    def _candidates(self, repairs: frozenset[Repair]) -> Iterator[Plan]:
        yield Plan(repairs)
        if not self.cache.marker_lifetimes:
            if self.cache.family == "gpt" and has_longer_lifetime(self.calls[-1].snapshot, self.sent_lifetime):
                yield Plan(repairs, None, (_EXTENDED_RETENTION_SECONDS,))
            return
        # Without times nothing shows which lifetime is needed.
        offered = (self.sent_lifetime,) if self.calls[0].snapshot.untimed_capture else self.cache.marker_lifetimes
        longest_first = sorted(offered, reverse=True)  # as providers demand of a request's markers
        if self.is_marked:
            yield from (Plan(repairs, None, pair) for pair in combinations_with_replacement(longest_first, 2))
        places = self._layout(repairs).candidates()
        for count in range(min(len(places), MAX_MARKERS) + 1):
            for chosen in combinations(places, count):
                for lifetimes in combinations_with_replacement(longest_first, count):
                    yield Plan(repairs, chosen, lifetimes)

    def _layout(self, repairs: frozenset[Repair]) -> MarkerPlaces:
        if repairs not in self._layouts:
            tree = PrefixTree(self.prompts, repairs, self.padding if "longer_prefix" in repairs else 0)
            self._layouts[repairs] = MarkerPlaces(tree, with_whole_prompts(self.cache, tree))
        return self._layouts[repairs]
