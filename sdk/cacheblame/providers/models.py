"""What is known about each model and its prompt cache, from its provider's documentation.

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
    long_window_beta: bool = False  # a beta header, which logs do not record, widens its window to a million tokens
    regional_surcharge: bool = False  # costs more where inference is kept in one region


_MARKED: dict[str, Any] = {
    "needs_markers": True,
    "marker_lifetimes": (5 * MINUTE, HOUR),
    "lifetime_seconds": 5 * MINUTE,
    "lapsed_seconds": 5 * MINUTE,
    "lookback_blocks": 20,
}
_GPT: dict[str, Any] = {"family": "gpt", "automatic": True, "minimum_tokens": 1_024}
# By OpenAI's `prompt_cache_retention`. With "24h", an idle entry typically lives 30 minutes, and a day at most.
_RETENTIONS: dict[str, dict[str, Any]] = {
    "in_memory": {"lifetime_seconds": 5 * MINUTE, "lapsed_seconds": HOUR},
    "24h": {"lifetime_seconds": 30 * MINUTE, "lapsed_seconds": DAY},
}
_GPT_6_ON = r"[6-9]|[1-9]\d(?<!35)\b"  # Azure calls GPT-3.5 "gpt-35"
_TWO_DIGITS = r"[1-9]\d\b"  # a minor version, as opposed to the year in "gpt-5-2025-08-07"
_CLAUDE_4_0 = r"4(-0\b|-\d{8}|$)"

# Every row whose pattern is found in the model's canonical name applies, with dots read as dashes.
# Later rows override earlier ones.
_TABLE: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"claude", _MARKED | {"family": "claude", "default_effort": "high", "regional_surcharge": True}),
    (r"claude.*(opus|sonnet)", {"minimum_tokens": 1_024}),
    (r"claude-(opus-[5-9]|fable|mythos|sonnet-(5-[5-9]|[6-9])|haiku-[5-9])", {"minimum_tokens": 512}),
    (r"claude-(opus-4-7|mythos-preview|3(-5)?-haiku|haiku-3)", {"minimum_tokens": 2_048}),
    (r"claude-(opus-4-[56]|haiku-4)", {"minimum_tokens": 4_096}),
    (r"claude-(opus|haiku)-5-5", {"default_effort": "medium"}),
    (r"claude-(haiku-4|sonnet-4-5|opus-4-1)\b", {"strips_thinking": True}),
    (rf"claude-(3|(opus|sonnet)-{_CLAUDE_4_0})", {"strips_thinking": True, "regional_surcharge": False}),
    (r"claude-opus-4-1\b", {"regional_surcharge": False}),
    (rf"claude-sonnet-(4-5\b|{_CLAUDE_4_0})", {"long_window_beta": True}),
    (r"^nova-", _MARKED | {"marker_lifetimes": (5 * MINUTE,), "minimum_tokens": 1_024, "lookback_blocks": None}),
    (rf"\b(gpt-([45]|{_GPT_6_ON})|o[1-9]\b|codex)", _GPT | _RETENTIONS["in_memory"]),
    (rf"\bgpt-(4-1(-\d|$)|5|{_GPT_6_ON})", _RETENTIONS["24h"]),
    (rf"\bgpt-(5-([4-9]|{_TWO_DIGITS})|{_GPT_6_ON})", {"regional_surcharge": True}),
    (rf"\bgpt-(5-([6-9]|{_TWO_DIGITS})|{_GPT_6_ON})", {"marker_lifetimes": (30 * MINUTE, 12 * HOUR)}),
    (r"gemini", {"family": "gemini", "automatic": True, "best_effort": True, "lifetime_seconds": 5 * MINUTE}),
    (r"gemini", {"minimum_tokens": 4_096}),
    (r"gemini-2", {"minimum_tokens": 2_048}),
    (r"gemini-(3-([5-9]|1-flash)|[4-9])", {"regional_surcharge": True}),
    (r"deepseek", {"family": "deepseek", "automatic": True, "best_effort": True, "lifetime_seconds": HOUR}),
)
APIS_WITH_MARKERS = ("anthropic", "bedrock-converse")
# Gateways give Claude short aliases, and a Bedrock profile's ARN does not name its model.
_MAYBE_CLAUDE = re.compile(r"claude|opus|sonnet|haiku|fable|mythos|^arn:", re.IGNORECASE)
_BEDROCK_PREFIX = re.compile(r"^([a-z-]+\.)?(amazon|openai)\.")  # "us.amazon."
_CLAUDE_NAME = re.compile(r"(?:^|anthropic[.-]+|databricks-)(claude[^:\[]*?)(?:-v\d)?(?:[:\[].*)?$")
_VERSION_FIRST = re.compile(r"^claude-([4-9](?:-\d\d?)?)-([a-z]+)")  # "claude-4-5-opus", as Claude 3 was named


@lru_cache(maxsize=1024)
def canonical_name(model: str) -> str:
    """A model's name as its maker spells it, without what resellers, gateways and regions add.

    `anthropic/claude-4.5-opus-20251124` and `us.anthropic.claude-opus-4-5-20251124-v1:0` are both
    `claude-opus-4-5-20251124`.
    """
    name = model.lower().rpartition("/")[2]
    if claude := _CLAUDE_NAME.search(name):
        return _VERSION_FIRST.sub(r"claude-\2-\1", re.sub(r"[.@_ ]", "-", claude[1]))
    return _BEDROCK_PREFIX.sub("", name)


@lru_cache(maxsize=1024)
def cache_rules(model: str, api: str = "", retention: str = "") -> CacheRules:
    """The rules for a model under any of its names. `api` and `retention` are as in a snapshot."""
    name = canonical_name(model).replace(".", "-")
    rows = [row for pattern, row in _TABLE if re.search(pattern, name)]
    if not rows and api in APIS_WITH_MARKERS and (not model or may_be_claude(model)):
        rows = [_MARKED]
    rules = CacheRules(**{field: value for row in rows for field, value in row.items()})
    stated = _RETENTIONS.get(retention.replace("-", "_"))  # older SDKs send "in-memory"
    return rules._replace(**stated) if stated and not rules.marker_lifetimes else rules


def may_be_claude(model: str) -> bool:
    return bool(_MAYBE_CLAUDE.search(model))
