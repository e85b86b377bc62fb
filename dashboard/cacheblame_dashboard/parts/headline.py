"""The top of the overview: a sentence on what misses cost, and four figures against the period before."""

from collections.abc import Callable
from functools import partial

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import findings, incidents, traffic
from cacheblame_collector.queries.incidents import OPEN_STATES
from cacheblame_collector.queries.results import StoredIncident
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import compact, day, exact, shortened
from cacheblame_dashboard.links import to_incident
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.amounts import Amount
from cacheblame_dashboard.parts.elements import Child, box, link
from cacheblame_dashboard.parts.episodes import local_day
from cacheblame_dashboard.parts.tiles import amount_tile, change_tile, tile
from cacheblame_detector.episodes import describe
from cacheblame_detector.formatting import counted, dollars, percent, short_release
from cacheblame_detector.summary import Summary

_MIN_COVERAGE, _FULL_COVERAGE = 0.05, 0.9  # shares of the period before that stored traffic covers
_NOTABLE_RISE = 1.05
_Explanation = tuple[Component, Child]  # a sentence, and a button that leads to the evidence


def headline(
    context: PageContext, totals: Summary, costliest: StoredIncident | None, unpriced_share: float
) -> list[Component]:
    previous = context.period.previous
    # If traffic began partway through the period before, spend would seem to have risen.
    covered = (previous.until_us - context.extent.first_us) / context.period.length_us if context.extent else 0
    earlier = traffic.summary(context.store, context.during(previous)) if covered > _MIN_COVERAGE else None
    before = earlier if earlier and earlier.requests else None
    whole = before if covered > _FULL_COVERAGE else None
    explanation = None
    if rise := _rise(totals, whole):
        explanation = _incident_that_grew(context, costliest) if rise[1] >= rise[0] / 2 else _traffic_that_grew(context)
    if not explanation and costliest and costliest.lost_tokens:
        by_tokens = amounts.ranks_by_tokens(unpriced_share) or not costliest.lost_usd
        share = (
            f"{compact(costliest.lost_tokens)} of the tokens"
            if by_tokens
            else f"{dollars(costliest.lost_usd)} of the loss"
        )
        explanation = _blame(context, f"{share} came from one incident", costliest)
    sentence, button = explanation or (html.P(f"{counted(totals.requests, 'request')} in this range."), None)
    banner = box("card answer", box("", html.H2(answer(totals, whole, unpriced_share)), sentence), button)
    return [banner, _tiles(context, totals, before, "" if whole else " in part of a period")]


def answer(now: Summary, before: Summary | None, unpriced_share: float = 0) -> str:
    lost, spent = now.lost_usd or 0, now.cost_usd or 0
    if now.unmeasured_requests == now.requests:
        return "Cache misses are unknown: no request reported its use of the cache"
    if now.lost_tokens and not (lost and spent):
        price = ", at an unknown price" if now.lost_usd is None else ""
        return f"Cache misses lost {compact(now.lost_tokens)} tokens{price}"
    if amounts.ranks_by_tokens(unpriced_share):
        unpriced = compact(unpriced_share * now.lost_tokens)
        return f"Cache misses lost {unpriced} tokens at an unknown price, and {dollars(lost)} at known prices"
    if before and (rise := _rise(now, before)):
        return _why_spend_rose(now, before, *rise)
    if not lost:
        scope = " in the requests that reported their use of the cache" if now.unmeasured_requests else ""
        return f"Nothing was lost to cache misses{scope}"
    least = "at least " if now.unpriced_findings or now.unmeasured_requests else ""
    known = " at known prices" if now.unpriced_requests else ""
    return f"Cache misses cost {least}{dollars(lost)}, {percent(lost / spent, 0)} of the {dollars(spent)} spent{known}"


def _rise(now: Summary, before: Summary | None) -> tuple[float, float] | None:
    """By how much spend and loss rose, if spend rose notably and every request of both periods has a price."""
    if not (before and before.cost_usd and now.cost_usd) or before.unpriced_requests or now.unpriced_requests:
        return None
    if now.cost_usd <= _NOTABLE_RISE * before.cost_usd:
        return None
    return now.cost_usd - before.cost_usd, (now.lost_usd or 0) - (before.lost_usd or 0)


