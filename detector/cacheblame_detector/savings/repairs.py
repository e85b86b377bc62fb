"""What keeps changing in a workload's requests, and how its prompts would look without that."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import islice, pairwise
from statistics import median
from typing import get_args

from cacheblame.model.chunks import sized_checksums
from cacheblame.model.prompt import EMPTY, Node, Section
from cacheblame_detector.diff.compare import INVALIDATES
from cacheblame_detector.rules import rules_for
from cacheblame_detector.savings.calibration import sized_opening
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.results import Repair
from cacheblame_detector.savings.shared_text import MIN_DOCUMENT_SIZE, Parts, checksums_of, sort_by_recurrence

REPAIRS: tuple[Repair, ...] = get_args(Repair)  # in the order of the prompt
_MIN_CHANGES = 2  # one change is an edit or a release, and there is nothing left to repair
_MAX_TOOL_GROWTH = 2  # beyond this, the tools are named after tenants or the like, and no list holds them all
_MIN_MOVED_SHARE = 0.8  # of the dropped text: less is a new retrieval that overlaps the last one
_SMALL_TEXT = 400  # characters that can be sent uncached with every request at no cost to speak of


def scope_of(call: ReplayCall) -> tuple[tuple[str, str], ...]:
    """Which cache a request reaches."""
    scope = call.snapshot.scope | {"endpoint": call.snapshot.host, "service_tier": None}
    return tuple((name, str(value)) for name, value in sorted(scope.items()) if value)


def settings_of(call: ReplayCall, section: Section | None = None) -> tuple[tuple[str, str], ...]:
    """The settings that enter the cache key: all of them, or those that do so ahead of one section."""
    return tuple(
        (name, str(value))
        for name, value in call.snapshot.settings.items()
        if value and name in INVALIDATES and section in (None, INVALIDATES[name])
        if name != "effort" or value != rules_for(call.snapshot).default_effort
    )


def moved_document_weight(call: ReplayCall) -> int:
    """Of a document that was taken out of the previous question and put into the newest one."""
    if not (call.previous and call.edited):
        return 0
    dropped = _last_parts(call.previous.messages) - _last_parts(call.messages, skip=call.added)
    moved = sum(size for _, size in dropped & _last_parts(call.messages))
    return moved if moved >= max(MIN_DOCUMENT_SIZE, _MIN_MOVED_SHARE * sum(size for _, size in dropped)) else 0


def _last_parts(messages: Node, skip: int = 0) -> set[tuple[int, int]]:
    """The checksums and sizes in two messages, since a document may have a message of its own ahead of the question."""
    blocks = (block for node in islice(messages.ancestry(), skip, skip + 2) for block in node.blocks)
    return {part for block in blocks for part in sized_checksums(checksums_of(block))}


_VERSIONS: dict[Repair, Callable[[ReplayCall], Hashable]] = {
    "one_scope": scope_of,
    "stable_tools": lambda call: (call.snapshot.tools or EMPTY).prefix,
    "stable_system": lambda call: (call.snapshot.system or EMPTY).prefix,
    "stable_settings": settings_of,
    "stable_opening": lambda call: call.opening.prefix,
}


class Variation:
    """What varies among calls that are linked to those that they continue."""

    def __init__(self, calls: Sequence[ReplayCall]) -> None:
        self.calls = calls
        first_calls = {call.opening.prefix: call for call in reversed(calls)}
        self.openings = {prefix: sized_opening(call) for prefix, call in first_calls.items()}
        # For each repair, the pairs of requests between which its part of the prompt changed.
        self.changes: dict[Repair, list[tuple[ReplayCall, ReplayCall]]] = {
            "append_only": [(call.previous, call) for call in calls if call.previous and call.edited]
        }
        for repair, version_of in _VERSIONS.items():
            versions = pairwise(zip(calls, map(version_of, calls), strict=True))
            self.changes[repair] = [(old, new) for (old, before), (new, after) in versions if before != after]

    @cached_property
    def repairs(self) -> frozenset[Repair]:
        """Those that are worth a replay."""
        found = set(filter(self._recurs, self.changes))
        if "stable_system" in found and not _has_shared_text(self.system_parts):
            found.remove("stable_system")
        if "stable_opening" in found and not _has_shared_text(self.opening_parts, MIN_DOCUMENT_SIZE // 2):
            found.remove("stable_opening")
        return frozenset(found)

    @cached_property
    def system_parts(self) -> dict[int, Parts]:
        systems = {call.snapshot.system or EMPTY for call in self.calls}
        return sort_by_recurrence({system.prefix: system.all_blocks() for system in systems})

    @cached_property
    def opening_parts(self) -> dict[int, Parts]:
        return sort_by_recurrence(self.openings)

    def parts_of_system(self, call: ReplayCall) -> Parts:
        return self.system_parts[(call.snapshot.system or EMPTY).prefix]

    @cached_property
    def moves_to_the_end(self) -> bool:
        """Whether varying system text goes behind the conversation. If not, it goes behind the stable system text."""
        return self.varying_text_is_short or self._changes_in_conversations(_VERSIONS["stable_system"])

    @cached_property
    def varying_text_is_short(self) -> bool:
        return median(parts.varying for parts in self.system_parts.values()) <= _SMALL_TEXT

    @cached_property
    def recurring_text_moves_too(self) -> bool:
        return self._changes_in_conversations(lambda call: self.parts_of_system(call).recurring_key)

    @cached_property
    def fixed_tools_weight(self) -> int:
        """Of one list that serves every request."""
        lists = {call.snapshot.tools or EMPTY for call in self.calls}
        weights: dict[str, int] = {}
        for block in (block for tools in lists for block in tools.all_blocks()):
            weights[block.name] = max(block.weight, weights.get(block.name, 0))
        longest = max(tools.weight for tools in lists)
        return sum(weights.values()) if sum(weights.values()) <= _MAX_TOOL_GROWTH * longest else longest

    def _recurs(self, repair: Repair) -> bool:
        changes = self.changes[repair]
        if len(changes) < _MIN_CHANGES or not (version_of := _VERSIONS.get(repair)):
            return len(changes) >= _MIN_CHANGES
        # Two versions that never meet in a conversation are two agents, or a release that is rolling out.
        if len({version_of(call) for change in changes for call in change}) > 2:
            return True
        return any(version_of(call) != version_of(call.previous) for call in self.calls if call.previous)

    def _changes_in_conversations(self, version_of: Callable[[ReplayCall], Hashable]) -> bool:
        changed = [version_of(call) != version_of(call.previous) for call in self.calls if call.previous]
        return sum(changed) > len(changed) / 10


def _has_shared_text(versions: dict[int, Parts], least: int = 0) -> bool:
    return len(versions) > 1 and median(parts.stable + parts.recurring for parts in versions.values()) > least
