"""One incident: its cause and fix, the evidence from one of its misses, and a list of all its misses."""

from functools import partial
from urllib.parse import unquote

from dash.development.base_component import Component

from cacheblame_collector.queries import briefs, findings, incidents, requests
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.releases import releases
from cacheblame_collector.queries.results import IncidentDetail, Loss, RequestDetail, StoredFinding
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.labels import OWNERS, cause_colour
from cacheblame_dashboard.links import to_comparison, to_conversation, to_request
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import amounts, evidence
from cacheblame_dashboard.parts.code import call_site_card, fix_card
from cacheblame_dashboard.parts.controls import scope_controls
from cacheblame_dashboard.parts.elements import (
    Child,
    badge,
    blank,
    box,
    card,
    cause_label,
    facts,
    link,
    name,
    optional_name,
    text,
    tokens,
)
from cacheblame_dashboard.parts.episodes import episodes_card, local_day
from cacheblame_dashboard.parts.listings import state_buttons, tag_link, when
from cacheblame_dashboard.parts.paging import Paging, cursor_pager
from cacheblame_dashboard.parts.recommendations import saving_card
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.timelines import stacked_bars
from cacheblame_detector.episodes import describe
from cacheblame_detector.formatting import dollars, short_release, unit_price
from cacheblame_detector.summary import known_sum

_ROWS = 10


def draw(context: PageContext) -> View:
    incident = incidents.incident(context.store, context.where, unquote(context.url.path.removeprefix("/incidents/")))
    detail = _shown_request(context, incident)
    finding = (detail.request.finding if detail else None) or incident.latest
    labels = [
        badge(incident.state),
        cause_label(incident.cause),
        text("muted", OWNERS[incident.owner][0]),
        state_buttons(context, incident),
    ]
    diff, *details = evidence.evidence_cards(context, finding, detail)
    main = [
        evidence.verdict(
            incident.title,
            finding,
            *labels,
            advice=incident.advice,
            note=describe(incident.episodes, partial(local_day, context)),
        ),
        diff,
        fix_card(context, briefs.of_incident(context.store, incident, finding)) if finding else None,
        *details,
        episodes_card(context, incident),
        _over_time(context, incident),
        _occurrences(context, incident),
    ]
    side = [
        _impact(context, incident),
        saving_card(context, incident.project, incident.id),
        call_site_card(context, detail),
    ]
    if detail:
        title = "Chosen miss" if context.url.get("request") else "Latest miss"
        side += [evidence.request_card(context, title, detail.request), evidence.baseline_card(context, detail)]
    body = [box("row major", box("stack", *main), box("stack", *side, _by_release(context, incident)))]
    return View("Incident", body, scope_controls(context), section="Incidents", subject=incident.title)


def _shown_request(context: PageContext, incident: IncidentDetail) -> RequestDetail | None:
    if key := context.url.get("request"):
        detail = requests.request(context.store, incident.project, key)
        if not (detail.request.finding and detail.request.finding.incident_id == incident.id):
            raise NotFoundError("That request is not one of this incident's misses.")
        return detail
    # Retention deletes requests, while the incident keeps its latest finding.
    key = incident.latest.request_key if incident.latest else None
    return requests.request(context.store, incident.project, key) if key else None


def _impact(context: PageContext, incident: IncidentDetail) -> Component:
    values: dict[str, Child] = {
        "Misses": exact(incident.findings),
        "Tokens lost": tokens(incident.lost_tokens),
        "First seen": when(context, incident.first_seen),
        "Last seen": when(context, incident.last_seen),
        "Came back with" if len(incident.episodes) > 1 else "First release": short_release(incident.release or ""),
        "Source": incident.source,
        "Environment": incident.environment,
        "Project": incident.project,
    }
    comparison = None
    if incident.release and incident.previous_release:
        href = to_comparison(context.url, incident.project, incident.previous_release, incident.release)
        comparison = link("Compare with the release before", href, "button")
    caveat = amounts.lost_by(incident).caveat
    amount = box(
        "amount", dollars(incident.lost_usd), text("muted", ", ".join(filter(None, ["lost in this range", caveat])))
    )
    if incident.owner == "expected" and incident.findings:
        cost = known_sum(loss.cost_usd for loss in incident.releases)
        amount = box("amount", dollars(cost), text("muted", "spent in this range, not lost"))
    return card("Impact", box("prose", amount, facts(values), comparison))


def _over_time(context: PageContext, incident: IncidentDetail) -> Component:
    title = "Occurrences over time"
    if not incident.findings:
        return card(title, blank("None in this range."))
    edges = context.edges()
    counts = incidents.trends(context.store, context.where, [incident.id], edges)[incident.id]
    series = {("Misses", cause_colour(incident.cause)): counts}
    marks = releases(context.store, context.where)
    return card(title, stacked_bars(context, title, edges, series, height=160, releases=marks))


def _by_release(context: PageContext, incident: IncidentDetail) -> Component | None:
    if not any(loss.name for loss in incident.releases):
        return None
    columns: list[Column[Loss]] = [
        Column("Release", lambda loss: tag_link(context, "release", loss.name), "wide"),
        Column("Misses", lambda loss: exact(loss.findings), "number"),
        Column("Lost", lambda loss: amounts.lost_by(loss).cell(), "number"),
    ]
    paging = Paging(context.url, len(incident.releases), _ROWS, "releases_page")
    return card("By release", table(columns, paging.of(incident.releases), ""), paging.pager("release"), style="flush")


def _occurrences(context: PageContext, incident: IncidentDetail) -> Component:
    url = context.url
    page = findings.findings(
        context.store, context.where, incident_id=incident.id, cursor=url.get("cursor"), limit=_ROWS
    )
    columns: list[Column[StoredFinding]] = [
        Column("Time", lambda miss: link(when(context, miss.time), to_request(url, miss.project, miss.request_key))),
        Column(
            "Conversation",
            lambda miss: name(
                miss.conversation, to_conversation(url, miss.project, miss.conversation, at=miss.request_key)
            ),
        ),
        Column("Where", lambda miss: optional_name(miss.location), "wide", needs=600),
        Column("Expected", lambda miss: exact(miss.expected_tokens), "number", needs=600),
        Column("Read", lambda miss: exact(miss.read_tokens), "number", needs=600),
        Column("Cost" if incident.owner == "expected" else "Lost", lambda miss: unit_price(miss.cost_usd), "number"),
    ]
    return card(
        "Misses", table(columns, page.items, "None in this range."), cursor_pager(url, page.next), style="flush"
    )