def _why_spend_rose(now: Summary, before: Summary, rise: float, from_misses: float) -> str:
    if from_misses >= rise / 2:
        share = "all" if from_misses >= rise or dollars(from_misses) == dollars(rise) else dollars(from_misses)
        return f"Spend rose by {dollars(rise)}, and cache misses account for {share} of it"
    growth = now.requests / before.requests
    dearer = (1 + rise / (before.cost_usd or rise)) / growth
    reason = f"requests rose by {growth - 1:.0%}" if growth >= dearer else f"each request cost {dearer - 1:.0%} more"
    return f"Spend rose by {dollars(rise)}, {'mostly ' if from_misses > 0 else ''}not from cache misses: {reason}"


def _largest_growth(now: dict[str, float], before: dict[str, float]) -> tuple[str, float]:
    return max(
        ((name, usd - before.get(name, 0)) for name, usd in now.items()), key=lambda pair: pair[1], default=("", 0)
    )


def _incident_that_grew(context: PageContext, costliest: StoredIncident | None) -> _Explanation | None:
    """The costliest incident may have lost as much in the period before, and then explains none of the rise."""
    now, before = (
        {
            loss.name: loss.lost_usd or 0
            for loss in findings.losses(context.store, context.during(period), "incident_id")
        }
        for period in (context.period, context.period.previous)
    )
    incident_id, growth = _largest_growth(now, before)
    if growth <= 0:
        return None
    earlier = f"up from {dollars(before[incident_id])}" if before.get(incident_id) else "and nothing before"
    lead = f"The incident that grew most lost {dollars(now[incident_id])}, {earlier}"
    grown = incidents.incident(context.store, context.where, incident_id)
    sentence, button = _blame(context, lead, grown)
    if grown.state == "resolved" and costliest and costliest.state in OPEN_STATES and costliest.lost_usd:
        still_open, button = _blame(context, f"Still open, with {dollars(costliest.lost_usd)} lost", costliest)
        return box("", still_open, sentence), button
    return sentence, button


def _traffic_that_grew(context: PageContext) -> _Explanation | None:
    for tag in ("source", "model"):
        now, before = (
            {
                each.value: each.summary.cost_usd or 0
                for each in traffic.breakdown(context.store, context.during(period), tag)
            }
            for period in (context.period, context.period.previous)
        )
        value, growth = _largest_growth(now, before)
        if value and growth > 0 and len(now | before) > 1:
            change = f", from {dollars(before.get(value, 0))} to {dollars(now[value])}."
            button = link(f"See this {tag}", context.url.changed({tag: value}), "button primary")
            return html.P([f"The {tag} that grew most is ", html.B(shortened(value, 60)), change]), button
    return None


def _blame(context: PageContext, lead: str, incident: StoredIncident) -> _Explanation:
    release = incident.release if incident.owner == "app" else None  # no release is to blame for idle time
    since = incident.episodes[-1].first_seen
    origin = [
        f"on {day(context.local(since), context.now)}" if since else "",
        f"with release {shortened(short_release(release), 24)}" if release else "",
        incident.source and f"in {shortened(incident.source, 32)}",
    ]
    verb = "came back" if len(incident.episodes) > 1 else "began"
    story = f" It {verb} {' '.join(filter(None, origin))}." if any(origin) else ""
    if incident.episodes[-1].ended:
        story += f" {describe(incident.episodes, partial(local_day, context))}"
    button = link(
        "See the cause and the fix", to_incident(context.url, incident.project, incident.id), "button primary"
    )
    return html.P([f"{lead}: ", html.B(shortened(incident.title, 120)), f".{story}"]), button


def _tiles(context: PageContext, now: Summary, before: Summary | None, caveat: str) -> Component:
    def figure(label: str, amount: Callable[[Summary], Amount]) -> Component:
        if before:
            return change_tile(label, amount(now), amount(before), caveat)
        return amount_tile(label, amount(now), None if amount(now).caveat else "No earlier period to compare with")

    # An incident's state is that of today, so what is set against the period before is how many had a miss.
    active, active_before = (
        sum(loss.lost_tokens > 0 for loss in findings.losses(context.store, context.during(period), "incident_id"))
        for period in (context.period, context.period.previous)
    )
    note = f"{active:,} had a loss" + (f", against {active_before:,} before{caveat}" if before else " in this range")
    by_state = incidents.count_by_state(context.store, context.where)
    return box(
        "tiles",
        figure("Hit rate", amounts.hit_rate),
        figure("Spend", amounts.spend),
        figure("Lost to misses", amounts.lost),
        tile("Open incidents", exact(sum(by_state[state] for state in OPEN_STATES)), note),
    )
