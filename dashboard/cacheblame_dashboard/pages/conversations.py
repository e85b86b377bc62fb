"""The list of conversations."""

from dataclasses import replace
from typing import get_args

from dash.development.base_component import Component

from cacheblame_collector.queries import conversations
from cacheblame_collector.queries.results import Conversation
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.labels import INPUT_KINDS
from cacheblame_dashboard.links import to_conversation
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.controls import no_match, scope_controls, search_box
from cacheblame_dashboard.parts.elements import box, legend, meter, name
from cacheblame_dashboard.parts.listings import subject, summary_columns, when
from cacheblame_dashboard.parts.paging import PAGE_ROWS, cursor_pager
from cacheblame_dashboard.parts.tables import Column, Sorting, table
from cacheblame_detector.formatting import short_release


def draw(context: PageContext) -> View:
    url = context.url
    sort: conversations.Sort = url.choice("sort", get_args(conversations.Sort)) or "last_seen"
    search = (url.get("q") or "").strip()
    page = conversations.conversations(
        context.store, context.where, search=search, sort=sort, cursor=url.get("cursor"), limit=PAGE_ROWS
    )

    def title(row: Conversation) -> Component:
        project = row.project if not context.project and len(context.projects) > 1 else None
        opened = name(row.id, to_conversation(url, row.project, row.id))
        return subject(opened, project, row.source, row.model, short_release(row.release))

    totals: list[Column[Conversation]] = summary_columns(lambda row: row.summary, sortable=True)
    requests, hit_rate, *dollars = totals
    columns: list[Column[Conversation]] = [
        Column("Conversation", title, "wide"),
        Column("Input tokens", _input_mix, needs=900),
        Column("Last seen", lambda row: when(context, row.last_seen, relative=True), "number", "last_seen", 600),
        Column("Misses", lambda row: exact(amounts.misses(row.summary, row.findings)), "number", needs=600),
        *(replace(column, needs=600) for column in (requests, hit_rate)),
        *dollars,
    ]
    listing = box(
        "card flush",
        table(columns, page.items, no_match(url, "No conversation matches."), Sorting(url, sort, None)),
        cursor_pager(url, page.next),
    )
    key = [*INPUT_KINDS.values(), *([amounts.UNMEASURED] * any(row.summary.unmeasured_tokens for row in page.items))]
    toolbar = box("controls", search_box(url, "Search conversations"), box("end if-wide", legend(key)))
    return View("Conversations", [toolbar, listing], scope_controls(context))


def _input_mix(row: Conversation) -> Component:
    counts = {colour: count for (_, colour), count in amounts.input_tokens(row.summary).items()}
    return box("mix", meter((count / (sum(counts.values()) or 1), colour) for colour, count in counts.items()))
