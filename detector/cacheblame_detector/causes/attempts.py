"""Looks through attempts that got no answer. One may have paid for a miss, and left a warm cache for its retry."""

from typing import NamedTuple

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.relation import same_head
from cacheblame_detector.baseline.search import Baseline, find_baseline, neighbours
from cacheblame_detector.causes.cache_state import needs_markers
from cacheblame_detector.causes.explain import Miss, readable_weight
from cacheblame_detector.diff.compare import differences
from cacheblame_detector.diff.offsets import total_weight
from cacheblame_detector.results import NotFlagged
from cacheblame_detector.rules import may_have_lapsed

_ESTIMABLE = ("expired", "tools_changed", "system_changed")
_MAX_ATTEMPTS = 6  # SDKs retry twice by default, and a framework may retry the SDK


class Retry(NamedTuple):
    attempt: Snapshot | None  # the first one that was sent with the request's own head
    baseline: Baseline | None  # the last request before the attempts that was answered


def behind_attempts(new: Snapshot, baseline: Baseline | None, history: History) -> Retry:
    attempt = None
    for _ in range(_MAX_ATTEMPTS):
        if not (baseline and baseline.snapshot.unanswered):
            break
        attempt = baseline.snapshot if same_head(baseline.snapshot, new) else attempt
        baseline = find_baseline(baseline.snapshot, history)
    return Retry(attempt, baseline)


def as_attempted(new: Snapshot, attempt: Snapshot, baseline: Baseline | None, history: History) -> Snapshot | None:
    """The request with the time and estimated usage of its attempt, if it read what only that can have written."""
    usage = new.usage
    if not usage.cache_read_tokens or new.summed:
        return None
    sent, explicit = replace(new, time_us=attempt.time_us), needs_markers(new, history)
    earlier = [baseline.snapshot] if baseline else neighbours(sent, history)
    alive = [old for old in earlier if not may_have_lapsed(old, sent)]
    if not earlier or (baseline and alive and not differences(alive[0], sent)):
        return None
    readable = max((readable_weight(old, sent, explicit) for old in alive), default=0)
    read = min(usage.prompt_tokens * readable // (total_weight(new) or 1), usage.cache_read_tokens)
    unread = usage.cache_read_tokens - read
    if usage.cache_write_tokens is None:
        usage = replace(usage, cache_read_tokens=read, input_tokens=(usage.input_tokens or 0) + unread)
    else:
        usage = replace(usage, cache_read_tokens=read, cache_write_tokens=usage.cache_write_tokens + unread)
    return replace(sent, usage=usage)


def paid_by_attempt(miss: Miss | NotFlagged, attempted: Snapshot) -> Miss | None:
    """An estimated usage can show only a change or an expiry, and not a fault that rests on exact counts."""
    if not isinstance(miss, Miss) or not (miss.breaks or miss.reason.cause in _ESTIMABLE):
        return None
    evidence = "An attempt that got no answer paid for this miss. The counts are estimates for that attempt."
    reason = miss.reason._replace(evidence=(*miss.reason.evidence, evidence))
    return miss._replace(reason=reason, paid_by=attempted)
