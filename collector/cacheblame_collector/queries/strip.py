"""Which part of a prompt was read from the cache, which should have been, and which was new."""

from itertools import accumulate, pairwise
from typing import Literal

from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.queries.results import Stretch
from cacheblame_detector.results import Finding

_STATES: tuple[Literal["cached", "lost", "new"], ...] = ("cached", "lost", "new")


def strip_of(snapshot: Snapshot, finding: Finding | None) -> list[Stretch]:
    """Empty where the usage does not say how much was read."""
    usage = snapshot.steps[0] if snapshot.steps else snapshot.usage
    size, read = usage.prompt_tokens, usage.cache_read_tokens
    if read is None or (snapshot.summed and not snapshot.steps):
        return []
    expected = min(max(finding.expected_tokens, read), size) if finding else read
    weights: dict[str, int] = {"prompt": 1}
    if snapshot.all_messages and snapshot.all_messages.weight:
        weights = {name: node.weight for name, node in snapshot.sections.items() if node}
    ends = [size * end // sum(weights.values()) for end in accumulate(weights.values(), initial=0)]
    return [
        Stretch(section, state, min(end, last) - max(start, first))
        for section, (start, end) in zip(weights, pairwise(ends), strict=True)
        for state, (first, last) in zip(_STATES, pairwise((0, read, expected, size)), strict=True)
        if min(end, last) > max(start, first)
    ]
