"""Misses that come from where the cache markers are, or from when the request was sent."""

from itertools import groupby

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.diff.alignment import is_model_output
from cacheblame_detector.diff.offsets import blocks_between, describe_at, marker_offsets, total_weight
from cacheblame_detector.results import Reason
from cacheblame_detector.rules import gap_seconds, rules_for

_TOOL_BLOCKS = ("tool_use", "tool_result")
_UNKNOWN_DURATION_MS = 1_000  # few long prompts are answered sooner, so a request this close cannot have waited


def marker_missing(new: Snapshot, reusable: int) -> Reason:
    return Reason(
        "marker_missing",
        "",
        "Requests carry no cache marker",
        "The request repeats an earlier prompt but has no cache marker",
        "Put a cache marker on the last system block and on the last block of the newest message.",
        describe_at(new, reusable),
    )


def marker_behind(new: Snapshot) -> Reason:
    location = describe_at(new, marker_offsets(new)[-1])
    return Reason(
        "marker_misplaced",
        "behind",
        "The cache marker does not follow the conversation",
        f"The last cache marker is on {location}, so the history after it is paid for in full",
        "Move a cache marker to the last block of the newest message on every request.",
        location,
    )


def marker_on_changing_block(new: Snapshot, reusable: int) -> Reason:
    location = describe_at(new, reusable)
    return Reason(
        "marker_misplaced",
        "changing",
        "No cache marker ends the shared part of the prompt",
        f"The prompt repeats up to {location}, but no cache marker ends it there",
        "Put a cache marker on the last block that stays the same between requests.",
        location,
    )


def below_minimum(new: Snapshot, minimum: int) -> Reason:
    return Reason(
        "below_minimum",
        new.model,
        f"The prefix is too short for {new.model} to cache",
        f"The marked prefix is under the {minimum:,} tokens that {new.model} needs to cache anything",
        f"Lengthen the stable prefix to {minimum:,} tokens, or use a model with a lower minimum.",
        describe_at(new, marker_offsets(new)[-1]),
    )


def lookback_exceeded(old: Snapshot, new: Snapshot) -> Reason | None:
    """For a request that only appends, with a marker past the old one's last."""
    reach = rules_for(new).lookback_blocks
    entry = marker_offsets(old)[-1]
    nearest = min(offset for offset in marker_offsets(new) if offset >= entry)
    kinds = [block.kind for block in blocks_between(new, entry, nearest)]
    if new.host == "api.anthropic.com":  # there a run of tool calls, or of results, counts once
        steps = sum(1 if kind in _TOOL_BLOCKS else len(list(run)) for kind, run in groupby(kinds))
    else:
        steps = len(kinds)
    if reach is None or steps < reach:
        return None
    return Reason(
        "lookback_exceeded",
        "",
        "The cache marker jumps too far in one request",
        f"The nearest marker is {steps} blocks past the cached prefix, and the provider looks back only {reach}",
        "Keep a second marker where the previous request had its last one.",
        describe_at(new, nearest),
    )


def concurrent(old: Snapshot, new: Snapshot) -> Reason | None:
    gap = gap_seconds(old, new)
    if gap is None or gap * 1000 >= (_UNKNOWN_DURATION_MS if old.duration_ms is None else old.duration_ms):
        return None
    if old.duration_ms is None and not new.all_messages:
        return None
    if new.all_messages and any(map(is_model_output, blocks_between(new, total_weight(old), total_weight(new)))):
        return None  # it holds the old request's answer, so it waited for it
    return Reason(
        "concurrent",
        "",
        "Parallel requests start before the cache is written",
        "The request started while the one that was writing the same prefix had not answered yet",
        "Send one request first, and the rest once its response has begun.",
        evidence=(f"It started {gap:.2f} seconds after that request.",),
    )
