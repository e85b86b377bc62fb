"""A read that is smaller than the baseline's, or than what the baseline left in the cache."""

from msgspec.structs import replace

from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.relation import was_compacted
from cacheblame_detector.baseline.search import Baseline, find_baseline
from cacheblame_detector.causes import explain
from cacheblame_detector.causes.cache_state import left_cached, marked_but_not_billed, needs_markers, was_surely_cached
from cacheblame_detector.causes.explain import Miss
from cacheblame_detector.causes.inferred import inferred_reason
from cacheblame_detector.causes.markers import lifetime_ignored
from cacheblame_detector.diff.alignment import repeated_weight, split, weight_of
from cacheblame_detector.diff.compare import differences
from cacheblame_detector.diff.offsets import total_weight
from cacheblame_detector.results import NotFlagged, Thresholds
from cacheblame_detector.rules import may_have_lapsed, rules_for

_MAX_UNMEASURED = 3  # requests without usage to step back over: each costs a search, and longer runs are rare


def shortfall(new: Snapshot, baseline: Baseline, history: History, thresholds: Thresholds) -> Miss | NotFlagged:
    old = baseline.snapshot
    measured = _last_measured(old, history)
    if measured is None:
        return "baseline_usage_unknown"
    before, after = measured.closing_usage, new.opening_usage
    read, prompt = after.cache_read_tokens or 0, after.prompt_tokens
    # A write that covers its markers shows what is cached on any kind of cache, so the host's past need not be read.
    is_shown = before.cache_write_tokens and not marked_but_not_billed(measured)
    expected = min(left_cached(measured, not is_shown and needs_markers(new, history)), prompt)
    if baseline.relation == "answered":
        expected = min(expected, int(before.prompt_tokens * _share_resent(old, new)))
    drop = measured is old and thresholds.exceeded(before.cache_read_tokens or 0, read)
    short = thresholds.exceeded(expected, read)
    if not (drop or short):
        return "read_in_full" if read >= expected > 0 else "below_threshold"
    # Without a conversation tag, only a fall in a prompt that did not shrink is evidence of anything.
    if baseline.relation == "source" and (not drop or thresholds.exceeded(before.prompt_tokens, prompt)):
        return "conversation_unknown"
    found = differences(old, new)
    # If something ahead of the messages changed too, the shorter prompt is blamed only when most of it was read.
    head_changed = any(each.cause != "messages_changed" for each in found)
    only_shrank = not short and (not head_changed or (new.all_messages is not None and read > prompt / 2))
    if evidence := _sign_of_compaction(old, new, only_shrank):
        return Miss(baseline, explain.compacted(evidence), expected, read, drop)
    explicit = needs_markers(new, history)
    breaks = explain.within_cached(old, found, explicit)
    last_used = _renewed(old, baseline.sibling, new, explicit, thresholds)
    reason = explain.visible_reason(last_used, new, breaks, total_weight(new) * read / (prompt or 1), explicit)
    reason = reason or lifetime_ignored(last_used, new, history)
    # A fault that shows in the requests is worth fixing on any cache. For the rest there must have been an entry.
    is_fault = new.diagnosis or (reason and (reason.cause != "expired" or rules_for(old).automatic))
    if not (is_fault or drop or was_surely_cached(measured, new, history)):
        return "cache_unproven"
    reason = reason or inferred_reason(measured, last_used, new, history, thresholds)
    return Miss(baseline, reason, expected, read, drop, breaks)


def _share_resent(old: Snapshot, new: Snapshot) -> float:
    """What was cut from the last question once it was answered, such as retrieved context, is no loss."""
    parted = split(old.messages or EMPTY, new.messages or EMPTY)
    kept = max(weight_of(parted.before_new_turns().new), repeated_weight(parted.new, parted.old))
    return 1 - max(weight_of(parted.old) - kept, 0) / (total_weight(old) or 1)


def _sign_of_compaction(old: Snapshot, new: Snapshot, only_shrank: bool) -> str | None:
    if new.compacted or new.diagnosis == "context_compacted":
        return "The application, its log or the provider says so."
    if was_compacted(old, new):
        return "Under half of the history is kept."
    return "The read fell only because the prompt shrank." if only_shrank else None


def _renewed(
    old: Snapshot, sibling: Snapshot | None, new: Snapshot, explicit: bool, thresholds: Thresholds
) -> Snapshot:
    """The baseline as of the last time that its entry was read: a side request keeps it alive."""
    if not sibling or not may_have_lapsed(old, new):
        return old
    # A longer read ended at a later entry, and renewed only that.
    less, more = sorted((left_cached(old, explicit), sibling.opening_usage.cache_read_tokens or 0))
    return old if thresholds.exceeded(more, less) else replace(old, time_us=sibling.time_us, duration_ms=0)


def _last_measured(old: Snapshot, history: History) -> Snapshot | None:
    """The baseline, or if its usage is missing or summed, the request that it extended unchanged."""
    for _ in range(_MAX_UNMEASURED):
        if old.steps or (old.usage.cache_read_tokens is not None and not old.summed):
            return old
        earlier = find_baseline(old, history)
        if not earlier or earlier.relation != "prefix" or old.compacted or differences(earlier.snapshot, old):
            return None
        old = earlier.snapshot
    return None
