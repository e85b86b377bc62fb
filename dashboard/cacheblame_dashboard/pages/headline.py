"""The top of the overview: a sentence on what misses cost, and four figures against the period before."""

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import incidents, traffic
from cacheblame_collector.queries.results import State, StoredIncident
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import compact, exact
from cacheblame_dashboard.links import to_incident
from cacheblame_dashboard.parts.elements import Child, box, link
from cacheblame_dashboard.parts.tiles import Formatter, change_tile, tile
from cacheblame_detector.formatting import counted, dollars, percent
from cacheblame_detector.results import Summary

OPEN_STATES: tuple[State, ...] = ("open", "regressed")
_MIN_COVERAGE, _FULL_COVERAGE = 0.05, 0.9  # shares of the period before that stored traffic covers


def headline(context: PageContext, totals: Summary, costliest: StoredIncident | None) -> list[Component]:
    previous = context.period.previous
    # If traffic began partway through the period before, spend would seem to have risen.
    covered = (previous.until_us - context.extent.first_us) / context.period.length_us if context.extent else 0
    earlier = traffic.summary(context.store, context.during(previous)) if covered > _MIN_COVERAGE else None
    before = earlier if earlier and earlier.requests else None
    title = html.H2(answer(totals, before if covered > _FULL_COVERAGE else None))
    if costliest and costliest.lost_tokens:
        button = link(
            "See the cause and the fix", to_incident(context.url, costliest.project, costliest.id), "button primary"
        )
        banner = box("card answer", box("", title, _blame(context, totals, costliest)), button)
    else:
        banner = box("card answer", box("", title, html.P(f"{counted(totals.requests, 'request')} in this range.")))
    return [banner, _tiles(context, totals, before, "" if covered > _FULL_COVERAGE else " in part of a period")]


def answer(now: Summary, before: Summary | None) -> str:
    if now.lost_tokens and not (now.lost_usd and now.cost_usd):
        price = ", at an unknown price" if now.lost_usd is None else ""
        return f"Cache misses lost {compact(now.lost_tokens)} tokens{price}"
    lost, spent = now.lost_usd or 0, now.cost_usd or 0
    priced = before and not (before.unpriced_requests or now.unpriced_requests)
    if before and priced and before.cost_usd and spent > 1.05 * before.cost_usd:
        rise, from_misses = spent - before.cost_usd, lost - (before.lost_usd or 0)
        if from_misses >= rise / 2:
            share = "all" if from_misses >= rise else dollars(from_misses)
            return f"Spend rose by {dollars(rise)}, and cache misses account for {share} of it"
        growth = now.requests / before.requests
        dearer = spent / before.cost_usd / growth
        reason = (
            f"requests rose by {growth - 1:.0%}" if growth >= dearer else f"each request cost {dearer - 1:.0%} more"
        )
        return f"Spend rose by {dollars(rise)}, {'mostly ' if from_misses > 0 else ''}not from cache misses: {reason}"
    if not lost:
        return "Nothing was lost to cache misses"
    return f"Cache misses cost {dollars(lost)}, {percent(lost / spent, 0)} of the {dollars(spent)} spent"


def _blame(context: PageContext, totals: Summary, incident: StoredIncident) -> Component:
    if incident.lost_usd and totals.lost_usd:
        share = f"{dollars(incident.lost_usd)} of the loss"
    else:
        share = f"{compact(incident.lost_tokens)} of the tokens"
    release = incident.release if incident.owner == "app" else None  # no release is to blame for idle time
    origin = [
        f"on {formatting.day(context.local(incident.first_seen), context.now)}" if incident.first_seen else "",
        f"with release {formatting.shortened(release, 24)}" if release else "",
        incident.source and f"in {formatting.shortened(incident.source, 32)}",
    ]
    began = f" It began {' '.join(filter(None, origin))}." if any(origin) else ""
    return html.P([f"{share} came from one incident: ", html.B(formatting.shortened(incident.title, 120)), f".{began}"])


def _tiles(context: PageContext, now: Summary, before: Summary | None, caveat: str) -> Component:
    open_now, open_before = (
        incidents.count_incidents(context.store, context.during(period), states=OPEN_STATES)
        for period in (context.period, context.period.previous)
    )

    partly = now.unpriced_requests and now.cost_usd is not None
    unpriced = box("", f"Without {counted(now.unpriced_requests, 'request')} of unknown price") if partly else None

    def figure(label: str, new: float | None, old: float | None, formatter: Formatter, note: Child = None) -> Component:
        if before:
            return change_tile(label, new, old, formatter, caveat, note)
        return tile(label, formatter(new), note or "No earlier period to compare with")

    return box(
        "tiles",
        figure("Hit rate", now.hit_rate, before.hit_rate if before else None, percent),
        figure("Spend", now.cost_usd, before.cost_usd if before else None, dollars, unpriced),
        figure("Lost to misses", now.lost_usd, before.lost_usd if before else None, dollars),
        figure("Open incidents", open_now, open_before, exact),
    )
