"""What calls that only renew the cache would save, on top of the best plan."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil, inf

from cacheblame_detector.savings.caches import write_rate
from cacheblame_detector.savings.calls import Call

_MARGIN = 0.9  # of the lifetime, so that a call is never late
_CHOICES = (1, 2, 3, 6, 12)  # more reads than these cost as much as the write that they spare


def best_keep_alive(calls: Sequence[Call], reads: Sequence[int], lifetime_seconds: int) -> tuple[float, int, int]:
    """The saving, the seconds between two such calls, and how many to send at most after each real request."""
    every = int(lifetime_seconds * _MARGIN)
    pauses = [pause for pause in _pauses(calls, reads) if pause[0] > every]

    def saving(most: int) -> float:
        total = 0.0
        for seconds, kept, rescued, call in pauses:
            total -= (most if seconds == inf else min(ceil(seconds / every) - 1, most)) * kept * call.rates.read
            if lifetime_seconds < seconds <= most * every + lifetime_seconds:
                total += rescued * (write_rate(call.rates, lifetime_seconds) - call.rates.read)
        return total

    most = max(_CHOICES, key=saving)
    return saving(most), every, most


def _pauses(calls: Sequence[Call], reads: Sequence[int]) -> Iterator[tuple[float, int, int, Call]]:
    """After each request: how long its prefix waits, its tokens, and those that the next request then misses."""
    following = {call.previous.index: call for call in reversed(calls) if call.previous}
    if following:
        for call in calls:
            after = following.get(call.index)
            missed = max(call.tokens - reads[after.index], 0) if after else 0
            yield after.seconds - call.seconds if after else inf, call.tokens, missed, call
    elif shared := max(reads):
        for call, after in pairwise(calls):
            yield after.seconds - call.seconds, shared, shared - reads[after.index], call
