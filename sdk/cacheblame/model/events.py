"""Budget events: derived by the detector, or reported by an application."""

from typing import Literal, get_args

import msgspec

from cacheblame.model.prompt import Count, Label
from cacheblame.model.snapshot import CompactionLevel

EventKind = Literal[
    "tool_result_oversized",
    "message_oversized",
    "tool_result_empty",
    "tool_description_oversized",
    "tool_result_persisted",
    "tool_result_rewritten",
    "context_near_limit",
    "compaction",
    "memory_extraction",
]
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)

_MAX_RESERVED_OUTPUT = 20_000


class BudgetEvent(msgspec.Struct, frozen=True, kw_only=True):
    kind: EventKind
    tool: Label | None = None
    location: Label | None = None
    size: Count | None = None  # characters; tokens for context_near_limit and compaction
    limit: Count | None = None
    level: CompactionLevel | None = None
    # Events of a project with the same identity are one event, which belongs to the earliest request.
    identity: int = 0


class Limits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A project's budget, in characters unless named otherwise. A limit is exceeded, not met."""

    tool_result: Count = 50_000
    message: Count = 200_000
    tool_description: Count = 2_048
    context_buffer_tokens: Count = 13_000
    context_window_tokens: Count | None = None  # for models whose window is not known
    tools: dict[Label, Count] = {}  # `tool_result` for single tools

    def compaction_line(self, window_tokens: int, max_tokens: int | None) -> int:
        """The context size at which an agent should compact."""
        reserved = min(max_tokens or _MAX_RESERVED_OUTPUT, _MAX_RESERVED_OUTPUT)
        return window_tokens - reserved - self.context_buffer_tokens
