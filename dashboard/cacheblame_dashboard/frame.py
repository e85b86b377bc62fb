"""Routes a URL to its page, and draws the sidebar and header around it."""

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


def draw(context: PageContext, *, simulated: bool, signed_in: bool) -> tuple[str, Component]:
    """The window's title and content."""
    view = _view(context)
    parent = link(view.section, context.url.to(_SECTIONS[view.section]), "parent") if view.section else None
    mark = badge("simulated", "Simulated traffic") if simulated else None
    top = html.Header([parent, html.H1(view.title), mark, box("controls", *view.controls)], className="top")
    # The id keeps one page's state, such as a chart's, out of the next.
    page = html.Div([top, *view.body], className="page", id=f"page-{view.title}")
    skip = html.A("Skip to content", href="#content", className="skip")
    sidebar = _sidebar(context, view.section or view.title, signed_in)
    return view.subject or view.title, box("frame", skip, sidebar, html.Main(page, id="content", tabIndex=-1))


def _view(context: PageContext) -> View:
    path = context.url.path
    page = incident.draw if path.startswith("/incidents/") else _PAGES.get(path)
    try:
        if not page:
            raise NotFoundError("There is no page at this address.")
        # Only the overview needs requests: limits can be set without any, and incidents outlive theirs.
        return welcome.draw(context) if path == "/" and not context.extent else page(context)
    except NotFoundError as error:
        return _error_page("Not found", error)
    except (PageUrlError, CursorError) as error:
        return _error_page("This address cannot be read", error)


def _error_page(title: str, error: Exception) -> View:
    return View(title, [notice("Nothing to show", str(error), link("Go to the overview", "/", "button"))])


def _sidebar(context: PageContext, section: str, signed_in: bool) -> Component:
    links = [link(name, context.url.to(path), current=name == section) for name, path in _SECTIONS.items()]
    pending = traffic.pending(context.store, context.project)
    content = [
        link("cacheblame", context.url.to("/"), "brand"),
        html.Nav(links),
        link("Connect a source", context.url.to("/connect")),
        html.Button("Switch theme", id="theme"),
        html.Form(html.Button("Sign out"), action="/sign-out", method="post") if signed_in else None,
        box(
            "status",
            box("", text("pulse"), f"Judging {pending:,} more" if pending else "Live"),
            box("", f"Times in {str(context.zone).replace('_', ' ')}"),
        ),
    ]
    return html.Aside(html.Div(content), className="rail")
