"""A workload's prompts as one tree of prefixes, as they were sent or as they would be after repairs."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from cacheblame.model.prompt import EMPTY, Block, Marker, Node
from cacheblame_detector.savings.calibration import head_tokens_per_character, head_weight
from cacheblame_detector.savings.calls import Call
from cacheblame_detector.savings.repairs import Variation, scope_of, settings_of
from cacheblame_detector.savings.results import Repair
from cacheblame_detector.savings.shared_text import Parts, shared_starts

ROOT = 0
TOOLS = "tools"  # the place of the last tool
_LAST_MESSAGES = 3  # those that plans put markers on
# A history that is no longer trimmed must still be cut now and then: when it has grown by this much.
_MOST_HISTORY_GROWTH = 1.5
_SAFE_CONTEXT_TOKENS = 150_000

# A stretch of a prompt: what tells it from others, its characters, its place, its number of blocks, and
# how many positions those count as in a marker's lookback.
# The place is a block's path, or a name for text that a repair splits off. It is empty where no marker can go.
Segment = tuple[object, int, str, int, int]


class Prompts:
    """What all trees of one workload are built from."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.variation = Variation(calls)
        self.head_rate = head_tokens_per_character(calls)
        systems = (system.all_blocks() for system in {call.snapshot.system or EMPTY for call in calls})
        self.shared_starts = shared_starts(chain(*systems, *self.variation.openings.values()))


