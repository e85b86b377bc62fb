"""The API and the dashboard as one ASGI application."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, cast

from a2wsgi import WSGIMiddleware
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from cacheblame_collector.access import sign_in
from cacheblame_collector.access.grant import ForbiddenError
from cacheblame_collector.access.guard import Guard
from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.db.outages import OUTAGES
from cacheblame_collector.db.store import Store
from cacheblame_collector.ingest.bodies import Intake
from cacheblame_collector.monitoring.metrics import Refusals
from cacheblame_collector.routes import (
    alerts,
    briefs,
    budgets,
    export,
    incidents,
    ingest,
    links,
    operations,
    otlp,
    reports,
    savings,
    status,
    traffic,
)
from cacheblame_collector.routes.unavailable import unavailable

_MAX_CALLBACK_BYTES = 4 * 2**20


def create_app(
    store: Store,
    *,
    dashboard: Callable[..., Any] | None = None,
    public_url: str | None = None,
    keys_required: bool = False,
    alerting: Alerting | None = None,
    wake_judge: Callable[[], None] = lambda: None,
) -> FastAPI:
    """`dashboard` is a WSGI application. Keys are also required with a `public_url`, and once one exists."""
    # FastAPI's own docs pages load scripts from outside hosts.
    app = FastAPI(
        title="cacheblame", version=version("cacheblame"), docs_url=None, redoc_url=None, redirect_slashes=False
    )
    app.state.store = store
    app.state.keyring = Keyring(store)
    app.state.intake = Intake(store)
    app.state.public_url = public_url
    app.state.alerting = alerting or Alerting()
    app.state.refusals = Refusals()
    app.state.wake_judge = wake_judge
    for module in (
        ingest,
        otlp,
        reports,
        savings,
        incidents,
        briefs,
        traffic,
        budgets,
        links,
        export,
        alerts,
        status,
        operations,
        sign_in,
    ):
        app.include_router(module.router)
    if dashboard:
        app.router.default = _with_dashboard(app.router.default, dashboard)
    app.add_exception_handler(ForbiddenError, _forbidden)
    app.add_exception_handler(ClientDisconnect, _nobody_listens)
    for outage in OUTAGES:
        app.add_exception_handler(outage, unavailable)
    app.add_middleware(Guard, app.state.keyring, public_url, keys_required, app.state.refusals.count)
    return app


def _with_dashboard(not_found: ASGIApp, wsgi: Callable[..., Any]) -> ASGIApp:
    """Dash answers any path with a page and 200, which a sender would take for success: the API's are kept from it."""
    dashboard = RequestBodyLimitMiddleware(cast(ASGIApp, WSGIMiddleware(wsgi)), _MAX_CALLBACK_BYTES)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        in_api = f"{scope['path']}/".startswith(("/api/", "/v1/"))
        await (not_found if in_api else dashboard)(scope, receive, send)

    return dispatch


async def _forbidden(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 403)


async def _nobody_listens(_: Request, __: Exception) -> Response:
    return Response(status_code=400)
