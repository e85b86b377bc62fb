"""Why a request read less than its baseline left in the cache. The first reason that fits, and never a guess."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from cacheblame.model.prompt import Block
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.search import Baseline
from cacheblame_detector.causes import markers
from cacheblame_detector.causes.reported import reported_reason
from cacheblame_detector.diff.alignment import split
from cacheblame_detector.diff.compare import Difference, comparable
from cacheblame_detector.diff.offsets import describe, marker_offsets, total_weight
from cacheblame_detector.pricing.prices import billed_usage
from cacheblame_detector.results import Reason, spell_duration
from cacheblame_detector.rules import (
    gap_seconds,
    has_lapsed,
    has_longer_lifetime,
    lifetime_seconds,
    may_have_lapsed,
    rules_for,
)

# Weight only estimates tokens, so a read within this factor of a place in the prompt may have ended there.
_SLACK = 1.25
_CONTENT = ("tools_changed", "system_changed", "messages_changed")


class Miss(NamedTuple):
    """A read that fell short, before it is priced and written up as a finding."""

    baseline: Baseline
    reason: Reason
    expected_tokens: int
    read_tokens: int
    drop: bool = False  # the read is smaller than the baseline's own read
    breaks: Sequence[Difference] = ()  # every difference inside what the baseline cached


def compacted(evidence: str) -> Reason:
    return Reason(
        "compacted",
        "",
        "The history was compacted",
        "The history was compacted, so the shorter prompt had to be cached anew",
        "Nothing to fix, unless it happens often: then compact more at a time.",
        evidence=(evidence,),
    )


def explain(old: Snapshot, new: Snapshot, breaks: list[Difference], read_weight: float, explicit: bool) -> Reason:
    """`breaks` are the differences inside what `old` cached; `read_weight` is how far the read seems to reach."""
    if has_lapsed(old, new):
        return _expired(old, new)
    if explicit and new.markers == ():
        return markers.marker_missing(new, total_weight(old))
    misplaced = _marker_reason(old, new) if explicit else None
    for difference in breaks:
        if difference.cause != "settings_changed" or not _outweighed(difference, old, breaks, read_weight, misplaced):
            return difference.reason
    return (
        misplaced
        or _server_edit(old, new)
        or _race(old, new)
        or _shortened_lifetime(old, new)
        or reported_reason(new)
        or (_expired(old, new) if may_have_lapsed(old, new) else _unexplained(old, new))
    )


def within_cached(old: Snapshot, found: list[Difference], explicit: bool) -> list[Difference]:
    """Content that changes after the last marker was never cached. A setting can reach further up than documented."""
    if not (explicit and old.markers and old.all_messages):
        return found
    end = marker_offsets(old)[-1]
    return [each for each in found if each.offset < end or each.cause not in _CONTENT]


def readable_weight(old: Snapshot, difference: Difference, explicit: bool) -> int:
    """How much of what `old` cached can still be read after a difference."""
    if not explicit:
        return difference.offset + difference.within
    return max((offset for offset in marker_offsets(old) if offset <= difference.offset), default=0)


def _outweighed(
    setting: Difference, old: Snapshot, breaks: list[Difference], read_weight: float, misplaced: Reason | None
) -> bool:
    """Whether something else accounts for the read better than a changed setting does."""
    if setting.documented and read_weight <= setting.offset * _SLACK:
        return False
    if breaks[-1].cause == "messages_changed":
        return read_weight * _SLACK >= readable_weight(old, breaks[-1], bool(old.markers))
    return misplaced is not None and read_weight > 0


def _marker_reason(old: Snapshot, new: Snapshot) -> Reason | None:
    if not (old.markers and new.markers and comparable(old, new, "messages")):
        return None
    if marker_offsets(new)[-1] < marker_offsets(old)[-1]:
        return markers.marker_behind(new)
    return markers.lookback_exceeded(old, new)


def _race(old: Snapshot, new: Snapshot) -> Reason | None:
    """A race costs only what the other request was still writing, not what it had read."""
    kept = (new.opening_usage.cache_read_tokens or 0) * _SLACK >= (old.opening_usage.cache_read_tokens or 0)
    return markers.concurrent(old, new) if kept else None


def _server_edit(old: Snapshot, new: Snapshot) -> Reason | None:
    """Documented ways in which appending to the history changes how the provider renders what came before."""
    pair = comparable(old, new, "messages")
    if not pair or not rules_for(new).needs_markers:
        return None
    history, added = pair[0].all_blocks(), split(*pair).new
    image = next((block for block in added if block.media and block.kind != "document"), None)
    if image and not any(block.media for block in history):
        return Reason(
            "messages_changed",
            "first image",
            "The first image of a conversation resets its cached history",
            "The request adds the conversation's first image, which makes the provider cache all messages anew",
            "Where images are likely, include one early, while the history is short.",
            describe(image),
        )
    if rules_for(new).strips_thinking and any(map(_is_user_text, added)):
        loop = takewhile(lambda block: not _is_user_text(block), reversed(history))
        if thinking := [block for block in loop if block.kind == "thinking"]:
            return Reason(
                "messages_changed",
                "thinking stripped",
                "The provider drops earlier thinking when the user speaks",
                f"A new user message made {new.model} drop the thinking of the tool loop before it",
                "Use a model that keeps thinking between turns, and send reminders inside tool results.",
                describe(thinking[-1]),
            )
    return None


def _is_user_text(block: Block) -> bool:
    return block.role == "user" and block.kind == "text"


def _shortened_lifetime(old: Snapshot, new: Snapshot) -> Reason | None:
    """A gateway or a billing state can turn a one-hour marker into the default, which shows only in the usage."""
    default = rules_for(old).lifetime_seconds
    billed_short = (
        old.api == "anthropic" and old.usage.cache_write_tokens and not billed_usage(old).cache_write_1h_tokens
    )
    if not (old.markers and billed_short) or (gap_seconds(old, new) or 0) <= default:
        return None
    evidence = ("The marker asked for a longer lifetime, but the write was not billed as one.",)
    return _expired(old, new, default)._replace(evidence=evidence)


def _expired(old: Snapshot, new: Snapshot, seconds: int | None = None) -> Reason:
    seconds = seconds or lifetime_seconds(old, new)
    lifetime, gap = spell_duration(seconds), spell_duration(gap_seconds(old, new) or 0)
    return Reason(
        "expired",
        "",
        "The cache expires between requests",
        f"The cache had been idle for {gap}, past its lifetime of {lifetime}",
        "Use the provider's longer lifetime where it pays, or keep the cache warm."
        if has_longer_lifetime(old, seconds)
        else "Keep the cache warm where that pays, or send related requests closer together.",
    )


def _unexplained(old: Snapshot, new: Snapshot) -> Reason:
    whole = all(comparable(old, new, section) for section in new.sections)
    evidence = []
    if None not in (old.max_tokens, new.max_tokens) and old.max_tokens != new.max_tokens:
        evidence.append(
            f"max_tokens changed from {old.max_tokens} to {new.max_tokens}, "
            "which is not documented to matter but has been seen to cause a miss"
        )
    if declared := sorted(name for name in new.settings.keys() - old.settings.keys() if new.settings[name]):
        evidence.append(f"the earlier request did not state {', '.join(declared)}")
    what = (
        "Nothing in the request accounts for the miss" if whole else "Nothing that was recorded accounts for the miss"
    )
    return Reason(
        "unexplained",
        "",
        "Misses with no visible cause",
        what + (f" ({'; '.join(evidence)})" if evidence else ""),
        "Providers sometimes evict or reroute. If it persists, send them both request ids."
        if whole
        else "Record whole requests with cacheblame.watch or cacheblame proxy to see what changes.",
    )
