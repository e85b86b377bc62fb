"""Findings, incidents and their diffs."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse

from cacheblame_collector.incidents import states
from cacheblame_collector.queries import findings, incidents
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.results import IncidentDetail, Page, StoredFinding, StoredIncident
from cacheblame_collector.routes.dependencies import AnyGrant, TheStore
from cacheblame_collector.routes.first_release import as_known_to
from cacheblame_collector.routes.parameters import Cursor, Limit, Project, ReadProject, Search, Where
from cacheblame_collector.routes.responses import answer, api_router, returns
from cacheblame_detector.grouping import State
from cacheblame_detector.results import Cause, Owner

router = api_router("incidents")


@router.get("/findings", responses=returns(Page[StoredFinding]))
def list_findings(
    where: Where,
    store: TheStore,
    cause: Cause | None = None,
    owner: Owner | None = None,
    incident_id: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """Newest first, with an empty `diff`."""
    return answer(
        findings.findings(store, where, cause=cause, owner=owner, incident_id=incident_id, cursor=cursor, limit=limit)
    )


@router.get("/findings/{request_id:path}/diff", response_class=PlainTextResponse)
def finding_diff(project: ReadProject, store: TheStore, request_id: str) -> str:
    """The unified diff from the request's baseline to the request."""
    return findings.finding_diff(store, project, request_id)


@router.get("/incidents", responses=returns(Page[StoredIncident]))
def list_incidents(
    where: Where,
    store: TheStore,
    request: Request,
    state: Annotated[list[State] | None, Query()] = None,
    cause: Cause | None = None,
    owner: Owner | None = None,
    search: Search = "",
    sort: incidents.Sort = "lost_usd",
    order: Literal["descending", "ascending"] = "descending",
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """The incidents that have findings within the filter. Their counts and losses are of those findings."""
    page = incidents.incidents(
        store,
        where,
        states=state or (),
        cause=cause,
        owner=owner,
        search=search,
        sort=sort,
        descending=order == "descending",
        cursor=cursor,
        limit=limit,
    )
    return answer(as_known_to(request, page))


@router.get("/incidents/{id}", responses=returns(IncidentDetail))
def show_incident(where: Where, store: TheStore, request: Request, id: str) -> Response:
    """One incident, with its latest finding and its losses by release."""
    return answer(as_known_to(request, incidents.incident(store, where, id)))


@router.get("/incidents/{id}/diff", response_class=PlainTextResponse)
def incident_diff(project: ReadProject, store: TheStore, id: str) -> str:
    """The unified diff of its latest finding."""
    return incidents.incident_diff(store, project, id)


def _add_state_change(action: str, state: states.NewState) -> None:
    @router.post(f"/incidents/{{id}}/{action}", responses=returns(IncidentDetail), name=f"{action}_incident")
    def change_state(grant: AnyGrant, store: TheStore, id: str, project: Project = None) -> Response:
        grant.require("triage")
        project = grant.narrow(project)
        states.set_state(store, project, id, state)
        return answer(incidents.incident(store, Filter(project=project), id))


_add_state_change("resolve", "resolved")
_add_state_change("mute", "muted")
_add_state_change("reopen", "open")
