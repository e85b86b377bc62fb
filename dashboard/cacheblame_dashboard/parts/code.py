"""Cards about the application's code: where a request was made."""

from typing import Any

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries.origins import LinkedFrame
from cacheblame_collector.queries.results import RequestDetail
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.parts.elements import Child, box, card, facts, link, name, text

_NEW_TAB: dict[str, Any] = {"target": "_blank", "rel": "noreferrer"}


def call_site_card(context: PageContext, detail: RequestDetail | None) -> Component | None:
    if not detail or not (detail.origin.frames or detail.origin.trace_id or detail.origin.release_url):
        return None
    origin, request = detail.origin, detail.request
    known: dict[str, Child] = {
        "Through": ", ".join(reversed(origin.libraries)),
        "Release": origin.release_url and _outside(request.release, origin.release_url),
        "Trace": origin.trace_id and _outside(origin.trace_id, origin.trace_url),
    }
    frames = html.Ol([html.Li(_frame(frame)) for frame in origin.frames], className="frames") if origin.frames else None
    settings = link("Set up links", context.url.to("/links", project=request.project), "muted")
    return card("Call site", box("prose", frames, facts(known)), aside=settings)


def _frame(frame: LinkedFrame) -> list[Child]:
    place = f"{frame.path}:{frame.line}"
    return [html.A(place, href=frame.url, **_NEW_TAB) if frame.url else place, " ", text("muted", frame.function)]


def _outside(label: str, url: str | None) -> Component:
    return html.A(label, href=url, title=label, className="name", **_NEW_TAB) if url else name(label)
