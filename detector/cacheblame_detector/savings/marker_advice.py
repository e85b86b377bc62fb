"""Puts a change of markers or lifetimes into words: what to do, where exactly, and what shows that it is needed.

No sentence quotes a prompt, so they are the same at every content setting.
"""

from collections.abc import Sequence
from itertools import pairwise

from cacheblame.model.prompt import EMPTY
from cacheblame.providers.models import DAY
from cacheblame_detector.formatting import counted, spell_duration, spell_ttl
from cacheblame_detector.savings.caches import Cache, write_rate
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.places import NEWEST, NEWEST_KEPT, PREVIOUS
from cacheblame_detector.savings.plans import Plan, Planner
from cacheblame_detector.savings.results import MarkerPlace, PlannedMarker
from cacheblame_detector.savings.segments import TOOLS
from cacheblame_detector.savings.study import Advice

_PLACES: dict[str, tuple[MarkerPlace, str]] = {
    TOOLS: ("tools", "the last tool"),
    "stable system": ("system", "the stable system text"),
    "recurring system": ("system", "the system text that some requests share"),
    "varying system": ("system", "the last system block"),
    "stable opening": ("document", "the stable text of the first message"),
    "recurring opening": ("document", "the document that some requests share"),
    "varying opening": ("document", "the first message"),
    PREVIOUS: ("previous", "the block that was newest in the request before"),
    NEWEST_KEPT: ("newest", "the newest block that stays in the history"),
    NEWEST: ("newest", "the newest block"),
}
_REPAIRED = {
    "one_scope": "one cache scope",
    "stable_tools": "fixed tools",
    "stable_system": "a stable system prompt",
    "stable_settings": "fixed settings",
    "stable_opening": "stable text first",
    "append_only": "an append-only history",
    "longer_prefix": "a longer prefix",
}
_CLAUDE_CODE_SWITCHES = {True: "ENABLE_PROMPT_CACHING_1H=1", False: "FORCE_PROMPT_CACHING_5M=1"}


def marker_advice(planner: Planner, plan: Plan) -> Advice:
    calls, cache, places = planner.calls, planner.cache, plan.places or ()
    example, written = calls[-1], sum(call.cached - call.read for call in calls)
    read, tokens = sum(call.read for call in calls), sum(call.tokens for call in calls)
    evidence = [f"{counted(len(calls), 'request')} sent {tokens:,} tokens, wrote {written:,} and read {read:,}."]
    explicit = ' Set prompt_cache_options.mode to "explicit", so that the rest is not written.'
    explicit *= cache.marks_newest and NEWEST not in places
    if not places:
        fix = f"Send no cache markers: too little is sent again in time to repay the dearer writes.{explicit}"
        if 2 * sum(new.seconds < old.readable_at for old, new in pairwise(calls)) > len(calls):
            evidence.append("Most start before the one ahead has answered. Sending one first would let the rest read.")
        return Advice("remove_markers", "Remove the cache markers", fix, tuple(evidence), example)
    if unmarked := sum(not call.snapshot.markers for call in calls):
        evidence.append(f"{unmarked:,} of them carry no cache marker.")
    name = "prompt_cache_breakpoint" if cache.family == "gpt" else "cache_control"
    name = "a cachePoint" if example.snapshot.api == "bedrock-converse" else name
    fix = f"Put {name} on {_marked_places(plan)}{', and nowhere else' * planner.is_marked}.{explicit}"
    if max(plan.lifetimes) > cache.marker_lifetimes[0]:
        evidence.append(_pauses(calls, cache.marker_lifetimes[0], max(plan.lifetimes)))
    title = "Move the cache markers" if unmarked < len(calls) / 2 else "Add cache markers"
    return Advice("markers", title, fix, tuple(evidence), example, markers=_planned_markers(plan, example))


def lifetime_advice(planner: Planner, plan: Plan) -> Advice:
    calls, cache = planner.calls, planner.cache
    if not cache.marker_lifetimes:
        fix = 'Set prompt_cache_retention to "24h", if your data policy allows it. It costs nothing.'
        evidence = _pauses(calls, cache.lifetime_seconds, plan.lifetimes[0])
        return Advice("longer_lifetime", "Use extended cache retention", fix, (evidence,), calls[-1])
    example = next((call for call in reversed(calls) if call.snapshot.markers), calls[-1])
    if plan.places is None:
        plan = _as_places(plan, example, cache)
    longer = max(plan.lifetimes) > planner.sent_lifetime
    advice = _lifetime_advice(
        calls, cache, longer, f"Keep the markers where they are, with a new ttl: on {_marked_places(plan)}."
    )
    if not longer and len(set(plan.lifetimes)) > 1:
        advice = advice._replace(title="Keep the long cache lifetime only for the shared text")
    return advice._replace(example=example, markers=_planned_markers(plan, example))


