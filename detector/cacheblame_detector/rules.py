"""How each provider caches, as its documentation says."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from cacheblame.model.snapshot import Snapshot

MINUTE, HOUR, DAY = 60, 3_600, 86_400


class Rules(NamedTuple):
    """The defaults are for an unknown cache, and claim as little as possible."""

    needs_markers: bool = False
    automatic: bool = False  # known to cache every long prompt without being asked
    best_effort: bool = False  # misses so often unprovoked that only a fall from a real read is worth a finding
    minimum_tokens: int | None = None
    lifetime_seconds: int = DAY  # an idle entry lives at least this long...
    lapsed_seconds: int = DAY  # ...and is gone after this long
    lookback_blocks: int | None = None
    default_effort: str | None = None
    strips_thinking: bool = False  # the server drops earlier thinking when the user speaks again


_MARKED = Rules(needs_markers=True, lifetime_seconds=5 * MINUTE, lapsed_seconds=5 * MINUTE, lookback_blocks=20)

# Every row whose pattern is found in the model's name applies, later rows over earlier ones.
_MODELS: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"claude", _MARKED._asdict() | {"default_effort": "high"}),
    (r"claude.*(opus|sonnet)", {"minimum_tokens": 1_024}),
    (r"claude-(opus-5|fable|mythos|sonnet-5-[5-9]|haiku-5)", {"minimum_tokens": 512}),
    (r"claude-(opus-4-7|mythos-preview|3(-5)?-haiku|haiku-3)", {"minimum_tokens": 2_048}),
    (r"claude-(opus-4-[56]|haiku-4)", {"minimum_tokens": 4_096}),
    (r"claude-(opus|haiku)-5-5", {"default_effort": "medium"}),
    (r"claude-(3|haiku-4|opus-4(-[01]\b|-\d{8}|$)|sonnet-4(-[05]\b|-\d{8}|$))", {"strips_thinking": True}),
    (
        r"\b(gpt-[4-9]|o[1-9]\b|codex)",
        {"automatic": True, "minimum_tokens": 1_024, "lifetime_seconds": 5 * MINUTE, "lapsed_seconds": HOUR},
    ),
    (r"\bgpt-(5-[5-9]|[6-9])", {"lifetime_seconds": 30 * MINUTE, "lapsed_seconds": DAY}),
    (r"gemini", {"automatic": True, "best_effort": True, "minimum_tokens": 4_096, "lifetime_seconds": 5 * MINUTE}),
    (r"gemini-2", {"minimum_tokens": 2_048}),
    (r"deepseek", {"automatic": True, "best_effort": True, "lifetime_seconds": HOUR}),
)
_MARKED_APIS = ("anthropic", "bedrock-converse")
_DURATIONS = {"5m": 5 * MINUTE, "30m": 30 * MINUTE, "1h": HOUR, "12h": 12 * HOUR}


def rules_for(snapshot: Snapshot) -> Rules:
    return _rules(snapshot.model, snapshot.api)


@lru_cache(maxsize=1024)
def _rules(model: str, api: str) -> Rules:
    name = re.sub(r"[.@]", "-", model.lower())
    rows = [row for pattern, row in _MODELS if re.search(pattern, name)]
    rules = _MARKED if api in _MARKED_APIS and not rows else Rules()
    for row in rows:
        rules = rules._replace(**row)
    return rules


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
