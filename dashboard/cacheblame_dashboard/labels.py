"""The label and colour of each owner, budget event and limit."""

from cacheblame_detector.results import owner_of

# After Okabe and Ito's colours, which colour-blind readers tell apart, in tones that suit both themes.
BLUE, SKY, GREEN, YELLOW = "#2f7fd1", "#6cbcec", "#12a07c", "#d9c93f"
ORANGE, VERMILION, PINK, INDIGO, GREY = "#eba21d", "#dd5a1c", "#cc79a7", "#6a55c2", "#8d95a5"

OWNERS = {
    "app": ("Caused by the application", VERMILION),
    "idle": ("Caused by idle time", SKY),
    "expected": ("Expected, so not counted as lost", GREY),
    "provider": ("Caused by the provider or server", INDIGO),
    "unknown": ("No cause was found", PINK),
}

EVENTS: dict[str, tuple[str, str]] = {
    "tool_result_oversized": ("Oversized result", VERMILION),
    "message_oversized": ("Oversized turn", ORANGE),
    "tool_result_empty": ("Empty result", GREY),
    "tool_description_oversized": ("Long description", YELLOW),
    "tool_result_persisted": ("Saved to disk", GREEN),
    "tool_result_rewritten": ("Rewritten result", PINK),
    "context_near_limit": ("Context near limit", INDIGO),
    "compaction": ("Compaction", BLUE),
    "memory_extraction": ("Memory extraction", SKY),
}

INPUT_KINDS = {
    "cache_read_tokens": ("Read from cache", BLUE),
    "cache_write_tokens": ("Written to cache", ORANGE),
    "input_tokens": ("Uncached", GREY),
}

TOKEN_FLOW_COLOURS = {
    "read": BLUE,
    "first_seen": GREEN,
    "idle_too_long": SKY,
    "broken_by_change": VERMILION,
    "never_cached": ORANGE,
    "written_never_read": YELLOW,
    "missed_by_provider": INDIGO,
    "unknown": GREY,
}

CONTEXT_PARTS = {
    "system": ("System prompt", INDIGO),
    "tools": ("Tools", SKY),
    "history": ("History", GREEN),
    "results": ("Tool results", ORANGE),
}

LIMITS = {
    "tool_result": ("One tool result", "characters"),
    "message": ("All results of one turn", "characters"),
    "tool_description": ("A tool's description", "characters"),
    "context_buffer_tokens": ("Buffer before compaction", "tokens"),
    "context_window_tokens": ("Context window", "tokens, where the model's is unknown"),
}


def cause_colour(cause: str) -> str:
    return OWNERS[owner_of(cause)][1]
