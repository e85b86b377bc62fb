"""The log of alerts, test alerts, and a preview of the digest."""

from typing import Annotated

from fastapi import HTTPException, Query, Request, Response

from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame_collector.alerts.delivery import send_now
from cacheblame_collector.alerts.digest import digest
from cacheblame_collector.alerts.log import LoggedAlert, logged_alerts
from cacheblame_collector.alerts.messages import Alert, project_alert
from cacheblame_collector.clock import now_us
from cacheblame_collector.queries.results import Page
from cacheblame_collector.routes.dependencies import AdminGrant, ReadGrant, TheStore
from cacheblame_collector.routes.parameters import Limit, OneProject, ReadProject
from cacheblame_collector.routes.responses import answer, api_router, returns

router = api_router("alerts")

_Cursor = Annotated[str | None, Query(pattern="^[0-9]{0,18}$", description="The `next` of the page before.")]


@router.get("/alerts", responses=returns(Page[LoggedAlert]))
def list_alerts(project: ReadProject, store: TheStore, cursor: _Cursor = None, limit: Limit = 100) -> Response:
    """Newest first, with their deliveries."""
    items, before_us = logged_alerts(store, project, limit, int(cursor) if cursor else None)
    return answer(Page(items=items, next=None if before_us is None else str(before_us)))


@router.post("/alerts/test", responses=returns(LoggedAlert))
def send_test_alert(grant: AdminGrant, store: TheStore, request: Request, project: OneProject = None) -> Response:
    """Sends a test alert to each of the project's targets, and tells how it went."""
    alerting, project = request.app.state.alerting, grant.narrow(project) or DEFAULT_PROJECT
    if not alerting.targets_of(project):
        options = "--alert-webhook, --alert-slack or --alert-projects"
        raise HTTPException(409, f"This project's alerts have no target: start the collector with {options}.")
    test = project_alert("test", project, "Alerts from cacheblame arrive here", f"{alerting.service_url}/", now_us())
    return answer(send_now(store, alerting, test, now_us()))


@router.get("/alerts/digest", responses=returns(Alert))
def preview_digest(grant: ReadGrant, store: TheStore, request: Request, project: OneProject = None) -> Response:
    """The weekly digest as it would read for the last seven days. Nothing is sent."""
    project = grant.narrow(project) or DEFAULT_PROJECT
    return answer(digest(store, request.app.state.alerting, project, now_us(), now_us()))
