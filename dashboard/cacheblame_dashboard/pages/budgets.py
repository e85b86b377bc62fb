"""The Budgets page: what fills the context window, and the project's size limits."""

from dash import html
from dash.development.base_component import Component

from cacheblame.model.events import EVENT_KINDS
from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame_collector.queries import budgets
from cacheblame_collector.queries.results import Composition, ToolEvents
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import compact, exact
from cacheblame_dashboard.labels import CONTEXT_PARTS, EVENTS
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.controls import filter_menu, scope_controls
from cacheblame_dashboard.parts.elements import blank, box, card, legend, meter, name, text
from cacheblame_dashboard.parts.limits_form import limits_card
from cacheblame_dashboard.parts.listings import event_label, events_table, tag_link
from cacheblame_dashboard.parts.paging import Paging, cursor_pager
from cacheblame_dashboard.parts.sizes import sizes_card
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.timelines import events_card
from cacheblame_detector.formatting import percent

_EVENT_ROWS = 10
_TOOL_ROWS = 6
_SOURCE_ROWS = 10


def draw(context: PageContext) -> View:
    only = context.projects or [DEFAULT_PROJECT]
    project = context.project or (only[0] if len(only) == 1 else None)
    limits = budgets.limits(context.store, project) if project else None
    by_tool = budgets.events_by_tool(context.store, context.where)
    body = [
        box("row", events_card(context, height=200), _tools(context, by_tool)),
        _composition(context),
        sizes_card(context.url, budgets.result_sizes(context.store, context.where), limits),
        _latest(context, by_tool),
        limits_card(context, project, limits)
        if project and limits
        else card("Limits", blank("Choose a project to see and edit its limits.")),
    ]
    return View("Budgets", body, scope_controls(context))


def _tools(context: PageContext, rows: list[ToolEvents]) -> Component:
    columns: list[Column[ToolEvents]] = [
        Column(
            "Tool",
            lambda row: name(row.tool, context.url.changed({"tool": row.tool, "kind": row.kind}) + "#events"),
            "wide",
        ),
        Column("Event", lambda row: event_label(row.kind)),
        Column("Events", lambda row: exact(row.events), "number"),
    ]
    paging = Paging(context.url, len(rows), _TOOL_ROWS, "tools_page")
    listing = table(columns, paging.of(rows), "No tool caused an event in this range.")
    return card("Tools that cause them", listing, paging.pager("row"), style="flush")


def _composition(context: PageContext) -> Component:
    def size(row: Composition) -> float:
        return row.system + row.tools + row.history + row.results

    def share(part: str, title: str) -> Column[Composition]:
        def cell(row: Composition) -> Component:
            weight = getattr(row, part)
            return text("", compact(weight), text("muted share", percent(weight / (size(row) or 1), 0)))

        return Column(title, cell, "number", needs=600)

    rows = budgets.composition(context.store, context.where)
    paging = Paging(context.url, len(rows), _SOURCE_ROWS, "sources_page")
    largest = max(map(size, rows), default=0) or 1
    columns: list[Column[Composition]] = [
        Column("Source", lambda row: tag_link(context, "source", row.source)),
        Column(
            "Mean prompt, in characters",
            lambda row: meter((getattr(row, part) / largest, colour) for part, (_, colour) in CONTEXT_PARTS.items()),
            "wide",
        ),
        *(share(part, title) for part, (title, _) in CONTEXT_PARTS.items()),
        Column("Requests", lambda row: exact(row.requests), "number"),
    ]
    empty = "No request in this range came with its prompt's blocks. The hook, the proxy and captures provide them."
    key = legend(CONTEXT_PARTS.values()) if rows else None
    listing = table(columns, paging.of(rows), empty)
    return card("What the context is made of", listing, paging.pager("source"), aside=key, style="flush")


def _latest(context: PageContext, by_tool: list[ToolEvents]) -> Component:
    url = context.url
    page = budgets.events(
        context.store,
        context.where,
        kind=url.choice("kind", EVENT_KINDS),
        tool=url.get("tool"),
        cursor=url.get("cursor"),
        limit=_EVENT_ROWS,
    )
    menus = box(
        "controls",
        filter_menu(url, "kind", {kind: label for kind, (label, _) in EVENTS.items()}),
        filter_menu(url, "tool", {row.tool: row.tool for row in by_tool}),
    )
    listing = events_table(context, page.items, "No budget event matches.")
    return html.Div(
        card("Latest events", listing, cursor_pager(url, page.next), aside=menus, style="flush"), id="events"
    )
