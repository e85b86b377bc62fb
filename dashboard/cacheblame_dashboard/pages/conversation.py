"""One conversation: each agent's requests as bars, then as a list in which any two can be picked and compared."""

from collections.abc import Sequence

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import conversations
from cacheblame_collector.queries.results import Request
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.links import to_incident, to_request
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.elements import Child, box, card, cause_label, link, name, switch, text
from cacheblame_dashboard.parts.lanes import Numbered, lanes_card
from cacheblame_dashboard.parts.listings import events_table, when
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.tiles import tile
from cacheblame_detector.formatting import dollars, percent, unit_price

_MAX_EVENTS = 50


def draw(context: PageContext) -> View:
    url = context.url
    timeline = conversations.timeline(context.store, context.project, url.required("id"), cursor=url.get("cursor"))
    conversation, totals = timeline.conversation, timeline.conversation.summary
    heading = box(
        "card answer",
        box(
            "",
            html.H2(conversation.id),
            html.P(
                " · ".join(
                    filter(None, [conversation.project, conversation.source, conversation.model, conversation.release])
                )
            ),
        ),
        text("muted nowrap", when(context, conversation.first_seen), " to ", when(context, conversation.last_seen)),
    )
    tiles = box(
        "tiles",
        tile("Requests", exact(totals.requests)),
        tile("Hit rate", percent(totals.hit_rate)),
        tile("Spend", dollars(totals.cost_usd)),
        tile("Misses", exact(conversation.findings)),
        tile("Lost to misses", dollars(totals.lost_usd)),
    )
    body = [heading, tiles, lanes_card(context, timeline), _requests(context, timeline.requests)]
    if timeline.events:
        shown = timeline.events[-_MAX_EVENTS:]
        note = (
            text("muted", f"The latest {len(shown)} of {len(timeline.events):,}") if shown != timeline.events else None
        )
        body.append(card("Budget events", events_table(context, shown, ""), aside=note, style="flush"))
    return View("Conversation", body, section="Conversations", subject=conversation.id)


def _requests(context: PageContext, requests: Sequence[Request]) -> Component:
    url = context.url
    only = url.choice("only", ("misses",))
    numbered = [(number, request) for number, request in enumerate(requests, 1) if request.finding or not only]
    picked = url.get("pick")
    paging = Paging(url, len(numbered))
    place = {name: url.get(name) for name in ("page", "cursor")}

    def outcome(request: Request) -> Child:
        if not (finding := request.finding):
            return None
        href = to_incident(url, request.project, finding.incident_id, request.key)
        return text("", link(cause_label(finding.cause), href), text("muted place", finding.location))

    def pick(request: Request) -> Component:
        if not picked:
            return link("Compare", url.changed({**place, "pick": request.key}), "button")
        if picked == request.key:
            return link("Cancel", url.changed({**place, "pick": None}), "button primary")
        return link("With this", to_request(url, request.project, request.key, other=picked), "button")

    columns: list[Column[Numbered]] = [
        Column("#", lambda row: str(row[0]), "number"),
        Column("Time", lambda row: link(when(context, row[1].time), to_request(url, row[1].project, row[1].key))),
        Column("Agent or source", lambda row: name(row[1].agent or row[1].source, absent="")),
        Column("Miss", lambda row: outcome(row[1]), "wide"),
        Column("Read", lambda row: exact(row[1].usage.cache_read_tokens), "number"),
        Column("Written", lambda row: exact(row[1].usage.cache_write_tokens), "number"),
        Column("Uncached", lambda row: exact(row[1].usage.input_tokens), "number"),
        Column("Cost", lambda row: unit_price(row[1].cost_usd), "number"),
        Column("Diff", lambda row: pick(row[1]), "number"),
    ]
    rows = paging.of(numbered)
    views = [
        (words, url.changed({"only": value, "cursor": url.get("cursor")}), value == only)
        for words, value in (("All", None), ("Misses", "misses"))
    ]
    hint = text("muted", "Now pick the request to compare it with") if picked else None
    return card(
        "Requests",
        table(columns, rows, "No miss in these requests." if only else "No requests."),
        paging.pager("request"),
        aside=box("controls", hint, switch("Show", views)),
        style="flush",
    )
