"""How long a request stays cached, by its model's rules and by what the request and its usage state."""

import re

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import HOUR, MINUTE, CacheRules, cache_rules
from cacheblame_detector.pricing.billed_usage import billed_usage

_DURATIONS = {"5m": 5 * MINUTE, "30m": 30 * MINUTE, "1h": HOUR, "12h": 12 * HOUR}


def rules_for(snapshot: Snapshot) -> CacheRules:
    retention = snapshot.retention or snapshot.settings.get("prompt_cache_retention")
    return cache_rules(snapshot.model, snapshot.api, retention if isinstance(retention, str) else "")


def lifetime_seconds(snapshot: Snapshot, successor: Snapshot) -> int:
    """How long the end of a request's prefix is sure to stay cached."""
    rules = rules_for(snapshot)
    wrote = snapshot.usage.cache_write_tokens
    # Coding agents send markers to any server. They count where the model takes them, or where writes show it.
    honoured = rules.marker_lifetimes or wrote or successor.usage.cache_write_tokens
    if snapshot.markers and snapshot.markers[-1].ttl_seconds and honoured:
        return snapshot.markers[-1].ttl_seconds
    # A request that wrote nothing does not show its lifetime, but the next one's writes do.
    usage = billed_usage(snapshot if wrote or snapshot.markers else successor)
    if usage.cache_write_tokens:
        if usage.cache_write_1h_tokens >= usage.cache_write_tokens:
            return HOUR
        if usage.cache_write_12h_tokens >= usage.cache_write_tokens:
            return 12 * HOUR
    control, ttl = snapshot.settings.get("cache_control"), snapshot.settings.get("cache_ttl")
    if snapshot.markers or not (control or ttl):
        return rules.lifetime_seconds
    stated = (_DURATIONS[word] for word in re.findall(r"\w+", f"{control} {ttl}") if word in _DURATIONS)
    return min(stated, default=rules.lifetime_seconds)


def has_longer_lifetime(snapshot: Snapshot, seconds: int) -> bool:
    """Whether the request could have asked for more than a lifetime of `seconds`."""
    rules = rules_for(snapshot)
    if rules.marker_lifetimes:
        return rules.marker_lifetimes[-1] > seconds
    return cache_rules(snapshot.model).lifetime_seconds > seconds and rules.family == "gpt"


def gap_seconds(old: Snapshot, new: Snapshot) -> float | None:
    """From start to start, which is how providers count a lifetime."""
    if old.untimed_capture or new.untimed_capture or "time_rewritten" in old.hints + new.hints:
        return None
    return (new.time_us - old.time_us) / 1e6


def may_have_lapsed(old: Snapshot, new: Snapshot) -> bool:
    gap = gap_seconds(old, new)
    return gap is not None and gap > 5 * MINUTE and gap > lifetime_seconds(old, new)


def has_lapsed(old: Snapshot, new: Snapshot) -> bool:
    """Whether the entry was surely gone, so that no change in the request can be the cause of a miss."""
    if not may_have_lapsed(old, new):
        return False
    rules = rules_for(old)
    lapsed = rules.lapsed_seconds
    if old.lifetime_unstated and old.markers is None:  # it may have asked for any lifetime
        lapsed = max((lapsed, *rules.marker_lifetimes))
    return (gap_seconds(old, new) or 0) > lapsed