def usage_lifetime_advice(calls: Sequence[ReplayCall], cache: Cache, lifetime: int) -> Advice:
    longer = lifetime > cache.marker_lifetimes[0]
    fix = f"Give every cache marker a ttl of {spell_duration(lifetime)}."
    if calls[-1].snapshot.tags.get("source", "").startswith("claude-code"):
        fix = f"Set {_CLAUDE_CODE_SWITCHES[longer]} in Claude Code's environment."
    return _lifetime_advice(calls, cache, longer, fix)


def describe_plan(planner: Planner, plan: Plan) -> str:
    parts = [text for repair, text in _REPAIRED.items() if repair in plan.repairs]
    if plan.places is not None:
        parts.append(f"markers on {_marked_places(plan)}" if plan.places else "no markers")
    elif plan.lifetimes:
        lifetimes = ", then ".join(map(spell_duration, dict.fromkeys(plan.lifetimes)))
        parts.append(f"{'markers as sent' if planner.cache.marker_lifetimes else 'retention'} ({lifetimes})")
    text = "; ".join(parts) or "as sent"
    return text[0].upper() + text[1:]


def _lifetime_advice(calls: Sequence[ReplayCall], cache: Cache, longer: bool, fix: str) -> Advice:
    short, long = cache.marker_lifetimes[0], cache.marker_lifetimes[-1]
    rates = calls[-1].rates
    dearer = write_rate(rates, long) / rates.write - 1 if rates.write else 0
    evidence: tuple[str, ...] = (
        _pauses(calls, short, long),
        f"A write costs {dearer:.0%} more with the longer lifetime.",
    )
    if not longer and (seconds := calls[-1].seconds - calls[0].seconds) < DAY:
        evidence += (f"This traffic covers only {spell_duration(seconds)}: check that the rest has no more pauses.",)
    title = f"{'Lengthen' if longer else 'Shorten'} the cache lifetime to {spell_duration(long if longer else short)}"
    return Advice("longer_lifetime" if longer else "shorter_lifetime", title, fix, evidence, calls[-1])


def _pauses(calls: Sequence[ReplayCall], short: int, long: int) -> str:
    gaps = [new.seconds - (new.previous or old).seconds for old, new in pairwise(calls)]
    between = sum(short < gap <= long for gap in gaps)
    return (
        f"{between:,} of {counted(len(calls), 'request')} came after a pause of between {spell_duration(short)} and "
        f"{spell_duration(long)}, and {sum(gap > long for gap in gaps):,} after a longer one."
    )


def _as_places(plan: Plan, example: ReplayCall, cache: Cache) -> Plan:
    """Names the places of the markers as sent."""
    snapshot, lifetimes = example.snapshot, dict[str, int]()
    for marker in snapshot.markers or ():
        blocks = (snapshot.sections[marker.section] or EMPTY).all_blocks()
        place = blocks[min(marker.index, len(blocks) - 1)].path if blocks else marker.section
        if marker.section == "tools":
            place = TOOLS
        elif marker.section == "messages" and marker.index >= len(blocks) - 1:
            place = NEWEST
        elif marker.section == "messages" and marker.index == len(blocks) - 2 and example.drops_last:
            place = NEWEST_KEPT
        elif marker.section == "messages" and example.previous and marker.index >= example.opening.count:
            place = PREVIOUS
        lifetimes[place] = plan.lifetimes[marker.section == "messages"]
    if cache.marks_newest and snapshot.settings.get("cache_mode") != "explicit":
        lifetimes[NEWEST] = plan.lifetimes[-1]
    return Plan(plan.repairs, tuple(lifetimes), tuple(lifetimes.values()))


def _planned_markers(plan: Plan, example: ReplayCall) -> tuple[PlannedMarker, ...]:
    system_paths = {block.path for block in (example.snapshot.system or EMPTY).all_blocks()}
    return tuple(
        PlannedMarker(_PLACES[place][0], "", lifetime, _PLACES[place][1])
        if place in _PLACES
        else PlannedMarker("system" if place in system_paths else "document", place, lifetime, place)
        for place, lifetime in zip(plan.places or (), plan.lifetimes, strict=True)
    )


def _marked_places(plan: Plan) -> str:
    """As in "system[0] (ttl 1h) and the newest block (ttl 5m)"."""
    names = [_PLACES[place][1] if place in _PLACES else place for place in plan.places or ()]
    for number, (lifetime, following) in enumerate(pairwise((*plan.lifetimes, None))):
        if lifetime and lifetime != following:
            names[number] += f" (ttl {spell_ttl(lifetime)})"
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)
