"""Reads that the provider's rules promise and usage does not show. No marker saves them, but routing may."""

from collections.abc import Sequence
from typing import NamedTuple

from cacheblame.providers.hosts import host_kind
from cacheblame_detector.formatting import counted
from cacheblame_detector.savings.caches import Cache
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.study import Advice, is_more

_MIN_MISSES = 2  # one is a restart or an eviction
_MIN_TO_REROUTE = 4
_MIN_SHARE = 0.05  # of all input tokens: less says nothing about how reliable the cache is
_THIS_MACHINE = ("localhost", "127.", "[::1]")
_HALF = "This makes a hit likelier and does not promise it, so only half of these misses count as saved."


class ProviderMisses(NamedTuple):
    reliability: float = 1.0  # the share of the promised reads that happen, once the advice is followed
    advice: Advice | None = None
    recovered: float = 0.0  # the share of the misses that the advice is counted as saving


def provider_misses(calls: Sequence[ReplayCall], cache: Cache, promised: Sequence[int]) -> ProviderMisses:
    missed = [(call, read) for call, read in zip(calls, promised, strict=True) if is_more(read * 4 // 5, call.read)]
    tokens = sum(read - call.read for call, read in missed)
    if len(missed) < _MIN_MISSES or sum(promised) < _MIN_SHARE * sum(call.tokens for call in calls):
        return ProviderMisses()
    evidence = (
        f"{counted(len(missed), 'request')} of {len(calls):,} repeated a prefix that should have been cached, "
        f"and {tokens:,} of those tokens were not read."
    )
    advice, recovered = _advice([call for call, _ in missed], calls, cache, evidence)
    return ProviderMisses(1 - (1 - recovered) * tokens / sum(promised), advice, recovered)


def _advice(
    missed: Sequence[ReplayCall], calls: Sequence[ReplayCall], cache: Cache, evidence: str
) -> tuple[Advice | None, float]:
    example = missed[-1]
    if cache.marker_lifetimes and not cache.marks_newest:
        if 2 * sum(map(_was_not_honoured, missed)) <= len(missed):
            return None, 0.0
        fix = f"Have {example.snapshot.host or 'the gateway'} pass on each cache marker with its ttl, or go around it."
        return Advice("honour_markers", "Get the cache markers through to the provider", fix, (evidence,), example), 1.0
    if len(missed) < _MIN_TO_REROUTE or not any(call.read for call in calls):
        return None, 0.0  # too little shows that routing is at fault, or that there is a cache at all
    if cache.family == "gpt" and not example.snapshot.scope.get("prompt_cache_key"):
        fix = "Send a prompt_cache_key, the same for requests that share a prefix, and for at most 15 of them a minute."
        return Advice("cache_key", "Send a prompt cache key", fix, (evidence, _HALF), example), 0.5
    if example.snapshot.host.startswith(_THIS_MACHINE):
        fix = "Give the server a slot for each conversation that runs at once, or more memory for its prefix cache."
        return Advice("pin_replica", "Enlarge the server's cache", fix, (evidence, _HALF), example), 0.5
    if cache.family == "unknown" or host_kind(example.snapshot.host) == "private":
        fix = "If several replicas serve this model, route by conversation or prefix. If one does, enlarge its cache."
        return Advice("pin_replica", "Keep each conversation on one replica", fix, (evidence, _HALF), example), 0.5
    return None, 0.0


def _was_not_honoured(call: ReplayCall) -> bool:
    """Its marker caused no write, or a write with another lifetime than it asked for."""
    usage, markers = call.snapshot.opening_usage, call.snapshot.markers or ()
    asked_long = any(marker.ttl_seconds >= 3_600 for marker in markers)
    return not call.cached or (asked_long and not usage.cache_write_1h_tokens and not call.snapshot.lifetime_unstated)
