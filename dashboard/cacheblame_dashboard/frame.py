"""Finds the page at an address and draws the frame around it."""

from collections.abc import Callable

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.errors import CursorError, NotFoundError
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages import (
    budgets,
    conversation,
    conversations,
    incident,
    incidents,
    overview,
    releases,
    request,
    welcome,
)
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.elements import badge, box, link, notice, text
from cacheblame_dashboard.urls import PageUrlError

_SECTIONS = {
    "Overview": "/",
    "Incidents": "/incidents",
    "Conversations": "/conversations",
    "Budgets": "/budgets",
    "Releases": "/releases",
}
_PAGES: dict[str, Callable[[PageContext], View]] = {
    "/": overview.draw,
    "/incidents": incidents.draw,
    "/conversations": conversations.draw,
    "/conversation": conversation.draw,
    "/request": request.draw,
    "/budgets": budgets.draw,
    "/releases": releases.draw,
    "/connect": welcome.draw,
}


def draw(visit: PageContext, *, simulated: bool, signed_in: bool) -> tuple[str, Component]:
    """The window's title and content."""
    view = _view(visit)
    parent = link(view.section, visit.address.to(_SECTIONS[view.section]), "parent") if view.section else None
    mark = badge("simulated", "Simulated traffic") if simulated else None
    top = html.Header([parent, html.H1(view.title), mark, box("controls", *view.controls)], className="top")
    # The id keeps one page's state, such as a chart's, out of the next.
    page = html.Div([top, *view.body], className="page", id=f"page-{view.title}")
    skip = html.A("Skip to content", href="#content", className="skip")
    rail = _rail(visit, view.section or view.title, signed_in)
    return view.subject or view.title, box("frame", skip, rail, html.Main(page, id="content", tabIndex=-1))


def _view(visit: PageContext) -> View:
    path = visit.address.path
    page = incident.draw if path.startswith("/incidents/") else _PAGES.get(path)
    try:
        if not page:
            raise NotFoundError("There is no page at this address.")
        # Limits can be set, and incidents outlive their requests, so only the overview gives way.
        return welcome.draw(visit) if path == "/" and not visit.extent else page(visit)
    except NotFoundError as error:
        return _dead_end("Not found", error)
    except (PageUrlError, CursorError) as error:
        return _dead_end("This address cannot be read", error)


def _dead_end(title: str, error: Exception) -> View:
    return View(title, [notice("Nothing to show", str(error), link("Go to the overview", "/", "button"))])


def _rail(visit: PageContext, section: str, signed_in: bool) -> Component:
    links = [link(name, visit.address.to(path), current=name == section) for name, path in _SECTIONS.items()]
    pending = traffic.pending(visit.store, visit.project)
    content = [
        link("cacheblame", visit.address.to("/"), "brand"),
        html.Nav(links),
        link("Connect a source", visit.address.to("/connect")),
        html.Button("Switch theme", id="theme"),
        html.Form(html.Button("Sign out"), action="/sign-out", method="post") if signed_in else None,
        box(
            "status",
            box("", text("pulse"), f"Judging {pending:,} more" if pending else "Live"),
            box("", f"Times in {str(visit.zone).replace('_', ' ')}"),
        ),
    ]
    return html.Aside(html.Div(content), className="rail")
