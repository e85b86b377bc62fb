"""What replay finds out about one workload, before that is set against the real bill."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.keep_alive import Renewal
from cacheblame_detector.savings.replay import Outcome
from cacheblame_detector.savings.results import Change, PlannedMarker, TokenFlow

# A change must save this share of the workload's input cost to be made, and all of them together twice as much.
POINT = 0.01
RECENT = 20  # requests that show how a workload is set up now


class Advice(NamedTuple):
    change: Change
    title: str
    fix: str
    evidence: tuple[str, ...]
    example: ReplayCall
    baseline: ReplayCall | None = None
    markers: tuple[PlannedMarker, ...] = ()
    alters_prompt: bool = False
    source: str | None = None  # of the requests to change, if it is not the workload's busiest
    needs_earlier: bool = False  # it would not pay without the repairs before it
    since_seconds: float | None = None  # when the fault began, if the traffic shows that


class PlanStep(NamedTuple):
    advice: Advice
    outcome: Outcome  # with this step and those before it


class Study(NamedTuple):
    sent: Outcome
    steps: list[PlanStep]
    plans: list[tuple[str, float, bool]]  # a description, its replayed cost, and whether it is the one recommended
    tokens: TokenFlow
    repeated_tokens: int
    longer_cost: float | None  # with the longer lifetime and no other change; None if there is none
    renewal: Renewal | None = None
    faults: Sequence[Sequence[ReplayCall]] = ()  # for each repair, the requests that it would change


class CacheReach(msgspec.Struct, gc=False):
    """How far into one prompt the cache could have served it, in tokens, given more and more."""

    by_the_rules: int  # what the replay as sent reads
    without_expiry: int
    repeated: int  # whatever the markers
    repaired: int  # had nothing changed ahead of it
    reused_later: int  # what a later request begins with


def token_flow(calls: Sequence[ReplayCall], reaches: Iterable[CacheReach]) -> TokenFlow:
    unread = dict.fromkeys(("missed_by_provider", "idle_too_long", "never_cached", "broken_by_change"), 0)
    read = wasted = first_seen = 0
    for call, reach in zip(calls, reaches, strict=True):
        done = call.read
        read += done
        ends = (reach.by_the_rules, reach.without_expiry, reach.repeated, reach.repaired)
        if max(ends) > done:
            for name, end in zip(unread, ends, strict=True):
                if is_more(end := min(end, call.tokens), done):
                    unread[name] += end - done
                    done = end
        first_seen += call.tokens - done
        if call.cached > reach.reused_later and is_more(call.cached, kept := max(done, reach.reused_later)):
            wasted += call.cached - kept
    return TokenFlow(read=read, first_seen=first_seen - wasted, written_never_read=wasted, **unread)


def is_more(estimate: int, tokens: int) -> bool:
    """By more than a provider's rounding and the error of estimating tokens from sizes."""
    return estimate > tokens * 1.02 + 200
