"""How long rollups outlive the requests that retention deletes. The finer a span, the sooner it goes; days stay."""

from itertools import pairwise

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.tables import SPANS_US, TAG_SPANS_US

_BUCKETS_KEPT = 200  # of each span before the oldest request: about 3 hours, 2 days and 25 days


def kept_since(pruned_until_us: int) -> dict[int, int]:
    """For each span but the day, the start of its first bucket that is kept. It starts a bucket of the next span."""
    return {span: (pruned_until_us - _BUCKETS_KEPT * span) // coarser * coarser for span, coarser in pairwise(SPANS_US)}


def finest_span(time_us: int, pruned_until_us: int) -> int:
    """The shortest span that still has buckets at this time."""
    return next((span for span, since in kept_since(pruned_until_us).items() if time_us >= since), DAY_US)


def tags_kept_since(pruned_until_us: int) -> dict[int, int]:
    """The same for the rollups by tag. Their days go too, since a tag may have a value for each request."""
    return {span: (pruned_until_us - _BUCKETS_KEPT * span) // DAY_US * DAY_US for span in TAG_SPANS_US}
