"""The log of alerts, and test alerts."""

from typing import Annotated

from fastapi import HTTPException, Query, Request, Response

from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame_collector.alerts.delivery import send_test
from cacheblame_collector.alerts.log import LoggedAlert, logged_alerts
from cacheblame_collector.clock import now_us
from cacheblame_collector.queries.results import Page
from cacheblame_collector.routes.dependencies import AdminGrant, TheStore
from cacheblame_collector.routes.parameters import Limit, ReadProject
from cacheblame_collector.routes.responses import answer, api_router, returns

router = api_router("alerts")

_Cursor = Annotated[str | None, Query(pattern="^[0-9]{0,18}$", description="The `next` of the page before.")]


@router.get("/alerts", responses=returns(Page[LoggedAlert]))
def list_alerts(project: ReadProject, store: TheStore, cursor: _Cursor = None, limit: Limit = 100) -> Response:
    """Newest first, with their deliveries."""
    items, before_us = logged_alerts(store, project, limit, int(cursor) if cursor else None)
    return answer(Page(items=items, next=None if before_us is None else str(before_us)))


@router.post("/alerts/test", responses=returns(LoggedAlert))
def send_test_alert(grant: AdminGrant, store: TheStore, request: Request) -> Response:
    """Sends a test alert to each target, and tells how it went."""
    alerting = request.app.state.alerting
    if not alerting.targets:
        raise HTTPException(409, "Alerts have no target: start the collector with --alert-webhook or --alert-slack.")
    return answer(send_test(store, alerting, grant.project or DEFAULT_PROJECT, now_us()))
