"""Where markers can go in a tree of prompts, and which of those places are worth a replay."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from statistics import fmean

from cacheblame_detector.savings.caches import Cache
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.replay import Marks
from cacheblame_detector.savings.segments import TOOLS
from cacheblame_detector.savings.tree import ROOT, PrefixTree

# The places that move with a conversation. Other places are those of the tree's points.
PREVIOUS, NEWEST_KEPT, NEWEST = "previous", "newest kept", "newest"
_SAMPLED_STARTS = 2_000
_MAX_PLACES = 60  # of one prompt, from its start: text that many conversations share comes early
_WRITE_PREMIUM = 0.28  # what a write adds to the price of a token, over what a read takes off


class MarkerPlaces:
    """Where markers can go in one tree."""

    def __init__(self, tree: PrefixTree, cache: Cache) -> None:
        self.tree, self.cache = tree, cache
        self._points: dict[str, Sequence[int]] = {NEWEST: tree.tip}

    def marks(self, places: tuple[str, ...] | None, lifetimes: tuple[int, ...]) -> Iterable[Marks]:
        """Each request's markers under a plan."""
        if places is None:
            return (self._sent_marks(call, lifetimes) for call in self.tree.calls)
        columns = [zip(self._points_at(each), repeat(ttl)) for each, ttl in zip(places, lifetimes, strict=True)]
        return zip(*columns, strict=True) if columns else repeat((), len(self.tree.calls))

    def candidates(self) -> list[str]:
        """Those worth a replay, in the order of the prompt."""
        calls, tree = self.tree.calls, self.tree
        # The newest marker does not find the one before it if that message was rewritten, or is too far back.
        needs_previous = any(
            call.edited or call.messages.count - call.previous.messages.count >= self.cache.lookback_blocks
            for call in calls
            if call.previous
        )
        shared = self._shared_places() or [tree.place[tree.before(tree.head[-1], 0)]]
        shared = [place for place in dict.fromkeys([*shared, self._opening_place()]) if self._takes_marker(place)]
        dropping = [call.drops_last for call in calls if call.previous]
        return [*shared, *[PREVIOUS] * needs_previous, NEWEST_KEPT if 2 * sum(dropping) > len(dropping) else NEWEST]

    def _opening_place(self) -> str:
        """Where conversations' first prompts end, if that is most of what their later requests send."""
        tree = self.tree
        continued = (call.previous for call in tree.calls if call.previous)
        tips = [tree.tip[call.index] for call in continued if call.opening.count == call.messages.count]
        if not tips or 2 * fmean(tree.tokens[tip] for tip in tips) < fmean(tree.total):
            return ""
        return Counter(tree.place[tip] for tip in tips).most_common(1)[0][0]

    def _takes_marker(self, place: str) -> bool:
        """Only the last tool is worth one, and OpenAI takes none on tools."""
        return bool(place) and not place.startswith("tools[") and (place != TOOLS or self.cache.family != "gpt")

    def _shared_places(self) -> list[str]:
        """The one or two fixed places whose prefixes the most conversations share."""
        tree, seen = self.tree, set[int]()
        gains: dict[str, dict[int, float]] = defaultdict(dict)  # by place and request: tokens read, or else a loss
        starts = (call for call in tree.calls if not call.previous)
        for call in islice(starts, _SAMPLED_STARTS):
            points = [each for each in tree.ancestors(tree.tip[call.index]) if self._takes_marker(tree.place[each])]
            for point in points[-_MAX_PLACES:]:
                if self.cache.keeps(tokens := tree.tokens[point]):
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
        for start in tree.tip:
            point = start
            while point and point not in found and tree.place[point] != place:
                point = tree.parent[point]
            yield found.setdefault(start, found.get(point, point))

    def _previous_points(self) -> Iterator[int]:
        for call, tip in zip(self.tree.calls, self.tree.tip, strict=True):
            nodes = islice(call.messages.ancestry(), call.added, None) if call.previous else iter(())
            before_turn = next(nodes, None)
            yield self.tree.before(tip, call.messages.count - before_turn.count) if before_turn else ROOT

    def _sent_marks(self, call: ReplayCall, lifetimes: tuple[int, ...]) -> Marks:
        snapshot, default = call.snapshot, self.cache.marker_lifetimes[0]
        marks = []
        for marker in snapshot.markers or ():
            lifetime = lifetimes[marker.section == "messages"] if lifetimes else marker.ttl_seconds or default
            marks.append((self.tree.marked_point(call, marker), lifetime))
        if self.cache.marks_newest and snapshot.settings.get("cache_mode") != "explicit":
            stated = self.cache.marker_lifetimes[-1] if snapshot.settings.get("cache_ttl") else default
            marks.append((self.tree.tip[call.index], lifetimes[-1] if lifetimes else stated))
        return marks
