"""Prefixes near the least that a model caches, where an estimate of tokens cannot tell whether they will be.

Such a prefix counts as cached only if usage has shown it. Otherwise a plan can lengthen it until there is no doubt.
"""

from collections.abc import Iterator
from math import ceil

from cacheblame_detector.savings.caches import Cache
from cacheblame_detector.savings.places import MarkerPlaces
from cacheblame_detector.savings.replay import FOREVER, repeated_tokens, replay_automatic, replay_markers
from cacheblame_detector.savings.tree import PrefixTree

# How far the estimate of a prefix can be from its real tokens. Shared text inside a block tends to be measured short.
_TOO_LOW, _TOO_HIGH = 0.2, 0.12
_MIN_SHARE = 0.02  # of all input tokens: prefixes that add up to less are not worth lengthening


def with_doubt(cache: Cache, sent: MarkerPlaces) -> Cache:
    """The cache as plans may count on it, given what became of the requests as they were sent."""
    doubtful = _doubtful(cache)
    shown = frozenset(
        each for each, real in _cached(cache, sent) if each in doubtful and 0 < real * (1 - _TOO_LOW) <= each
    )
    return cache._replace(sure_tokens=doubtful.stop, shown_tokens=shown)


def with_whole_prompts(cache: Cache, tree: PrefixTree) -> Cache:
    """There is no doubt about the length of a whole prompt, which usage gives."""
    whole = (tokens for tip in tree.tip if cache.minimum_tokens <= (tokens := tree.tokens[tip]) < cache.sure_tokens)
    return cache._replace(shown_tokens=cache.shown_tokens.union(whole))


def padding_tokens(cache: Cache, tree: PrefixTree) -> int:
    """How much longer the doubtful prefixes that repeat must get, rounded up to ten. 0 if there are too few."""
    doubtful = _doubtful(cache)
    short = sorted(each for each in repeated_tokens(tree, tree.tip) if each in doubtful and not cache.keeps(each))
    if sum(short) <= _MIN_SHARE * sum(tree.total):
        return 0
    return ceil((doubtful.stop - short[len(short) // 10]) / 10) * 10


def _doubtful(cache: Cache) -> range:
    return range(round(cache.minimum_tokens * (1 - _TOO_LOW)), round(cache.minimum_tokens * (1 + _TOO_HIGH)))


def _cached(cache: Cache, sent: MarkerPlaces) -> Iterator[tuple[int, int]]:
    """The estimated and real tokens of what each request would read, and cache in all, if no prefix were in doubt."""
    tree, hopeful = sent.tree, cache._replace(sure_tokens=_doubtful(cache).start, step_tokens=1)
    if cache.marker_lifetimes:
        marks = list(sent.marks(None, (FOREVER, FOREVER)))
        reads = replay_markers(tree, hopeful, marks).reads
        yield from ((tree.tokens[own[-1][0]], call.cached) for call, own in zip(tree.calls, marks, strict=True) if own)
    else:
        reads = replay_automatic(tree, hopeful, FOREVER).reads
    yield from zip(reads, (call.read for call in tree.calls), strict=True)
