"""Studies a workload of which only usage is known, as in an agent's logs. Its pauses still show the right lifetime."""

from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from cacheblame_detector.formatting import spell_duration
from cacheblame_detector.rules import lifetime_seconds
from cacheblame_detector.savings.caches import Cache, write_rate
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.marker_advice import usage_lifetime_advice
from cacheblame_detector.savings.replay import Outcome
from cacheblame_detector.savings.study import POINT, RECENT, CacheReach, PlanStep, Study, token_flow


class _Reuse(Struct, gc=False):
    """What a request could find in the cache."""

    lifetime_seconds: int  # that really applied
    tokens: int  # left by the request that it continues
    idle_seconds: float
    head_tokens: int  # left by other conversations
    head_idle_seconds: float


def study_usage(calls: Sequence[ReplayCall], cache: Cache) -> Study:
    reuses = list(_reuses(calls))
    sent = Outcome(sum([call.cost for call in calls]), [call.read for call in calls])
    has_choice = any(call.cached > call.read for call in calls) and not calls[0].snapshot.untimed_capture
    outcomes = {each: _replay(calls, reuses, each) for each in cache.marker_lifetimes if has_choice}
    best = min(outcomes, key=lambda lifetime: outcomes[lifetime].cost, default=0)
    steps = []
    is_in_use = all(reuse.lifetime_seconds == best for reuse in reuses[-RECENT:])
    if outcomes and outcomes[best].cost < (1 - POINT) * sent.cost and not is_in_use:
        steps.append(PlanStep(usage_lifetime_advice(calls, cache, best), outcomes[best]))
    plans = [("As sent", sent.cost, not steps)]
    plans += [
        (f"A lifetime of {spell_duration(lifetime)}", outcome.cost, bool(steps) and lifetime == best)
        for lifetime, outcome in outcomes.items()
    ]
    reused_later = {call.previous.index for call in calls if call.previous}
    reaches = (
        CacheReach(
            by_the_rules=0,
            without_expiry=reuse.tokens * (reuse.idle_seconds > reuse.lifetime_seconds),
            repeated=0,
            repaired=reuse.tokens,
            reused_later=call.tokens * (call.index in reused_later),
        )
        for call, reuse in zip(calls, reuses, strict=True)
    )
    tokens = token_flow(calls, reaches)
    # Without the prompts, a miss within the lifetime could be a change, a marker or the provider.
    tokens = replace(tokens, unknown=tokens.broken_by_change, broken_by_change=0)
    repeated = tokens.read + tokens.idle_too_long
    longest = max(outcomes, default=0)
    expired = (reuse for reuse in reuses if reuse.tokens and reuse.idle_seconds > reuse.lifetime_seconds)
    longer_cost = outcomes[longest].cost if any(reuse.lifetime_seconds < longest for reuse in expired) else None
    return Study(sent, steps, sorted(plans, key=lambda plan: plan[1]), tokens, repeated, longer_cost)


def _reuses(calls: Sequence[ReplayCall]) -> Iterator[_Reuse]:
    heads: dict[str, int] = {}
    latest: dict[str, float] = {}
    for call in calls:
        previous, model = call.previous, call.snapshot.model
        lifetime = lifetime_seconds((previous or call).snapshot, call.snapshot)
        tokens, idle = 0, inf
        if previous and previous.snapshot.model == model and not call.is_compaction_of(previous):
            tokens, idle = min(previous.cached or previous.tokens, call.tokens), call.seconds - previous.seconds
        if idle > lifetime and 0 < call.read < (tokens or call.tokens) * 0.9:
            heads[model] = call.read  # its conversation had nothing cached, so this is what all conversations share
        yield _Reuse(lifetime, tokens, idle, heads.get(model, 0), call.seconds - latest.get(model, -inf))
        latest[model] = call.seconds


def _replay(calls: Sequence[ReplayCall], reuses: Sequence[_Reuse], lifetime: int) -> Outcome:
    """Changes a real read only where a pause lies between the real lifetime and this one."""
    cost, reads = 0.0, []
    for call, reuse in zip(calls, reuses, strict=True):
        read, real = call.read, reuse.lifetime_seconds
        if "time_rewritten" in call.snapshot.hints:  # its pauses are unknown, so it counts neither for nor against
            cost += call.cost
            reads.append(read)
            continue
        if real < reuse.idle_seconds <= lifetime:
            read = max(read, reuse.tokens)
        elif lifetime < reuse.idle_seconds <= real:
            read = min(read, reuse.head_tokens) if reuse.head_idle_seconds <= lifetime else 0
        elif real < reuse.head_idle_seconds <= lifetime:
            read = max(read, reuse.head_tokens)
        elif lifetime < reuse.head_idle_seconds <= real:
            read = 0
        cached, rates = call.cached, call.rates
        if read > cached:
            read = cached
        cost += read * rates.read + (cached - read) * write_rate(rates, lifetime)
        cost += (call.tokens - cached) * rates.input
        reads.append(read)
    return Outcome(cost, reads)
