"""Covers a period with the fewest rollup buckets: days in its middle, and ever shorter spans towards its ends."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

Range = tuple[int, int]  # in microseconds: the start is inclusive and the end exclusive
ROWS = 0  # stands for the span of the ends that are shorter than any bucket, which are read from single rows


def cover(ranges: Iterable[Range], spans: Sequence[int]) -> dict[int, tuple[Range, ...]]:
    """The ranges to read at each span. No bucket straddles two of the given ranges. `spans` are finest first."""
    plan: dict[int, list[Range]] = defaultdict(list)
    for whole in ranges:
        for span, piece in _pieces(*whole, spans):
            plan[span].append(piece)
    return {span: joined(pieces) for span, pieces in plan.items()}


def joined(ranges: Iterable[Range]) -> tuple[Range, ...]:
    """Merges the ranges that touch."""
    result: list[Range] = []
    for since, until in sorted(ranges):
        result.append((result.pop()[0] if result and result[-1][1] == since else since, until))
    return tuple(result)


def round_up(time_us: int, span: int) -> int:
    return time_us + -time_us % span


def round_down(time_us: int, span: int) -> int:
    return time_us - time_us % span


def _pieces(since: int, until: int, spans: Sequence[int]) -> Iterator[tuple[int, Range]]:
    if since >= until:
        return
    if not spans:
        yield ROWS, (since, until)
        return
    *finer, span = spans
    first, last = round_up(since, span), round_down(until, span)
    if first < last:
        yield from _pieces(since, first, finer)
        yield span, (first, last)
        yield from _pieces(last, until, finer)
    else:
        yield from _pieces(since, until, finer)
