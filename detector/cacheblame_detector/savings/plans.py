"""Plans, and the search for the cheapest. A plan is a fixed rule that a programmer can write down."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, combinations_with_replacement, islice, repeat
from typing import NamedTuple

from cacheblame.providers.models import MAX_MARKERS, MINUTE
from cacheblame_detector.rules import has_longer_lifetime
from cacheblame_detector.savings.caches import Cache
from cacheblame_detector.savings.calls import Call
from cacheblame_detector.savings.replay import Marks, Outcome, replay_automatic, replay_markers
from cacheblame_detector.savings.results import Repair
from cacheblame_detector.savings.tree import ROOT, TOOLS, PrefixTree, Prompts

# The places that move with a conversation. Other places are those of the tree's points.
PREVIOUS, NEWEST_KEPT, NEWEST = "previous", "newest kept", "newest"
_SAMPLED_STARTS = 2_000
_MOST_PLACES = 60  # of one prompt, from its start: text that many conversations share comes early
_PIECE_TOKENS = 160  # in the longest piece of a message
_WRITE_PREMIUM = 0.28  # what a write adds to the price of a token, over what a read takes off
_EXTENDED_RETENTION_SECONDS = 30 * MINUTE  # what OpenAI's "24h" retention typically keeps


class Plan(NamedTuple):
    repairs: frozenset[Repair] = frozenset()
    places: tuple[str, ...] | None = None  # where the markers go; None leaves them as sent
    # One for each place. With markers as sent: one for those ahead of the messages and one for the rest, or none.
    lifetimes: tuple[int, ...] = ()


class Planner:
    """Replays plans for the requests of one workload."""

    def __init__(self, calls: Sequence[Call], cache: Cache) -> None:
        self.calls, self.cache, self.prompts = calls, cache, Prompts(calls)
        self.costs: dict[Plan, float] = {}  # of every plan that was replayed
        self._layouts: dict[frozenset[Repair], _Layout] = {}

    def tree(self, repairs: frozenset[Repair] = frozenset()) -> PrefixTree:
        return self._layout(repairs).tree

    def replay(self, plan: Plan) -> Outcome:
        layout = self._layout(plan.repairs)
        if self.cache.marker_lifetimes:
            outcome = replay_markers(layout.tree, self.cache, layout.marks(plan))
        else:
            outcome = replay_automatic(
                layout.tree, self.cache, max(plan.lifetimes, default=self.cache.lifetime_seconds)
            )
        self.costs[plan] = outcome.cost
        return outcome

    def cost(self, plan: Plan) -> float:
        return self.costs[plan] if plan in self.costs else self.replay(plan).cost

    def best(self, point: float) -> Plan:
        """The cheapest plan, where each change must save a `point` of cost to be worth making."""
        # An automatic cache already reads text that comes first. Where that ends is known only to the piece.
        doubt = 0 if self.cache.marker_lifetimes else _PIECE_TOKENS * sum(call.rates.input for call in self.calls)

        def burden(plan: Plan) -> float:
            changes = len(plan.repairs) + bool(plan.lifetimes or plan.places is not None)
            details = (plan.places is not None) + len(plan.places or ()) + len(set(plan.lifetimes))
            longer = any(lifetime > self.sent_lifetime for lifetime in plan.lifetimes)
            least_saving = point * (changes + (details + longer) / 10) + doubt * ("stable_opening" in plan.repairs)
            return self.cost(plan) + least_saving

        repairs = self.prompts.variation.repairs
        best = min(self._candidates(repairs), key=burden)
        for repair in sorted(repairs):
            best = min(*self._candidates(best.repairs - {repair}), best, key=burden)
        return min(Plan(), best, key=burden)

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
        places = self._layout(repairs).places()
        for count in range(min(len(places), MAX_MARKERS) + 1):
            for chosen in combinations(places, count):
                for lifetimes in combinations_with_replacement(longest_first, count):
                    yield Plan(repairs, chosen, lifetimes)

    def _layout(self, repairs: frozenset[Repair]) -> "_Layout":
        if repairs not in self._layouts:
            self._layouts[repairs] = _Layout(PrefixTree(self.prompts, repairs), self.cache)
        return self._layouts[repairs]


class _Layout:
    """Where markers can go in one tree."""

    def __init__(self, tree: PrefixTree, cache: Cache) -> None:
        self.tree, self._cache = tree, cache
        self._points: dict[str, Sequence[int]] = {NEWEST: tree.tip}

    def marks(self, plan: Plan) -> Iterable[Marks]:
        if plan.places is None:
            return (self._sent_marks(call, plan.lifetimes) for call in self.tree.calls)
        columns = [
            zip(self._points_at(each), repeat(ttl)) for each, ttl in zip(plan.places, plan.lifetimes, strict=True)
        ]
        return zip(*columns, strict=True) if columns else repeat((), len(self.tree.calls))

    def places(self) -> list[str]:
        """Those worth a replay, in the order of the prompt."""
        calls, tree = self.tree.calls, self.tree
        # The newest marker does not find the one before it if that message was rewritten, or is too far back.
        needs_previous = any(
            call.edited or call.messages.count - call.previous.messages.count >= self._cache.lookback_blocks
            for call in calls
            if call.previous
        )
        shared = self._shared_places() or [tree.place[tree.before(tree.head[-1], 0)]]
        shared = [place for place in shared if self._takes_marker(place)]
        dropping = [call.drops_last for call in calls if call.previous]
        return [*shared, *[PREVIOUS] * needs_previous, NEWEST_KEPT if 2 * sum(dropping) > len(dropping) else NEWEST]

    def _takes_marker(self, place: str) -> bool:
        """Only the last tool is worth one, and OpenAI takes none on tools."""
        return bool(place) and not place.startswith("tools[") and (place != TOOLS or self._cache.family != "gpt")

    def _shared_places(self) -> list[str]:
        """The one or two fixed places whose prefixes the most conversations share."""
        tree, seen = self.tree, set[int]()
        gains: dict[str, dict[int, float]] = defaultdict(dict)  # by place and request: tokens read, or else a loss
        starts = (call for call in tree.calls if not call.previous)
        for call in islice(starts, _SAMPLED_STARTS):
            points = [each for each in tree.ancestors(tree.tip[call.index]) if self._takes_marker(tree.place[each])]
            for point in points[-_MOST_PLACES:]:
                if (tokens := tree.tokens[point]) >= self._cache.minimum_tokens:
                    gains[tree.place[point]][call.index] = tokens if point in seen else -tokens
            seen.update(points)

        def gain(*places: str) -> float:
            total = 0.0
            for index in {index for place in places for index in gains[place]}:
                amounts = [gains[place].get(index, 0) for place in places]
                read = max(0, *amounts)
                total += read - _WRITE_PREMIUM * max(-min(amounts) - read, 0)
            return total

        first = max(gains, key=gain, default=None)
        if first is None or gain(first) <= 0:
            return []
        second = max(gains, key=lambda place: gain(first, place))
        chosen = [first, second] if gain(first, second) > 1.01 * gain(first) else [first]
        return sorted(chosen, key=lambda place: sum(map(abs, gains[place].values())) / len(gains[place]))

    def _points_at(self, place: str) -> Sequence[int]:
        if place not in self._points:
            moving = {
                PREVIOUS: self._previous_points(),
                NEWEST_KEPT: (self.tree.before(tip, 1) for tip in self.tree.tip),
            }
            self._points[place] = list(moving.get(place) or self._fixed_points(place))
        return self._points[place]

    def _fixed_points(self, place: str) -> Iterator[int]:
        tree, found = self.tree, dict[int, int]()
        for start in tree.tip if place.startswith("messages") or place.endswith("opening") else tree.head:
            point = start
            while point and point not in found and tree.place[point] != place:
                point = tree.parent[point]
            yield found.setdefault(start, found.get(point, point))

    def _previous_points(self) -> Iterator[int]:
        for call, tip in zip(self.tree.calls, self.tree.tip, strict=True):
            nodes = islice(call.messages.ancestry(), call.added, None) if call.previous else iter(())
            before_turn = next(nodes, None)
            yield self.tree.before(tip, call.messages.count - before_turn.count) if before_turn else ROOT

    def _sent_marks(self, call: Call, lifetimes: tuple[int, ...]) -> Marks:
        snapshot, default = call.snapshot, self._cache.marker_lifetimes[0]
        marks = []
        for marker in snapshot.markers or ():
            lifetime = lifetimes[marker.section == "messages"] if lifetimes else marker.ttl_seconds or default
            marks.append((self.tree.marked_point(call, marker), lifetime))
        if self._cache.marks_newest and snapshot.settings.get("cache_mode") != "explicit":
            stated = self._cache.marker_lifetimes[-1] if snapshot.settings.get("cache_ttl") else default
            marks.append((self.tree.tip[call.index], lifetimes[-1] if lifetimes else stated))
        return marks