class PrefixTree:
    """Each point is a prefix of some prompt. Points are numbered from the root, and a parent's number is lower."""

    def __init__(self, prompts: Prompts, repairs: frozenset[Repair] = frozenset()) -> None:
        self.calls, self.repairs = prompts.calls, repairs
        self._prompts, self._variation = prompts, prompts.variation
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

    def marked_point(self, call: Call, marker: Marker) -> int:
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
                    head = known[tools_key] = self._add_head(ROOT, [((scope, first), 0, "", 0, 0), *self._tools(tools)])
                early = settings and settings_of(call, "system")
                head = known[key] = self._add_head(
                    head, [(early, 0, "", 0, 0), *self._system(call), (settings, 0, "", 0, 0)]
                )
            heads.append(head)
        return heads

    def _add_head(self, point: int, segments: Sequence[Segment]) -> int:
        tokens = self._prompts.head_rate * sum(segment[1] for segment in segments)
        return self._extend(point, segments, self.tokens[point] + round(tokens))

    def _tools(self, tools: Node) -> list[Segment]:
        if "stable_tools" in self.repairs:
            return [(TOOLS, self._variation.fixed_tools_weight, TOOLS, 1, 1)]
        blocks = tools.all_blocks()
        return [(each.fingerprint, each.weight, TOOLS if each is blocks[-1] else each.path, 1, 1) for each in blocks]

    def _system(self, call: Call) -> list[Segment]:
        system = call.snapshot.system or EMPTY
        if "stable_system" not in self.repairs:
            return self._segments(system.all_blocks())
        return _in_stable_order("system", self._system_in_place(call), system)

    def _system_in_place(self, call: Call) -> Parts:
        """The parts of a repaired system prompt that do not move behind the messages."""
        parts = self._variation.parts_of_system(call)
        if not self._variation.moves_to_the_end:
            return parts
        return parts._replace(varying=0, recurring=0 if self._variation.recurring_text_moves_too else parts.recurring)

    def _add_messages(self) -> None:
        starts = Counter(self._start_of(call) for call in self.calls if not self._continues(call))
        longest = max(_SAFE_CONTEXT_TOKENS, *(call.tokens for call in self.calls))
        for call in self.calls:
            head, messages, previous = self.head[call.index], call.messages, call.previous
            tokens = max(call.tokens - round(self._prompts.head_rate * head_weight(call)), 0)
            point, end, segments = head, self.tokens[head] + tokens, None
            if previous and self._continues(call):
                added = list(islice(messages.ancestry(), call.added))[::-1]
                point, segments = self.before(self.tip[previous.index], call.drops_last), self._turns(added)
                if "append_only" in self.repairs:
                    end = self.tokens[point] + tokens * sum(each[1] for each in segments) // max(messages.weight, 1)
                    if end > min(_MOST_HISTORY_GROWTH * call.tokens, longest):
                        point, end, segments = head, self.tokens[head] + tokens, None
            if segments is None:
                segments = self._opening(call.opening) + self._history(call, alone=starts[self._start_of(call)] <= 1)
            self.tip.append(self._extend(point, segments, end))
            self.total.append(max(end + self._moved_tokens(call), self.tokens[self.tip[-1]]))

    def _start_of(self, call: Call) -> tuple[int, int]:
        return self.head[call.index], call.opening.prefix

    def _continues(self, call: Call) -> bool:
        """Whether its prompt begins, in this tree, with the whole prompt of the request before it."""
        previous = call.previous
        if previous is None or self.head[previous.index] != self.head[call.index]:
            return False
        return "append_only" in self.repairs if call.edited else previous.opening.prefix == call.opening.prefix

    def _moved_tokens(self, call: Call) -> int:
        if "stable_system" not in self.repairs:
            return 0
        parts = self._system_in_place(call)
        moved = (call.snapshot.system or EMPTY).weight - parts.stable - parts.recurring - parts.varying
        return round(self._prompts.head_rate * moved)

    def _opening(self, opening: Node) -> list[Segment]:
        if "stable_opening" in self.repairs:
            return _in_stable_order("opening", self._variation.opening_parts[opening.prefix], opening)
        return self._segments(self._variation.openings[opening.prefix])

    def _history(self, call: Call, alone: bool) -> list[Segment]:
        """The messages after the opening. Those that no other request can share become one segment."""
        marked = [marker.index for marker in call.snapshot.markers or () if marker.section == "messages"]
        first_marked, opening, nodes = min(marked, default=call.messages.count), call.opening, list[Node]()
        for node in call.messages.ancestry():
            if node.count <= opening.count:
                break
            if alone and len(nodes) >= _LAST_MESSAGES and node.count <= first_marked:
                blocks = node.count - opening.count
                return [(node.prefix, node.weight - opening.weight, "", blocks, blocks), *self._turns(nodes[::-1])]
            nodes.append(node)
        return self._turns(nodes[::-1])

    def _turns(self, nodes: Sequence[Node]) -> list[Segment]:
        segments: list[Segment] = []
        for node in nodes:
            if node.blocks and node.blocks[0].role == "assistant":  # a marker is of no use inside a model's turn
                positions = len({block.kind if block.call else block.path for block in node.blocks})
                weight = node.weight - (node.parent or EMPTY).weight
                segments.append((node.prefix, weight, node.blocks[-1].path, len(node.blocks), positions))
                continue
            for block in node.blocks:
                # A run of tool calls, or of their results, counts once in a marker's lookback.
                in_run = block.call and block is not node.blocks[0] and node.blocks[0].kind == block.kind
                segments.append((block.fingerprint, block.weight, block.path, 1, 0 if in_run else 1))
        return segments

    def _segments(self, blocks: Sequence[Block]) -> list[Segment]:
        """A segment for each block, after those for the starts that it shares with other versions of it."""
        segments: list[Segment] = []
        for block in blocks:
            done = 0
            for key, length in self._prompts.shared_starts.get(block.fingerprint, ()):
                segments.append((key, min(length, block.weight) - done, "", 0, 0))
                done = min(length, block.weight)
            segments.append((block.fingerprint, block.weight - done, block.path, 1, 1))
        return segments

    def _extend(self, point: int, segments: Sequence[Segment], end_tokens: int) -> int:
        """Follows the segments from a point. New points share the tokens that are left by their characters."""
        left, start = sum(segment[1] for segment in segments), point
        for key, weight, place, blocks, positions in segments:
            known = self._points.setdefault(hash((start, key)), len(self.parent))
            if known == len(self.parent):
                tokens = self.tokens[point]
                self.parent.append(point)
                self.tokens.append(tokens + (max(end_tokens - tokens, 0) * weight // left if left > 0 else 0))
                self.place.append(place)
                self.blocks.append(self.blocks[point] + blocks)
                self.position.append(self.position[point] + positions)
            point, left = known, left - weight
            if blocks or isinstance(key, tuple):  # a block's shared starts do not count in the key of the whole block
                start = point
        return point


def _in_stable_order(name: str, parts: Parts, section: Node) -> list[Segment]:
    segments = [
        (name, parts.stable, f"stable {name}", 1, 1),
        (parts.recurring_key, parts.recurring, f"recurring {name}", 1, 1),
        (section.prefix, parts.varying, f"varying {name}", 1, 1),
    ]
    return [segment for segment in segments if segment[1] > 0]
