"""How many tokens a character of tools and system prompt makes, learned from real usage.

Usage gives only a prompt's total. The messages of each request get what this rate leaves of it.
"""

from collections.abc import Sequence
from heapq import nsmallest
from statistics import linear_regression, median

from msgspec.structs import replace

from cacheblame.model.prompt import EMPTY, MEDIA_WEIGHT, Block
from cacheblame_detector.savings.calls import ReplayCall

_SAMPLE = 200
_USUAL_RATE = 0.27  # for English prose
_MIN_SPREAD = 1.3  # between the lengths of the messages, for a line through them to mean anything
_MAX_CORRECTION = 1.6  # text differs about this much in tokens a character; a greater correction is noise


def head_weight(call: ReplayCall) -> int:
    return (call.snapshot.tools or EMPTY).weight + (call.snapshot.system or EMPTY).weight


def head_tokens_per_character(calls: Sequence[ReplayCall]) -> float:
    shortest = nsmallest(_SAMPLE, filter(head_weight, calls), key=lambda call: call.messages.weight)
    measured = _from_markers(shortest)
    # An image or a document is of unknown size, so its request's total says nothing about the rest.
    if not (shortest := [call for call in shortest if not any(block.media for block in call.opening.all_blocks())]):
        return measured or _USUAL_RATE
    average = median(call.tokens / (head_weight(call) + call.messages.weight) for call in shortest[:5])
    measured = measured or _from_trend(shortest, average) or average
    return measured if 1 / _MAX_CORRECTION < measured / average < _MAX_CORRECTION else average


def sized_opening(call: ReplayCall) -> list[Block]:
    """The blocks before the model's first turn. Images and documents get the tokens that the text does not explain."""
    blocks = call.opening.all_blocks()
    if not (media := sum(block.media for block in blocks)):
        return blocks
    text = head_weight(call) + call.messages.weight - media * MEDIA_WEIGHT
    each = max(int(call.tokens / _USUAL_RATE) - text, 0) // media + 1
    return [replace(b, size=b.size + b.media * each, media=0, pieces=b"") if b.media else b for b in blocks]


def _from_markers(calls: Sequence[ReplayCall]) -> float | None:
    """When the last marker ends the system prompt, the cached tokens are exactly those of the head."""
    rates = [
        call.cached / head_weight(call)
        for call in calls
        if call.cached and (markers := call.snapshot.markers) and (system := call.snapshot.system)
        if (markers[-1].section, markers[-1].index) == ("system", system.count - 1)
    ]
    return median(rates) if rates else None


def _from_trend(calls: Sequence[ReplayCall], average: float) -> float | None:
    """Extends the line through the prompts' tokens to a prompt without messages."""
    head, lengths = head_weight(calls[0]), [call.messages.weight for call in calls]
    if lengths[-1] <= _MIN_SPREAD * lengths[0] or lengths[0] < head / 10:  # short messages cannot mislead
        return None
    tokens = [call.tokens - average * (head_weight(call) - head) for call in calls]
    return linear_regression(lengths, tokens).intercept / head
