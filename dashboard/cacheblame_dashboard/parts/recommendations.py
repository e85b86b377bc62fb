"""Recommendations, as the Savings page, the overview and an incident show them."""

from collections.abc import Mapping

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import briefs
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.savings import savings
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.links import to_incident, to_request, to_workload
from cacheblame_dashboard.parts.code import how_to_fix
from cacheblame_dashboard.parts.elements import Child, badge, box, card, link, text
from cacheblame_detector.formatting import dollars, percent, spell_duration
from cacheblame_detector.savings import wording
from cacheblame_detector.savings.results import Recommendation, Savings

_INCIDENTS_LINKED = 3


def what_is_avoidable(forecast: Savings) -> str:
    share = percent(forecast.avoidable_share, 0)
    cost, best = forecast.input_cost_usd, forecast.best_input_cost_usd
    if forecast.monthly_saving_usd:
        return f"{dollars(forecast.monthly_saving_usd)} a month is avoidable"
    if cost and best is not None and best < cost:
        return f"{dollars(cost - best)} is avoidable, {share} of the input bill"
    return "Traffic of unknown price could read more from the cache"


def lead(context: PageContext) -> Component | None:
    """The top of the overview: what is avoidable, and the first thing to do."""
    forecast = savings(context.store, context.all_time)
    if not forecast.recommendations or context.all_time.custom_tags:  # forecasts are not made by tag
        return None
    first = forecast.recommendations[0]
    title, paying = first.title, first
    if first.saving_share < wording.NEGLIGIBLE_SHARE:  # it only clears the way, so name what it leads to as well
        paying = next((each for each in forecast.recommendations if first.id in each.needs), first)
        title += f", then {paying.title[0].lower()}{paying.title[1:]}" * (paying is not first)
    advice = html.P(["Start here: ", html.B(title), f" ({wording.sender(first)}). It saves {wording.saving(paying)}."])
    button = link("See what to change", context.url.to("/savings"), "button primary")
    return box("card answer", box("", html.H2(what_is_avoidable(forecast)), advice), button)


def recommendation(context: PageContext, each: Recommendation, ranks: Mapping[str, int]) -> Component:
    url = context.url
    is_open = url.get("fix") == each.id  # a brief reads stored requests, so only the one that is asked for is made
    links = [
        link("Hide the code" if is_open else "Get the code", url.in_place({"fix": None if is_open else each.id})),
        link("Compare the plans", to_workload(url, each.project, each.workload_id)),
        link("See a request", to_request(url, each.project, each.request_id, each.baseline_id)),
        *(
            link("Another" if number else "An incident that it ends", to_incident(url, each.project, id))
            for number, id in enumerate(each.incident_ids[:_INCIDENTS_LINKED])
        ),
    ]
    cautions = wording.cautions(each, ranks)
    content: list[Child] = [
        box("heading", html.H3(f"{ranks[each.id]}. {each.title}"), badge("kind", each.kind), _amount(each)),
        text("muted", wording.sender(each) + (f", in {each.project}" if len(context.projects) > 1 else "")),
        box("fix", html.B("Change"), html.Span(each.fix)),
        html.P(
            [
                html.B(f"{cautions} ") if cautions else None,
                f"It saves {wording.saving(each)}. {' '.join(each.evidence)}",
            ]
        ),
        box("links", *links),
        box("prose", *how_to_fix(context, briefs.of_recommendation(context.store, each))) if is_open else None,
    ]
    return html.Article(content, className="recommendation")


def saving_card(context: PageContext, project: str, incident_id: str) -> Component | None:
    """What fixing an incident would save."""
    forecast = savings(context.store, Filter(project=project))
    ending = [each for each in forecast.recommendations if incident_id in each.incident_ids]
    if not ending:
        return None
    first = ending[0]
    basis = f"By a replay of {spell_duration(first.days * 86_400)} of its workload. " if first.days else ""
    button = link("See the recommendation", to_workload(context.url, project, first.workload_id), "button")
    return card("Fixing it saves", box("prose", _amount(first), html.P(f"{basis}{first.title}."), button))


def _amount(each: Recommendation) -> Component:
    """A change that only clears the way shows what it leads to."""
    is_first_half = each.is_needed and each.saving_share < wording.NEGLIGIBLE_SHARE
    usd, monthly = (
        (each.unlocks_usd, each.unlocks_monthly_usd) if is_first_half else (each.saving_usd, each.monthly_saving_usd)
    )
    if is_first_half:
        note = "" if usd is None else f" for {dollars(monthly)} a month" if monthly else f" for {dollars(usd)}"
        return box("amount", text("muted", f"clears the way{note}"))
    if usd is None:
        return box("amount", percent(each.saving_share, 0), text("muted", "at an unknown price"))
    return box("amount", dollars(monthly or usd), text("muted", "a month" if monthly else "so far"))
