"""Routes a URL to its page, and draws the sidebar and header around it."""

from collections.abc import Callable

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.errors import CursorError, NotFoundError
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages import (
    budgets,
    connect,
    conversation,
    conversations,
    incident,
    incidents,
    links,
    overview,
    releases,
    request,
    savings,
    tags,
)
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.elements import badge, box, link, notice, text
from cacheblame_dashboard.urls import PageUrl, PageUrlError

_SECTIONS = {
    "Overview": "/",
    "Savings": "/savings",
    "Incidents": "/incidents",
    "Conversations": "/conversations",
    "Tags": "/tags",
    "Budgets": "/budgets",
    "Releases": "/releases",
}
_PAGES: dict[str, Callable[[PageContext], View]] = {
    "/": overview.draw,
    "/savings": savings.draw,
    "/incidents": incidents.draw,
    "/conversations": conversations.draw,
    "/conversation": conversation.draw,
    "/request": request.draw,
    "/tags": tags.draw,
    "/budgets": budgets.draw,
    "/releases": releases.draw,
    "/connect": connect.draw,
    "/links": links.draw,
}
_SETUP = ("/budgets", "/connect", "/links")  # of use before a project has any traffic


def draw(context: PageContext, *, simulated: bool) -> tuple[str, Component]:
    """The window's title and content."""
    view = _view(context)
    parent = link(view.section, context.url.to(_SECTIONS[view.section]), "parent") if view.section else None
    mark = badge("simulated", "Simulated traffic") if simulated else None
    top = html.Header([parent, html.H1(view.title), mark, box("controls", *view.controls)], className="top")
    # The id keeps one page's state, such as a chart's, out of the next.
    page = html.Div([top, *view.body], className="page", id=f"page-{view.title}")
    skip = html.A("Skip to content", href="#content", className="skip")
    sidebar = _sidebar(context, view.section or view.title)
    return view.subject or view.title, box("frame", skip, sidebar, html.Main(page, id="content", tabIndex=-1))


def _view(context: PageContext) -> View:
    path = context.url.path
    page = incident.draw if path.startswith("/incidents/") else _PAGES.get(path)
    try:
        if not page:
            raise NotFoundError("There is no page at this address.")
        if context.project and context.projects and context.project not in context.projects and path not in _SETUP:
            return _unknown_project(context)
        return connect.draw(context) if path == "/" and not context.extent else page(context)
    except NotFoundError as error:
        return _error_page(context, "Not found", error)
    except (PageUrlError, CursorError) as error:
        return _error_page(context, "This address cannot be read", error)


def _unknown_project(context: PageContext) -> View:
    url = context.url
    choices = [link(name, url.changed({"project": name, "in": None}), "button") for name in context.projects[:20]]
    everything = link("All projects", url.changed({"project": None, "in": None}), "button primary")
    set_up = link("Connect a source to it", url.to("/connect"))
    message = f"Nothing has arrived for a project named “{context.project}”."
    return View("No such project", [notice("Choose a project", message, box("controls", everything, *choices), set_up)])


def _error_page(context: PageContext, title: str, error: Exception) -> View:
    """Its link leaves out every parameter but the project, since one of them may be the fault."""
    path = "/" + context.url.path.split("/")[1]
    path = "/conversations" if path in ("/conversation", "/request") else path
    section = next((name for name, own in _SECTIONS.items() if own == path), "Overview")
    back = link(
        f"Go to {section}", PageUrl("/", {}).to(_SECTIONS[section], project=context.url.get("project")), "button"
    )
    return View(title, [notice("Nothing to show", str(error), back)])


def _sidebar(context: PageContext, section: str) -> Component:
    sections = [
        link(name, context.url.to(path), f"icon-{name.lower()}", current=name == section)
        for name, path in _SECTIONS.items()
    ]
    pending = traffic.pending(context.store, context.project)
    content = [
        link("cacheblame", context.url.to("/"), "brand"),
        html.Nav(sections),
        box(
            "more",
            link("Connect a source", context.url.to("/connect")),
            link("Links to your tools", context.url.to("/links")),
            html.Button("Switch theme", id="theme"),
            html.Form(html.Button("Sign out"), action="/sign-out", method="post") if context.access.signed_in else None,
        ),
        box(
            "status",
            box("", text("pulse"), html.Span(id="liveness")),  # written by assets/live.js
            box("", f"Judging {pending:,} more") if pending else None,
            box("zone", f"Times in {str(context.zone).replace('_', ' ')}"),
        ),
    ]
    return html.Aside(html.Div(content), className="rail")
