"""Misses foreseen from requests alone, for tests whose mocks report no real usage."""

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.index_keys import conversation_key
from cacheblame_detector.baseline.relation import was_compacted
from cacheblame_detector.baseline.search import Baseline
from cacheblame_detector.causes.explain import Miss, cached_weight, readable_weight, visible_reason
from cacheblame_detector.causes.never_cached import never_cached
from cacheblame_detector.causes.volatile_text import CLOCK, volatile_text_behind
from cacheblame_detector.diff.compare import differences
from cacheblame_detector.diff.offsets import WEIGHT_PER_TOKEN, total_weight
from cacheblame_detector.results import Thresholds
from cacheblame_detector.rules import rules_for

# A mock's timing and usage say nothing about these.
_NEEDS_A_REAL_PROVIDER = ("expired", "concurrent", "provider_miss", "marker_ignored")


def predicted_miss(new: Snapshot, baseline: Baseline | None, history: History, thresholds: Thresholds) -> Miss | None:
    """A broken prefix counts at any size, since a test's prompts are short. So does a clock in a first request."""
    if baseline and baseline.is_continued and (broken := _broken_prefix(new, baseline)):
        return broken
    miss = never_cached(new, total_weight(new) // WEIGHT_PER_TOKEN, 0, baseline, history, thresholds)
    if not isinstance(miss, Miss) or miss.reason.cause in _NEEDS_A_REAL_PROVIDER:
        return None if baseline else _clock_in_head(new, history)
    read = _predicted_read(miss.baseline.snapshot, new, rules_for(new).needs_markers) if new.markers != () else 0
    return miss._replace(read_tokens=read) if thresholds.exceeded(miss.expected_tokens, read) else None


def _broken_prefix(new: Snapshot, baseline: Baseline) -> Miss | None:
    old = baseline.snapshot
    if new.compacted or was_compacted(old, new):
        return None
    explicit = rules_for(new).needs_markers and bool(old.markers)
    cached = cached_weight(old, explicit)
    breaks = [found for found in differences(old, new) if found.documented and found.offset < cached]
    reason = visible_reason(old, new, breaks, 0, explicit)
    if not reason or reason.cause in _NEEDS_A_REAL_PROVIDER:
        return None
    read = _predicted_read(old, new, explicit) if breaks else 0
    return Miss(baseline, reason, cached // WEIGHT_PER_TOKEN, read, False, breaks)


def _clock_in_head(new: Snapshot, history: History) -> Miss | None:
    for old in history.earlier(conversation_key(new), new):
        miss = _broken_prefix(new, Baseline(old, "head"))
        if miss and volatile_text_behind(old, new, miss.reason, history) == CLOCK:
            return miss
    return None


def _predicted_read(old: Snapshot, new: Snapshot, explicit: bool) -> int:
    return readable_weight(old, new, explicit) // WEIGHT_PER_TOKEN
