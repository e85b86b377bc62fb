"""Studies a workload whose prompts were recorded: finds the best plan, and the steps that lead to it."""

from collections.abc import Iterator, Sequence
from math import isclose

from cacheblame_detector.savings.caches import Cache
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.keep_alive import best_renewal
from cacheblame_detector.savings.marker_advice import describe_plan, lifetime_advice, marker_advice
from cacheblame_detector.savings.plans import Plan, Planner
from cacheblame_detector.savings.repair_advice import padding_advice, repair_advice
from cacheblame_detector.savings.repairs import REPAIRS
from cacheblame_detector.savings.replay import FOREVER, Outcome, repeated_tokens
from cacheblame_detector.savings.study import POINT, CacheReach, PlanStep, Study, is_more, token_flow

_LUCK = 0.4  # of one request's cost: among a few requests, some plan saves that much by chance
_PLANS_SHOWN = 8


def study_prompts(calls: Sequence[ReplayCall], cache: Cache) -> Study:
    planner = Planner(calls, cache)
    tree = planner.tree()
    repeated = repeated_tokens(tree, tree.tip)
    without_expiry = _without_expiry(planner).reads
    for call, tokens in zip(calls, without_expiry, strict=True):
        call.warm = call.read if is_more(call.read, tokens * 11 // 10) else 0
    sent = planner.replay(Plan())
    point = max(POINT, _LUCK / len(calls)) * sent.cost
    best = planner.best(point)
    steps = list(_steps(planner, best, point))
    plans = _plans_to_show(planner, best)
    variation = planner.prompts.variation
    repaired = planner.tree(variation.repairs)
    reaches = map(
        CacheReach,
        sent.reads,
        without_expiry,
        repeated,
        map(max, repeated_tokens(repaired, repaired.tip), map(_continued_tokens, calls)),
        reversed(repeated_tokens(repaired, reversed(repaired.tip))),
    )
    best_tree = planner.tree(best.repairs)
    renewal = best_renewal(planner, best, repeated_tokens(best_tree, best_tree.tip))
    total_repeated = sum(min(max(tokens, call.warm), call.tokens) for tokens, call in zip(repeated, calls, strict=True))
    longest = max(cache.marker_lifetimes, default=0)
    longer_cost = planner.cost(Plan(lifetimes=(longest, longest))) if longest > planner.sent_lifetime else None
    faults = [[call for _, call in variation.changes[repair]] for repair in variation.repairs]
    return Study(sent, steps, plans, token_flow(calls, reaches), total_repeated, longer_cost, renewal, faults)


def _steps(planner: Planner, best: Plan, point: float) -> Iterator[PlanStep]:
    """Repairs come first, in the order of the prompt, because markers pay only on text that repeats."""
    plan = Plan()
    for repair in (each for each in REPAIRS if each in best.repairs):
        plan = Plan(plan.repairs | {repair})
        if repair == "longer_prefix":
            advice = padding_advice(planner.calls[-1], planner.cache.minimum_tokens, planner.padding)
        else:
            advice = repair_advice(planner.prompts.variation, repair)
        yield PlanStep(advice._replace(needs_earlier=len(plan.repairs) > 1), planner.replay(plan))
    for following in _marker_steps(planner, plan, best, point):
        advise = lifetime_advice if following.places == plan.places else marker_advice
        advice = advise(planner, following)._replace(needs_earlier=bool(best.repairs))
        yield PlanStep(advice, planner.replay(plan := following))


def _marker_steps(planner: Planner, start: Plan, best: Plan, point: float) -> list[Plan]:
    """Markers and lifetimes are two steps where each pays by itself. The one that saves more goes first."""
    if best == start or not (best.places and planner.is_marked):
        return [best] * (best != start)
    moved = best._replace(lifetimes=(planner.sent_lifetime,) * len(best.places))
    retimed = [plan for plan in planner.costs if plan.repairs == start.repairs and plan.places is None]
    between = min(moved, *retimed, key=planner.cost)
    if planner.cost(best) + point < planner.cost(between) < planner.cost(start) - point:
        return [between, best]
    return [best]


def _plans_to_show(planner: Planner, best: Plan) -> list[tuple[str, float, bool]]:
    """The traffic as sent, the best plan, and the cheapest of each other kind, with repairs and without."""
    kinds: dict[object, Plan] = {}
    for plan in sorted(planner.costs, key=lambda plan: (plan not in (best, Plan()), planner.cost(plan))):
        is_new = plan == Plan() or not any(isclose(planner.cost(plan), planner.cost(each)) for each in kinds.values())
        if is_new and plan.repairs in (best.repairs, frozenset()):
            lifetime = max(plan.lifetimes, default=planner.sent_lifetime)
            kinds.setdefault((plan.repairs, plan.places, lifetime) if plan != Plan() else None, plan)
    shown = sorted(list(kinds.values())[:_PLANS_SHOWN], key=planner.cost)
    return [(describe_plan(planner, plan), planner.cost(plan), plan == best) for plan in shown]


def _without_expiry(planner: Planner) -> Outcome:
    plan = Plan(lifetimes=(FOREVER, FOREVER))
    outcome = planner.replay(plan)
    del planner.costs[plan]  # nobody can follow it
    return outcome


def _continued_tokens(call: ReplayCall) -> int:
    previous = call.previous
    return previous.tokens if previous and not call.is_compaction_of(previous) else 0
