"""The cache that a workload talks to: its model's documented rules, corrected by what its usage shows."""

from collections.abc import Sequence
from typing import NamedTuple

from cacheblame.providers.models import DAY, HOUR, MINUTE, Family
from cacheblame_detector.causes.cache_state import is_hosted_qwen
from cacheblame_detector.pricing.rates import Rates
from cacheblame_detector.rules import lifetime_seconds, rules_for
from cacheblame_detector.savings.calls import ReplayCall

_OPENAI_STEP_TOKENS = 128
# OpenAI looks back over 20 message endings, and a turn of an agent has about three blocks.
_OPENAI_LOOKBACK_BLOCKS = 60
_QWEN_LIFETIME_SECONDS = 5 * MINUTE


class Cache(NamedTuple):
    family: Family
    marker_lifetimes: tuple[int, ...]  # the default first; empty for a cache that keeps every prefix unasked
    marks_newest: bool  # the provider adds a marker to the newest message by itself
    minimum_tokens: int
    lookback_blocks: int
    step_tokens: int  # reads are rounded down to this
    lifetime_seconds: int  # of an entry without a marker
    # By their estimated tokens, the prefixes that count as long enough: see minimum.py.
    sure_tokens: int = 0
    shown_tokens: frozenset[int] = frozenset()

    def keeps(self, tokens: int) -> bool:
        return tokens >= self.sure_tokens or tokens in self.shown_tokens


def cache_of(calls: Sequence[ReplayCall]) -> Cache:
    snapshot = calls[-1].snapshot
    rules = rules_for(snapshot)
    lifetimes, lifetime = rules.marker_lifetimes, lifetime_seconds(snapshot, snapshot)
    if rules.needs_markers and _reads_without_markers(calls):
        lifetimes = ()
        lifetime = lifetime if rules.family == "claude" else DAY  # a self-hosted server evicts by memory, not by time
    if not rules.marker_lifetimes and any(call.snapshot.markers and call.cached > call.read for call in calls):
        lifetimes = (lifetime,)  # its writes show that this host takes markers
    if is_hosted_qwen(snapshot) and not any(call.snapshot.markers or call.read for call in calls):
        lifetimes = (_QWEN_LIFETIME_SECONDS,)  # some of its models cache nothing unasked
    if rules.automatic and any(call.read for call in calls) and all(call.cached == call.read for call in calls):
        lifetimes = ()  # it reports no writes, so this host caches by intervals whatever the model could do
    if rules.family == "gpt" and snapshot.api == "openai-chat":
        lifetimes = lifetimes[:1]  # only the Responses API offers the long one
    return Cache(
        family=rules.family,
        marker_lifetimes=lifetimes,
        marks_newest=rules.automatic,
        minimum_tokens=rules.minimum_tokens or (1_024 if lifetimes else 0),
        lookback_blocks=rules.lookback_blocks or _OPENAI_LOOKBACK_BLOCKS,
        step_tokens=_OPENAI_STEP_TOKENS if rules.family == "gpt" else 1,
        lifetime_seconds=lifetime,
    )


def write_rate(rates: Rates, lifetime_seconds: int) -> float:
    return rates.write if lifetime_seconds < HOUR else rates.write_1h if lifetime_seconds == HOUR else rates.write_12h


def _reads_without_markers(calls: Sequence[ReplayCall]) -> bool:
    """As when a gateway adds the markers, or the server only speaks the provider's protocol."""
    markers = [call.snapshot.markers for call in calls if call.read]
    return 2 * markers.count(()) > len(markers)
