"""The Dash application. It has two server callbacks: one draws the page at a URL, one performs an action."""

from functools import partial
from typing import Any

import flask
import msgspec
from dash import ALL, ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update
from dash.development.base_component import Component

from cacheblame.model.fingerprints import fingerprint
from cacheblame_collector.access.grant import ForbiddenError
from cacheblame_collector.db.outages import OUTAGES
from cacheblame_collector.db.store import Store
from cacheblame_dashboard import frame
from cacheblame_dashboard.actions import Action, perform
from cacheblame_dashboard.context import Access, PageContext, zone_named
from cacheblame_dashboard.export import incidents_csv
from cacheblame_dashboard.urls import PageUrl, PageUrlError

_REFRESH_MS = 10_000
_WAITING_REFRESH_MS = 2_000
_INDEX = """<!DOCTYPE html>
<html lang="en">
<head>{%metas%}<title>{%title%}</title><link rel="icon" href="/assets/favicon.svg">{%css%}</head>
<body><p id="trouble" role="alert" hidden><span></span> <a href="/" target="_top">Go to the overview</a></p>
{%app_entry%}{%config%}{%scripts%}{%renderer%}</body>
</html>"""
_POLICY = (
    "default-src 'self'; script-src 'self' {hashes}; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class _Location(msgspec.Struct):
    url: str
    zone: str


def create_server(store: Store, simulated: bool) -> flask.Flask:
    dash = Dash(
        __name__, title="cacheblame", update_title=None, index_string=_INDEX, enable_mcp=False, shared_storage=None
    )
    server: flask.Flask = dash.server
    dash.layout = _layout()
    _wire_browser(dash)
    policy = _POLICY.format(hashes=" ".join(dash.csp_hashes()))

    @dash.callback(
        Output("view", "children"),
        Output("shown", "data"),
        Output("clock", "interval"),
        Input("address", "data"),
        Input("refresh", "data"),
        Input("acted", "data"),
        State("shown", "data"),
        prevent_initial_call=True,
    )
    def show(location: object, _refresh: object, _acted: object, shown: object) -> tuple[Any, Any, Any]:
        at = msgspec.convert(location, _Location)
        context = PageContext(store, _access(), PageUrl.parse(at.url), zone_named(at.zone))
        title, view = frame.draw(context, simulated=simulated)
        tree = msgspec.to_builtins(view, enc_hook=Component.to_plotly_json)
        # A refresh that finds nothing new leaves the page alone.
        now = {"title": title, "digest": f"{fingerprint(tree):x}"}
        return no_update if now == shown else tree, now, _REFRESH_MS if context.extent else _WAITING_REFRESH_MS

    @dash.callback(
        Output("toast", "children"), Output("acted", "data"), Input("action", "data"), prevent_initial_call=True
    )
    def act(data: object) -> tuple[Component, Any]:
        action = msgspec.convert(data, Action)
        result = perform(store, _access().grant, action)
        # A new id starts the toast's time again.
        toast = html.Div([html.P(result.message), result.undo], id=f"toast-{action.at}", className=result.outcome)
        return toast, {"at": action.at, "outcome": result.outcome}

    @server.get("/incidents.csv")
    def export() -> flask.Response:
        context = PageContext(store, _access(), PageUrl.parse(flask.request.full_path))
        headers = {"Content-Disposition": "attachment; filename=incidents.csv"}
        return flask.Response(incidents_csv(context), mimetype="text/csv", headers=headers)

    @server.before_request
    def admit() -> None:
        _access().grant.require("read")

    @server.after_request
    def confine(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = policy
        return response

    server.register_error_handler(ForbiddenError, partial(_refusal, 403))
    for error in (PageUrlError, msgspec.DecodeError, UnicodeEncodeError):
        server.register_error_handler(error, partial(_refusal, 400))
    for outage in OUTAGES:
        server.register_error_handler(outage, lambda _: ({"detail": "The database is unavailable."}, 503))
    return server


def _layout() -> Component:
    stores = [dcc.Store(id=name) for name in ("address", "refresh", "shown", "action", "acted")]
    clock = dcc.Interval(id="clock", interval=_REFRESH_MS)
    return html.Div([html.Div(id="view"), html.Div(id="toast", role="status"), clock, *stores])


def _wire_browser(dash: Dash) -> None:
    """The callbacks that run in the browser, from assets/."""
    wiring = {
        "here": (Output("address", "data"), Input("address", "id")),
        "tick": (Input("clock", "n_intervals"),),
        "acted": (Input("acted", "data"),),
        "shown": (Input("shown", "data"),),
        "zoom": (Input({"chart": "zoom", "title": ALL}, "relayoutData"),),
        "open": (Input({"chart": "open", "title": ALL}, "clickData"),),
    }
    for name, wires in wiring.items():
        function = ClientsideFunction("cacheblame", name)
        dash.clientside_callback(function, *wires, prevent_initial_call=name != "here")  # type: ignore[no-untyped-call]


def _access() -> Access:
    state = flask.request.environ["asgi.scope"]["state"]
    return Access(**{name: state[name] for name in Access._fields if name in state})


def _refusal(status: int, error: Exception) -> tuple[dict[str, str], int]:
    return {"detail": str(error)}, status
