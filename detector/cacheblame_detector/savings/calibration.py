"""How many tokens a character of tools and system prompt makes, learned from real usage.

Usage gives only a prompt's total. The messages of each request get what this rate leaves of it.
"""

from collections.abc import Sequence
from heapq import nsmallest
from statistics import linear_regression, median

from cacheblame.model.prompt import EMPTY
from cacheblame_detector.savings.calls import Call

_SAMPLE = 200
_LEAST_SPREAD = 1.3  # between the lengths of the messages, for a line through them to mean anything
_MOST_CORRECTION = 1.6  # text differs about this much in tokens a character; a greater correction is noise


def head_weight(call: Call) -> int:
    return (call.snapshot.tools or EMPTY).weight + (call.snapshot.system or EMPTY).weight


def head_tokens_per_character(calls: Sequence[Call]) -> float:
    shortest = nsmallest(_SAMPLE, filter(head_weight, calls), key=lambda call: call.messages.weight)
    if not shortest:
        return 0.0
    average = median(call.tokens / (head_weight(call) + call.messages.weight) for call in shortest[:5])
    measured = _from_markers(shortest) or _from_trend(shortest, average) or average
    return measured if 1 / _MOST_CORRECTION < measured / average < _MOST_CORRECTION else average


def _from_markers(calls: Sequence[Call]) -> float | None:
    """When the last marker ends the system prompt, the cached tokens are exactly those of the head."""
    rates = [
        call.cached / head_weight(call)
        for call in calls
        if call.cached and (markers := call.snapshot.markers) and (system := call.snapshot.system)
        if (markers[-1].section, markers[-1].index) == ("system", system.count - 1)
    ]
    return median(rates) if rates else None


def _from_trend(calls: Sequence[Call], average: float) -> float | None:
    """Extends the line through the prompts' tokens to a prompt without messages."""
    head, lengths = head_weight(calls[0]), [call.messages.weight for call in calls]
    if lengths[-1] <= _LEAST_SPREAD * lengths[0] or lengths[0] < head / 10:  # short messages cannot mislead
        return None
    tokens = [call.tokens - average * (head_weight(call) - head) for call in calls]
    return linear_regression(lengths, tokens).intercept / head
