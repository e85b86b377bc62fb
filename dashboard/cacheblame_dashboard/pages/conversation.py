"""One conversation: its agents, its requests as bars, and a list in which any two can be picked and compared."""

from collections.abc import Sequence

from dash import html
from dash.development.base_component import Component
from msgspec.structs import replace

from cacheblame_collector.queries import budgets, conversations, turns
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.results import Conversation, Request, Share
from cacheblame_collector.queries.turns import RequestEntry
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.links import to_incident, to_request
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.controls import field, filter_menu, form
from cacheblame_dashboard.parts.elements import Child, box, card, cause_label, link, name, switch, text
from cacheblame_dashboard.parts.lanes import Numbered, agent_name, lanes_card
from cacheblame_dashboard.parts.listings import events_table, summary_columns, when
from cacheblame_dashboard.parts.paging import PAGE_ROWS, Paging, cursor_pager
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.tiles import amount_tile, tile
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.formatting import counted, short_release, unit_price

_CHART_REQUESTS = 500  # more bars than this are thinner than two pixels
_CHART_EVENTS = 2_000
_AGENT_ROWS = 8
_MAIN_AGENT = "(main)"  # its name in a URL, where an empty value is no value


def draw(context: PageContext) -> View:
    url = context.url
    conversation = conversations.conversation(context.store, context.project, url.required("id"))
    everything, agents = turns.turns(context.store, conversation), turns.agents(context.store, conversation)
    of_agent = [turn for turn in everything if url.get("agent") in (None, turn.agent or _MAIN_AGENT)]
    listed = [turn for turn in of_agent if turn.missed] if url.choice("only", ("misses",)) else of_agent
    target = _jump_target(url, everything)
    paging = Paging(url, len(listed), default=_page_with(listed, target, PAGE_ROWS))
    rows = paging.of(listed)
    body = [
        _heading(context, conversation, deleted=everything[0].number - 1 if everything else 0),
        _tiles(conversation),
        _agents(url, agents) if len(agents) > 1 else None,
        _chart(context, conversation, of_agent, rows[0].number if rows else target) if of_agent else None,
        _requests(context, _loaded(context, conversation, rows), paging, target),
        _events(context, conversation),
    ]
    choices = {agent.value or _MAIN_AGENT: agent.value or agent_name("") for agent in agents}
    controls = [filter_menu(url, "agent", choices)] if len(agents) > 1 or url.get("agent") else []
    return View("Conversation", body, controls, section="Conversations", subject=conversation.id)


def _jump_target(url: PageUrl, everything: Sequence[RequestEntry]) -> int:
    """The number of the request that `at` names, by its number or its key. 0 if it names none."""
    at = (url.get("at") or "").strip().lstrip("#").replace(",", "")
    if at.isdecimal() and len(at) < 10:
        return int(at)
    return next((turn.number for turn in everything if turn.key == at), 0) if at else 0


def _page_with(listed: Sequence[RequestEntry], number: int, size: int) -> int:
    """The page of that request, or of the next one that is listed."""
    return sum(turn.number < number for turn in listed) // size + 1


def _loaded(context: PageContext, conversation: Conversation, chosen: Sequence[RequestEntry]) -> list[Numbered]:
    requests = turns.requests_at(context.store, conversation, chosen)
    return [(turn.number, requests[turn.key]) for turn in chosen if turn.key in requests]


def _heading(context: PageContext, conversation: Conversation, deleted: int) -> Component:
    facts = [conversation.project, conversation.source, conversation.model, short_release(conversation.release)]
    if deleted:
        facts.append(f"retention has deleted its first {counted(deleted, 'request')}")
    return box(
        "card answer",
        box("", html.H2(conversation.id), html.P(" · ".join(filter(None, facts)))),
        text("muted", when(context, conversation.first_seen), " to ", when(context, conversation.last_seen)),
    )


def _tiles(conversation: Conversation) -> Component:
    totals = conversation.summary
    return box(
        "tiles",
        tile("Requests", exact(totals.requests)),
        amount_tile("Hit rate", amounts.hit_rate(totals)),
        amount_tile("Spend", amounts.spend(totals)),
        tile("Misses", exact(amounts.misses(totals, conversation.findings))),
        amount_tile("Lost to misses", amounts.lost(totals)),
    )


