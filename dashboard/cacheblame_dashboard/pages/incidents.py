"""The list of incidents."""

from dataclasses import dataclass
from typing import get_args

from dash import html

from cacheblame_collector.queries import incidents
from cacheblame_collector.queries.incidents import OPEN_STATES
from cacheblame_collector.queries.results import Page, StoredIncident
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.controls import filter_menu, no_match, scope_controls, search_box
from cacheblame_dashboard.parts.elements import box, switch, text
from cacheblame_dashboard.parts.listings import incident_columns, state_buttons, when
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.parts.tables import Column, Sorting, table
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.formatting import CAUSE_NAMES
from cacheblame_detector.grouping import State
from cacheblame_detector.results import CAUSES, Cause

_TABS: dict[str, tuple[State, ...]] = {"all": (), "open": OPEN_STATES, "resolved": ("resolved",), "muted": ("muted",)}


@dataclass(frozen=True)
class Selection:
    """The incidents that a URL asks for, on the page and in its CSV alike."""

    context: PageContext
    tab: str
    cause: Cause | None
    search: str
    sort: incidents.Sort
    descending: bool

    @classmethod
    def of(cls, context: PageContext) -> "Selection":
        url = context.url
        return cls(
            context,
            url.choice("state", _TABS) or "all",
            url.choice("cause", CAUSES),
            (url.get("q") or "").strip(),
            url.choice("sort", get_args(incidents.Sort)) or _default_sort(context),
            url.choice("order", ("desc", "asc")) != "asc",
        )

    def page(self, *, limit: int, offset: int = 0, cursor: str | None = None) -> Page[StoredIncident]:
        return incidents.incidents(
            self.context.store,
            self.context.where,
            states=_TABS[self.tab],
            cause=self.cause,
            search=self.search,
            sort=self.sort,
            descending=self.descending,
            cursor=cursor,
            offset=offset,
            limit=limit,
        )

    def counts(self) -> dict[str, int]:
        """For each tab."""
        by_state = incidents.count_by_state(
            self.context.store, self.context.where, cause=self.cause, search=self.search
        )
        return {tab: sum(by_state[state] for state in states or by_state) for tab, states in _TABS.items()}


def _default_sort(context: PageContext) -> incidents.Sort:
    return "lost_tokens" if amounts.ranks_by_tokens(amounts.unpriced_share(context)) else "lost_usd"


def draw(context: PageContext) -> View:
    url, selection = context.url, Selection.of(context)
    counts = selection.counts()
    paging = Paging(url, counts[selection.tab])
    rows = selection.page(limit=paging.size, offset=paging.start).items
    tabs = [
        (f"{tab.capitalize()} {count:,}", url.changed({"state": tab}), tab == selection.tab)
        for tab, count in counts.items()
    ]
    export = PageUrl("/incidents.csv", url.params).changed({})
    toolbar = box(
        "controls",
        switch("State", tabs),
        search_box(url, "Search incidents"),
        filter_menu(url, "cause", CAUSE_NAMES),
        text("end", html.A("Export CSV", href=export, download="incidents.csv", className="button")),
    )
    columns = incident_columns(context, rows)
    columns.insert(
        3, Column("First seen", lambda row: when(context, row.first_seen, relative=True), "number", "first_seen", 900)
    )
    if context.grant.allows("triage"):
        columns.append(Column("Actions", lambda row: state_buttons(context, row), "number"))
    listing = box(
        "card flush",
        table(columns, rows, no_match(url, "No incident matches."), Sorting(url, selection.sort, selection.descending)),
        paging.pager("incident"),
    )
    return View("Incidents", [toolbar, listing], scope_controls(context))
