"""Cuts a workload's prompts into segments, as they were sent or as they would be after repairs."""

from collections.abc import Sequence
from itertools import chain

import msgspec

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame_detector.savings.calibration import head_tokens_per_character
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.repairs import Variation
from cacheblame_detector.savings.results import Repair
from cacheblame_detector.savings.shared_text import Parts, shared_starts

TOOLS = "tools"  # the place of the last tool
_LAST_MESSAGES = 3  # those that plans put markers on


class Segment(msgspec.Struct, gc=False):
    """A stretch of a prompt."""

    key: object  # tells it from the others that follow the same prefix
    weight: int = 0  # characters
    place: str = ""  # a block's path, or a name for text that a repair splits off; empty where no marker can go
    blocks: int = 0
    positions: int = 0  # how many its blocks count as in a marker's lookback
    is_partial: bool = False  # it is only the start of the block that follows


class WorkloadPrompts:
    """What is learned once about a workload's prompts, whatever the repairs."""

    def __init__(self, calls: Sequence[ReplayCall]) -> None:
        self.calls = calls
        self.variation = Variation(calls)
        self.head_rate = head_tokens_per_character(calls)
        systems = (system.all_blocks() for system in {call.snapshot.system or EMPTY for call in calls})
        self.shared_starts = shared_starts(chain(*systems, *self.variation.openings.values()))


class Segmenter:
    def __init__(self, prompts: WorkloadPrompts, repairs: frozenset[Repair]) -> None:
        self._starts, self._variation, self._repairs = prompts.shared_starts, prompts.variation, repairs

    def tools(self, tools: Node) -> list[Segment]:
        if "stable_tools" in self._repairs:
            return [Segment(TOOLS, self._variation.fixed_tools_weight, TOOLS, 1, 1)]
        blocks = tools.all_blocks()
        return [Segment(b.fingerprint, b.weight, TOOLS if b is blocks[-1] else b.path, 1, 1) for b in blocks]

    def system(self, call: ReplayCall) -> list[Segment]:
        system = call.snapshot.system or EMPTY
        if "stable_system" in self._repairs:
            return _in_stable_order("system", self._system_in_place(call), system)
        return self._with_shared_starts(system.all_blocks())

    def moved_weight(self, call: ReplayCall) -> int:
        """Of the system text that a repair moves behind the messages."""
        if "stable_system" not in self._repairs:
            return 0
        parts = self._system_in_place(call)
        return (call.snapshot.system or EMPTY).weight - parts.stable - parts.recurring - parts.varying

    def messages(self, call: ReplayCall, is_alone: bool) -> list[Segment]:
        """If no other request can share the messages after the opening, most of them become one segment."""
        marked = [marker.index for marker in call.snapshot.markers or () if marker.section == "messages"]
        first_marked, opening = min(marked, default=call.messages.count), call.opening
        earlier, latest = list[Segment](), list[Node]()
        for node in call.messages.ancestry():
            if node.count <= opening.count:
                break
            if is_alone and len(latest) >= _LAST_MESSAGES and node.count <= first_marked:
                blocks = node.count - opening.count
                earlier.append(Segment(node.prefix, node.weight - opening.weight, "", blocks, blocks))
                break
            latest.append(node)
        return self._opening(opening) + earlier + turn_segments(latest[::-1])

    def _opening(self, opening: Node) -> list[Segment]:
        if "stable_opening" in self._repairs:
            return _in_stable_order("opening", self._variation.opening_parts[opening.prefix], opening)
        return self._with_shared_starts(self._variation.openings[opening.prefix])

    def _system_in_place(self, call: ReplayCall) -> Parts:
        parts = self._variation.parts_of_system(call)
        if not self._variation.moves_to_the_end:
            return parts
        return parts._replace(varying=0, recurring=0 if self._variation.recurring_text_moves_too else parts.recurring)

    def _with_shared_starts(self, blocks: Sequence[Block]) -> list[Segment]:
        """A segment for each block, after those for the starts that it shares with other versions of it."""
        segments = []
        for block in blocks:
            done = 0
            for key, length in self._starts.get(block.fingerprint, ()):
                segments.append(Segment(key, min(length, block.weight) - done, is_partial=True))
                done += segments[-1].weight
            segments.append(Segment(block.fingerprint, block.weight - done, block.path, 1, 1))
        return segments


def turn_segments(messages: Sequence[Node]) -> list[Segment]:
    """A run of tool calls, or of their results, counts once in a marker's lookback."""
    segments = []
    for node in messages:
        if node.blocks and node.blocks[0].role == "assistant":  # a marker is of no use inside a model's turn
            positions = len({block.kind if block.call else block.path for block in node.blocks})
            weight = node.weight - (node.parent or EMPTY).weight
            segments.append(Segment(node.prefix, weight, node.blocks[-1].path, len(node.blocks), positions))
            continue
        for block in node.blocks:
            in_run = block.call and block is not node.blocks[0] and node.blocks[0].kind == block.kind
            segments.append(Segment(block.fingerprint, block.weight, block.path, 1, 0 if in_run else 1))
    return segments


def _in_stable_order(name: str, parts: Parts, section: Node) -> list[Segment]:
    segments = [
        Segment(name, parts.stable, f"stable {name}", 1, 1),
        Segment(parts.recurring_key, parts.recurring, f"recurring {name}", 1, 1),
        Segment(section.prefix, parts.varying, f"varying {name}", 1, 1),
    ]
    return [segment for segment in segments if segment.weight > 0]
