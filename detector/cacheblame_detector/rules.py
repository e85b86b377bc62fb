"""How long a request stays cached, by its model's rules and by what the request and its usage state."""

import re

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import DAY, HOUR, MINUTE, CacheRules, cache_rules

_DURATIONS = {"5m": 5 * MINUTE, "30m": 30 * MINUTE, "1h": HOUR, "12h": 12 * HOUR}


def rules_for(snapshot: Snapshot) -> CacheRules:
    return cache_rules(snapshot.model, snapshot.api)


def lifetime_seconds(snapshot: Snapshot, successor: Snapshot) -> int:
    """How long the end of a request's prefix is sure to stay cached."""
    if snapshot.markers and snapshot.markers[-1].ttl_seconds:
        return snapshot.markers[-1].ttl_seconds
    # A request that wrote nothing does not show its lifetime, but the next one's writes do.
    usage = snapshot.usage if snapshot.usage.cache_write_tokens or snapshot.markers else successor.usage
    if usage.cache_write_tokens:
        if usage.cache_write_1h_tokens >= usage.cache_write_tokens:
            return HOUR
        if usage.cache_write_12h_tokens >= usage.cache_write_tokens:
            return 12 * HOUR
    declared = f"{snapshot.settings.get('cache_control')} {snapshot.settings.get('cache_ttl')}"
    stated = [_DURATIONS[word] for word in re.findall(r"\w+", declared) if word in _DURATIONS]
    return min(stated) if stated and not snapshot.markers else rules_for(snapshot).lifetime_seconds


def gap_seconds(old: Snapshot, new: Snapshot) -> float | None:
    """From start to start, which is how providers count a lifetime."""
    if old.untimed_capture or new.untimed_capture or "time_rewritten" in old.hints + new.hints:
        return None
    return (new.time_us - old.time_us) / 1e6


def may_have_lapsed(old: Snapshot, new: Snapshot) -> bool:
    gap = gap_seconds(old, new)
    return gap is not None and gap > 5 * MINUTE and gap > lifetime_seconds(old, new)


def has_lapsed(old: Snapshot, new: Snapshot) -> bool:
    lapsed = DAY if old.settings.get("prompt_cache_retention") == "24h" else rules_for(old).lapsed_seconds
    return may_have_lapsed(old, new) and (gap_seconds(old, new) or 0) > lapsed
