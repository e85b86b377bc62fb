"""What is known about each model's prompt cache, from its provider's documentation.

This is the only such table. The readers, `fork`, the detector and the prices all consult it.
"""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

MINUTE, HOUR, DAY = 60, 3_600, 86_400
MAX_MARKERS = 4  # in one request, at Anthropic, Bedrock and OpenAI alike

Family = Literal["claude", "gpt", "gemini", "deepseek", "unknown"]


class CacheRules(NamedTuple):
    """How one model caches. The defaults describe an unknown model, and claim as little as possible."""

    family: Family = "unknown"
    needs_markers: bool = False  # caches nothing unless the request has a cache marker
    marker_lifetimes: tuple[int, ...] = ()  # seconds that a marker may ask for, the default first; () if it takes none
    automatic: bool = False  # caches every long prompt without being asked
    best_effort: bool = False  # often misses for no reason, so only a fall from a real read is worth a finding
    minimum_tokens: int | None = None  # a shorter prefix is not cached
    lifetime_seconds: int = DAY  # an idle entry lives at least this long
    lapsed_seconds: int = DAY  # an idle entry is surely gone after this long
    lookback_blocks: int | None = None  # how far before a marker the provider looks for an earlier entry
    default_effort: str | None = None
    strips_thinking: bool = False  # the server drops earlier thinking when the user speaks again


_LIKE_CLAUDE: dict[str, Any] = {
    "needs_markers": True,
    "marker_lifetimes": (5 * MINUTE, HOUR),
    "lifetime_seconds": 5 * MINUTE,
    "lapsed_seconds": 5 * MINUTE,
    "lookback_blocks": 20,
}
_GPT: dict[str, Any] = {"family": "gpt", "automatic": True, "minimum_tokens": 1_024}
_GPT_6_ON = r"[6-9]|[1-9]\d(?<!35)\b"  # Azure calls GPT-3.5 "gpt-35"
_TWO_DIGITS = r"[1-9]\d\b"  # a minor version, as opposed to the year in "gpt-5-2025-08-07"

# Every row whose pattern is found in the model's canonical name applies. Later rows override earlier ones.
_TABLE: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"claude", _LIKE_CLAUDE | {"family": "claude", "default_effort": "high"}),
    (r"claude.*(opus|sonnet)", {"minimum_tokens": 1_024}),
    (r"claude-(opus-5|fable|mythos|sonnet-5-[5-9]|haiku-5)", {"minimum_tokens": 512}),
    (r"claude-(opus-4-7|mythos-preview|3(-5)?-haiku|haiku-3)", {"minimum_tokens": 2_048}),
    (r"claude-(opus-4-[56]|haiku-4)", {"minimum_tokens": 4_096}),
    (r"claude-(opus|haiku)-5-5", {"default_effort": "medium"}),
    (r"claude-(3|haiku-4|opus-4(-[01]\b|-\d{8}|$)|sonnet-4(-[05]\b|-\d{8}|$))", {"strips_thinking": True}),
    (rf"\b(gpt-([45]|{_GPT_6_ON})|o[1-9]\b|codex)", _GPT | {"lifetime_seconds": 5 * MINUTE, "lapsed_seconds": HOUR}),
    (rf"\bgpt-(5-([5-9]|{_TWO_DIGITS})|{_GPT_6_ON})", {"lifetime_seconds": 30 * MINUTE, "lapsed_seconds": DAY}),
    (rf"\bgpt-(5-([6-9]|{_TWO_DIGITS})|{_GPT_6_ON})", {"marker_lifetimes": (30 * MINUTE, 12 * HOUR)}),
    (r"gemini", {"family": "gemini", "automatic": True, "best_effort": True, "lifetime_seconds": 5 * MINUTE}),
    (r"gemini", {"minimum_tokens": 4_096}),
    (r"gemini-2", {"minimum_tokens": 2_048}),
    (r"deepseek", {"family": "deepseek", "automatic": True, "best_effort": True, "lifetime_seconds": HOUR}),
)
_APIS_WITH_MARKERS = ("anthropic", "bedrock-converse")
# Gateways give Claude short aliases, and a Bedrock profile's ARN does not name its model.
_MAYBE_CLAUDE = re.compile(r"claude|opus|sonnet|haiku|fable|mythos|^arn:", re.IGNORECASE)


def canonical_name(model: str) -> str:
    """The spelling of a model's name that the table is written for."""
    return re.sub(r"[.@]", "-", model.lower())


@lru_cache(maxsize=1024)
def cache_rules(model: str, api: str = "") -> CacheRules:
    """The rules for a model under any of its names. `api` is the wire format, as in `Snapshot.api`."""
    name = canonical_name(model)
    rows = [row for pattern, row in _TABLE if re.search(pattern, name)]
    if not rows and api in _APIS_WITH_MARKERS:
        rows = [_LIKE_CLAUDE]
    return CacheRules(**{field: value for row in rows for field, value in row.items()})


def may_be_claude(model: str) -> bool:
    return bool(_MAYBE_CLAUDE.search(model))
