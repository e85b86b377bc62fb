"""Cards about the application's code: where a request was made, and how to fix it."""

from typing import Any

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.access import commands
from cacheblame_collector.queries.origins import LinkedFrame
from cacheblame_collector.queries.results import RequestDetail
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.parts.elements import Child, attributes, box, card, facts, link, name, text
from cacheblame_detector.fixes.brief import Brief
from cacheblame_detector.fixes.markdown import as_markdown, blame_command
from cacheblame_detector.formatting import short_release

_NEW_TAB: dict[str, Any] = {"target": "_blank", "rel": "noreferrer"}


def copyable(label: str, lines: str) -> Component:
    return box(
        "snippet", html.Pre(lines), html.Button("Copy", className="button", **attributes(aria_label=f"Copy: {label}"))
    )


def fix_card(context: PageContext, brief: Brief) -> Component:
    return card("Fix it", box("prose", *how_to_fix(context, brief)))


def how_to_fix(context: PageContext, brief: Brief) -> list[Child]:
    """The command that finds the line, the code to paste, and the whole brief."""
    steps: list[Child] = []
    if brief.can_be_blamed:
        command = blame_command(brief, context.url.origin, commands.program(context.access.local))
        steps.append(html.P("To find the line and its commit, run this in the application's checkout."))
        steps.append(copyable("the command", command))
    if brief.snippet:
        steps += [html.P(f"With {brief.snippet.library}:"), copyable("the code", brief.snippet.code)]
    summary = html.Summary("A brief for a colleague or a coding agent")
    return [
        *steps,
        html.Details(
            [summary, copyable("the brief", as_markdown(brief, collector=context.url.origin))], className="brief"
        ),
    ]


def call_site_card(context: PageContext, detail: RequestDetail | None) -> Component | None:
    if not detail or not (detail.origin.frames or detail.origin.trace_id or detail.origin.release_url):
        return None
    origin, request = detail.origin, detail.request
    known: dict[str, Child] = {
        "Through": ", ".join(reversed(origin.libraries)),
        "Release": origin.release_url and _outside(short_release(request.release), origin.release_url),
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
