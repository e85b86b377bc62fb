"""The simulator: plays a tree's requests, in order of time, through a provider's rules."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cacheblame_detector.savings.caches import Cache, write_rate
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.tree import PrefixTree

FOREVER = 10**9  # seconds

Marks = Sequence[tuple[int, int]]  # a request's markers in order: a point of the tree, and a lifetime in seconds


class Outcome(NamedTuple):
    cost: float
    reads: list[int]  # tokens, for each request


def replay_markers(tree: PrefixTree, cache: Cache, marks: Iterable[Marks]) -> Outcome:
    """A cache that stores a prefix only at a marker, and looks for one only a little way before a marker."""
    parent, tokens, position = tree.parent, tree.tokens, tree.position
    readable_at, expires_at, lifetimes = [0.0] * len(parent), [-1.0] * len(parent), [0] * len(parent)
    # At OpenAI a read adds the short lifetime, whichever the entry was written with.
    longest_renewal = cache.marker_lifetimes[0] if cache.family == "gpt" else float("inf")
    lookback, sure = cache.lookback_blocks, cache.sure_tokens
    cost, reads = 0.0, []
    for call, total, marked in zip(tree.calls, tree.total, marks, strict=True):
        now, rates, hit = call.seconds, call.rates, 0
        for point, _ in reversed(marked):
            too_far = position[point] - lookback
            while point > hit and position[point] > too_far:
                if readable_at[point] <= now <= expires_at[point]:
                    hit = point
                point = parent[point]
        read = cached = tokens[hit]
        if call.warm and marked and marked[0][1] >= _first_lifetime(call):  # a shorter one may not have kept it
            read = cached = max(read, min(call.warm, max(tokens[point] for point, _ in marked)))
        if hit:
            expires_at[hit] = max(expires_at[hit], now + min(lifetimes[hit], longest_renewal))
        for point, lifetime in marked:
            if tokens[point] < sure and not cache.keeps(tokens[point]):
                continue
            if expires_at[point] < now:
                readable_at[point], expires_at[point], lifetimes[point] = call.readable_at, now + lifetime, lifetime
            elif expires_at[point] < (renewed := now + min(lifetime, longest_renewal)):
                expires_at[point] = renewed
            if tokens[point] > cached:
                cost += (tokens[point] - cached) * write_rate(rates, lifetime)
                cached = tokens[point]
        cost += read * rates.read + (total - cached) * rates.input
        reads.append(read)
    return Outcome(cost, reads)


def _first_lifetime(call: ReplayCall) -> int:
    return call.snapshot.markers[0].ttl_seconds if call.snapshot.markers else 0


def replay_automatic(tree: PrefixTree, cache: Cache, lifetime_seconds: int) -> Outcome:
    """A cache that keeps every prefix for a time after its last use, and charges nothing for that."""
    parent, tokens = tree.parent, tree.tokens
    readable_at, expires_at = [0.0] * len(parent), [-1.0] * len(parent)
    cost, reads = 0.0, []
    for call, total, point in zip(tree.calls, tree.total, tree.tip, strict=True):
        now, read = call.seconds, 0
        renewed = now + lifetime_seconds
        while point and not readable_at[point] <= now <= expires_at[point]:
            if expires_at[point] < now:
                readable_at[point] = call.readable_at
            expires_at[point] = renewed
            point = parent[point]
        if cache.keeps(tokens[point]):
            read = max(tokens[point] - cache.step_tokens // 2, 0)  # an estimate cannot tell where in a step it ends
        read = max(read, call.warm)
        while point:
            expires_at[point] = renewed
            point = parent[point]
        cost += read * call.rates.read + (total - read) * call.rates.input
        reads.append(read)
    return Outcome(cost, reads)


def repeated_tokens(tree: PrefixTree, tips: Iterable[int]) -> list[int]:
    """For each prompt, how much of its start one before it in this order had too, however long ago."""
    seen, repeated = bytearray(len(tree.parent)), []
    for point in tips:
        while point and not seen[point]:
            seen[point] = True
            point = tree.parent[point]
        repeated.append(tree.tokens[point])
    return repeated
