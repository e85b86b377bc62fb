"""A workload's prompts as one tree of prefixes, as they were sent or as they would be after repairs."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from cacheblame.model.prompt import EMPTY, Marker
from cacheblame_detector.savings.calibration import head_weight
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.repairs import moved_document_weight, scope_of, settings_of
from cacheblame_detector.savings.results import Repair
from cacheblame_detector.savings.segments import Segment, Segmenter, WorkloadPrompts, turn_segments

ROOT = 0
# A history that is no longer trimmed must still be cut now and then: when it has grown by this much.
_MAX_HISTORY_GROWTH = 1.5
_SAFE_CONTEXT_TOKENS = 150_000


class PrefixTree:
    """Each point is a prefix of some prompt. Points are numbered from the root, and a parent's number is lower."""

    def __init__(self, prompts: WorkloadPrompts, repairs: frozenset[Repair] = frozenset(), padding: int = 0) -> None:
        """`padding` is the tokens of fixed text that every prompt gains at its start."""
        self.calls, self.repairs, self._padding = prompts.calls, repairs, padding
        self._head_rate, self._segmenter = prompts.head_rate, Segmenter(prompts, repairs)
        self._points: dict[int, int] = {}
        # By point:
        self.parent = array("i", [ROOT])
        self.tokens = [0]
        self.place = [""]
        self.blocks = array("i", [0])  # how many lead up to it
        self.position = array("i", [0])  # the same as a marker's lookback counts them
        # By call:
        self.head = self._heads()  # the end of the tools and system prompt
        self.tip = array("i")  # the end of the messages
        self.total = array("q")  # its tokens, with text that a repair moved behind the messages
        self._add_messages()
        self._points.clear()

    def ancestors(self, point: int) -> Iterator[int]:
        while point:
            yield point
            point = self.parent[point]

    def before(self, point: int, blocks: int) -> int:
        """The nearest point that can take a marker, at least this many blocks back."""
        limit = self.blocks[point] - blocks
        while point and (self.blocks[point] > limit or not self.place[point]):
            point = self.parent[point]
        return point

    def marked_point(self, call: ReplayCall, marker: Marker) -> int:
        """Where a marker that was sent falls in this tree."""
        system, head = (call.snapshot.system or EMPTY).count, self.head[call.index]
        if marker.section == "messages":
            return self.before(self.tip[call.index], call.messages.count - 1 - marker.index)
        if marker.section == "tools":
            return self.before(head, system + (call.snapshot.tools or EMPTY).count - 1 - marker.index)
        return self.before(head, 0 if "stable_system" in self.repairs else system - 1 - marker.index)

    def _heads(self) -> "array[int]":
        known: dict[object, int] = {}
        heads = array("i")
        for call in self.calls:
            scope = () if "one_scope" in self.repairs else scope_of(call)
            settings = () if "stable_settings" in self.repairs else settings_of(call)
            tools, system = call.snapshot.tools or EMPTY, call.snapshot.system or EMPTY
            if (head := known.get(key := (scope, settings, tools.id, system.id))) is None:
                # OpenAI's settings come first in its cache key. Elsewhere each comes ahead of one section.
                first = settings if call.snapshot.api.startswith("openai") else ()
                if (head := known.get(tools_key := (scope, first, tools.id))) is None:
                    start = self._extend(ROOT, [Segment((scope, first), weight=1)], self._padding)
                    head = known[tools_key] = self._add_head(start, self._segmenter.tools(tools))
                early = settings and settings_of(call, "system")
                segments = [Segment(early), *self._segmenter.system(call), Segment(settings)]
                head = known[key] = self._add_head(head, segments)
            heads.append(head)
        return heads

    def _add_head(self, point: int, segments: Sequence[Segment]) -> int:
        return self._extend(point, segments, self.tokens[point] + round(self._head_rate * _weight(segments)))

    def _add_messages(self) -> None:
        starts = Counter(self._start_of(call) for call in self.calls if not self._continues(call))
        longest = max(_SAFE_CONTEXT_TOKENS, *(call.tokens for call in self.calls))
        for call in self.calls:
            head, messages, previous = self.head[call.index], call.messages, call.previous
            tokens = max(call.tokens - round(self._head_rate * head_weight(call)), 0)
            point, end, segments = head, self.tokens[head] + tokens, None
            if previous and self._continues(call):
                added = list(islice(messages.ancestry(), call.added))[::-1]
                point, segments = self.before(self.tip[previous.index], call.drops_last), turn_segments(added)
                if "append_only" in self.repairs:
                    new_weight = max(_weight(segments) - moved_document_weight(call), 0)
                    end = self.tokens[point] + tokens * new_weight // max(messages.weight, 1)
                    if end > min(_MAX_HISTORY_GROWTH * call.tokens, longest):
                        point, end, segments = head, self.tokens[head] + tokens, None
            if segments is None:
                segments = self._segmenter.messages(call, is_alone=starts[self._start_of(call)] <= 1)
            self.tip.append(self._extend(point, segments, end))
            moved = round(self._head_rate * self._segmenter.moved_weight(call))
            self.total.append(max(end + moved, self.tokens[self.tip[-1]]))

    def _start_of(self, call: ReplayCall) -> tuple[int, int]:
        return self.head[call.index], call.opening.prefix

    def _continues(self, call: ReplayCall) -> bool:
        """Whether its prompt begins, in this tree, with the whole prompt of the request before it."""
        previous = call.previous
        if previous is None or self.head[previous.index] != self.head[call.index]:
            return False
        return "append_only" in self.repairs if call.edited else previous.opening.prefix == call.opening.prefix

    def _extend(self, point: int, segments: Sequence[Segment], end_tokens: int) -> int:
        """Follows the segments from a point. New points share the tokens that are left by their characters."""
        left, block_start = _weight(segments), point
        for segment in segments:
            following = self._points.setdefault(hash((block_start, segment.key)), len(self.parent))
            if following == len(self.parent):
                tokens = self.tokens[point]
                self.parent.append(point)
                self.tokens.append(tokens + (max(end_tokens - tokens, 0) * segment.weight // left if left > 0 else 0))
                self.place.append(segment.place)
                self.blocks.append(self.blocks[point] + segment.blocks)
                self.position.append(self.position[point] + segment.positions)
            point, left = following, left - segment.weight
            if not segment.is_partial:  # so that a block is found again however its start is divided
                block_start = point
        return point


def _weight(segments: Sequence[Segment]) -> int:
    return sum(segment.weight for segment in segments)
