"""Looks back along a conversation, to see how far the cache held and what earlier requests met."""

from collections.abc import Iterator
from typing import NamedTuple

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.search import find_baseline
from cacheblame_detector.formatting import counted

# Each step costs a search. In real agent logs a read stops within 15 requests of the end, or in the system prompt.
_MAX_STEPS = 40
# A cache that reports no writes keeps whole pages, so its read can end this many tokens short of a prompt's end.
_PAGE_TOKENS = 256
_ROLE_TOKENS = 32  # what a chat template puts around the answer, which a read can include too


class ReadEnd(NamedTuple):
    """Where in its conversation a read ended."""

    request: Snapshot | None  # the latest one that was read in full, if any was
    back: int  # how many requests before the baseline that is, or how many were looked at in vain
    exact: bool = False  # the read ended with that request's prompt or answer


def lineage(latest: Snapshot, history: History) -> Iterator[Snapshot]:
    """A request and those that it continues, latest first, as far back as a compaction."""
    request = latest
    for _ in range(_MAX_STEPS):
        if request.closing_usage.cache_read_tokens is not None and (request.steps or not request.summed):
            yield request
        baseline = None if request.compacted else find_baseline(request, history)
        if not baseline or not baseline.is_continued or baseline.relation == "source":
            return
        request = baseline.snapshot


def reach_of(read: int, old: Snapshot, history: History) -> ReadEnd:
    if not read:
        return ReadEnd(None, 0)
    back = 0
    for back, request in enumerate(lineage(old, history)):
        usage = request.closing_usage
        if usage.cache_write_tokens:
            end = (usage.cache_read_tokens or 0) + usage.cache_write_tokens
            if read >= end:
                return ReadEnd(request, back, exact=read == end)
        elif read >= usage.prompt_tokens - _PAGE_TOKENS:
            return ReadEnd(request, back, exact=read <= usage.prompt_tokens + (usage.output_tokens or 0) + _ROLE_TOKENS)
    return ReadEnd(None, back)


def describe_reach(reach: ReadEnd, read: int) -> str:
    """A sentence of evidence."""
    if not read:
        return "The cache held nothing, not even the tools and system prompt."
    if reach.request:
        place = "up to" if reach.exact else "some way past"
        steps = counted(reach.back + 1, "request")
        return f"The cache held {place} the end of {reach.request.id}, {steps} before this one."
    latest = f"any of the last {reach.back + 1} requests" if reach.back else "the request before"
    return f"The cache held only the start of the prompt, and not the whole of {latest}."