def _agents(url: PageUrl, agents: Sequence[Share]) -> Component:
    def opened(agent: Share) -> Component:
        return name(agent.value or agent_name(""), url.changed({"agent": agent.value or _MAIN_AGENT}))

    columns: list[Column[Share]] = [
        Column("Agent", opened, "wide"),
        Column("Misses", lambda agent: exact(amounts.misses(agent.summary, agent.findings)), "number", needs=600),
        *summary_columns(lambda agent: agent.summary),
    ]
    paging = Paging(url, len(agents), _AGENT_ROWS, "agents_page")
    return card("Agents", table(columns, paging.of(agents), ""), paging.pager("agent"), style="flush")


def _chart(
    context: PageContext, conversation: Conversation, shown: Sequence[RequestEntry], around: int
) -> Component | None:
    """It follows the list, until it is paged by itself."""
    paging = Paging(context.url, len(shown), _CHART_REQUESTS, "chart_page", _page_with(shown, around, _CHART_REQUESTS))
    window, following = paging.of(shown), shown[paging.start + paging.size :]
    during = replace(
        _filter(conversation),
        since_us=window[0].position.time_us if paging.start else None,
        until_us=following[0].position.time_us + 1 if following else None,
    )
    events = budgets.events(context.store, during, limit=_CHART_EVENTS).items
    pager = paging.pager_saying(f"Requests {window[0].number:,} to {window[-1].number:,}")
    requests = _loaded(context, conversation, window)
    return lanes_card(context, requests, events, pager) if requests else None


def _requests(context: PageContext, rows: Sequence[Numbered], paging: Paging, target: int) -> Component:
    url = context.url
    only, picked = url.get("only"), url.get("pick")

    def outcome(request: Request) -> Child:
        if not (finding := request.finding):
            return None
        href = to_incident(url, request.project, finding.incident_id, request.key)
        return text("", link(cause_label(finding.cause), href), " ", text("muted place", finding.location))

    def pick(request: Request) -> Component:
        if not picked:
            return link("Compare", url.in_place({"pick": request.key}), "button")
        if picked == request.key:
            return link("Cancel", url.in_place({"pick": None}), "button primary")
        return link("With this", to_request(url, request.project, request.key, other=picked), "button")

    columns: list[Column[Numbered]] = [
        Column("#", lambda row: html.Mark(exact(row[0])) if row[0] == target else exact(row[0]), "number"),
        Column("Time", lambda row: link(when(context, row[1].time), to_request(url, row[1].project, row[1].key))),
        Column("Agent or source", lambda row: name(row[1].agent or row[1].source, absent=""), needs=600),
        Column("Miss", lambda row: outcome(row[1]), "wide"),
        Column("Read", lambda row: exact(row[1].usage.cache_read_tokens), "number", needs=600),
        Column("Written", lambda row: exact(row[1].usage.cache_write_tokens), "number", needs=600),
        Column("Uncached", lambda row: exact(amounts.uncached(row[1].usage)), "number", needs=900),
        Column("Cost", lambda row: unit_price(row[1].cost_usd), "number"),
        Column("Diff", lambda row: pick(row[1]), "number"),
    ]
    views = [
        (words, url.changed({"only": value}), value == only) for words, value in (("All", None), ("Misses", "misses"))
    ]
    hint = text("muted", "Now pick the request to compare it with") if picked else None
    jump = form("filter", field("at", "", "search", placeholder="Go to number"), style="jump")
    return card(
        "Requests",
        table(columns, rows, "No miss among them." if only else "No stored request matches."),
        paging.pager("miss" if only else "request"),
        aside=box("controls", hint, jump, switch("Show", views)),
        style="flush",
    )


def _events(context: PageContext, conversation: Conversation) -> Component | None:
    page = budgets.events(context.store, _filter(conversation), cursor=context.url.get("cursor"), limit=PAGE_ROWS)
    if not page.items:
        return None
    return card(
        "Budget events", events_table(context, page.items, ""), cursor_pager(context.url, page.next), style="flush"
    )


def _filter(conversation: Conversation) -> Filter:
    return Filter(project=conversation.project, conversation=conversation.id)
