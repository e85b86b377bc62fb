"""The reasons for a miss that the requests show, or that someone reports. The first that fits is given."""

from collections.abc import Sequence
from typing import NamedTuple

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.search import Baseline
from cacheblame_detector.causes import markers
from cacheblame_detector.causes.cache_state import marked_but_not_billed
from cacheblame_detector.causes.server_edits import documented_edit
from cacheblame_detector.diff.compare import Difference, comparable, differences
from cacheblame_detector.diff.offsets import SLACK, marker_offsets, total_weight
from cacheblame_detector.formatting import spell_duration
from cacheblame_detector.results import Reason
from cacheblame_detector.rules import gap_seconds, has_lapsed, has_longer_lifetime, lifetime_seconds

_CONTENT = ("tools_changed", "system_changed", "messages_changed")


class Miss(NamedTuple):
    """A read that fell short, before it is priced and written up as a finding."""

    baseline: Baseline
    reason: Reason
    expected_tokens: int
    read_tokens: int
    drop: bool = False  # the read is smaller than the baseline's own read
    breaks: Sequence[Difference] = ()  # every difference inside what the baseline cached
    paid_by: Snapshot | None = None  # an earlier attempt at the request, if that is what missed


def compacted(evidence: str) -> Reason:
    return Reason(
        "compacted",
        "",
        "The history was compacted",
        "The history was compacted, so the shorter prompt had to be cached anew",
        "Nothing to fix, unless it happens often: then compact more at a time.",
        evidence=(evidence,),
    )


def expired(old: Snapshot, new: Snapshot) -> Reason:
    seconds, gap = lifetime_seconds(old, new), gap_seconds(old, new)
    return Reason(
        "expired",
        "",
        "The cache expires between requests",
        f"The cache had been idle for {spell_duration(gap)}, past its lifetime of {spell_duration(seconds)}"
        if gap
        else f"The log lost this request's time, but shows a pause around it of over {spell_duration(seconds)}",
        "Use the provider's longer lifetime where it pays, or keep the cache warm."
        if has_longer_lifetime(old, seconds)
        else "Keep the cache warm where that pays, or send related requests closer together.",
    )


def visible_reason(
    old: Snapshot, new: Snapshot, breaks: list[Difference], read_weight: float, explicit: bool
) -> Reason | None:
    """`breaks` are the differences inside what `old` cached; `read_weight` is how far the read seems to reach."""
    if has_lapsed(old, new):
        return expired(old, new)
    if explicit and new.markers == ():
        return markers.marker_missing(new, total_weight(old))
    if breaks and breaks[0].cause != "settings_changed":
        return breaks[0].reason
    misplaced = _marker_reason(old, new, explicit)
    for difference in breaks:
        if difference.cause != "settings_changed" or not _outweighed(difference, old, breaks, read_weight, misplaced):
            return difference.reason
    return misplaced or documented_edit(old, new) or _race(old, new)


def within_cached(old: Snapshot, found: list[Difference], explicit: bool) -> list[Difference]:
    """Content that changes after the last marker was never cached. A setting can reach further up than documented."""
    if not (explicit and old.markers and old.all_messages):
        return found
    end = marker_offsets(old)[-1]
    return [each for each in found if each.offset < end or each.cause not in _CONTENT]


def cached_weight(old: Snapshot, explicit: bool) -> int:
    return max(marker_offsets(old), default=0) if explicit else total_weight(old)


def readable_weight(old: Snapshot, new: Snapshot, explicit: bool) -> int:
    """How much of what `old` cached `new` can read, going by the requests alone."""
    reach = [_readable_after(old, difference, explicit) for difference in differences(old, new)]
    return min([*reach, cached_weight(old, explicit)])


def _readable_after(old: Snapshot, difference: Difference, explicit: bool) -> int:
    if not explicit:
        return difference.offset + difference.within
    return max((offset for offset in marker_offsets(old) if offset <= difference.offset), default=0)


def _outweighed(
    setting: Difference, old: Snapshot, breaks: list[Difference], read_weight: float, misplaced: Reason | None
) -> bool:
    """Whether something else accounts for the read better than a changed setting does."""
    if setting.documented and read_weight <= setting.offset * SLACK:
        return False
    if breaks[-1].cause == "messages_changed":
        return read_weight * SLACK >= _readable_after(old, breaks[-1], bool(old.markers))
    return misplaced is not None and read_weight > 0


def _marker_reason(old: Snapshot, new: Snapshot, explicit: bool) -> Reason | None:
    if not comparable(old, new, "messages"):
        return None
    if not explicit:
        return markers.automatic_marker_out_of_reach(old, new)
    if not (old.markers and new.markers):
        return None
    # A read that falls although nothing was ever written shows a cache that works without markers, and missed.
    fell = (new.usage.cache_read_tokens or 0) * SLACK < (old.usage.cache_read_tokens or 0)
    if marked_but_not_billed(new) and (old.usage.cache_write_tokens or not fell):
        return markers.marker_ignored(new)
    if marker_offsets(new)[-1] < marker_offsets(old)[-1]:
        return markers.marker_behind(new)
    return markers.lookback_exceeded(old, new)


def _race(old: Snapshot, new: Snapshot) -> Reason | None:
    """A race costs only what the other request was still writing, not what it had read."""
    kept = (new.opening_usage.cache_read_tokens or 0) * SLACK >= (old.opening_usage.cache_read_tokens or 0)
    return markers.concurrent(old, new) if kept else None
