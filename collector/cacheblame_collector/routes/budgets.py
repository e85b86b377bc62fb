"""Budget events and limits."""

import msgspec
from fastapi import HTTPException, Response

from cacheblame.model.events import EventKind, Limits
from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame_collector.db import projects
from cacheblame_collector.queries import budgets
from cacheblame_collector.queries.results import Composition, Page, SizeClass, StoredEvent, ToolEvents
from cacheblame_collector.routes.dependencies import AdminGrant, AnyGrant, Body, TheStore
from cacheblame_collector.routes.parameters import Cursor, Limit, OneProject, Where
from cacheblame_collector.routes.records import parse_settings
from cacheblame_collector.routes.responses import answer, api_router, json_of, returns

router = api_router("budgets")

_MAX_OVERRIDES = 10_000


class Budgets(msgspec.Struct):
    tools: list[ToolEvents]
    result_sizes: list[SizeClass]
    composition: list[Composition]


@router.get("/budget-events", responses=returns(Page[StoredEvent]))
def list_budget_events(
    where: Where,
    store: TheStore,
    kind: EventKind | None = None,
    tool: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """Newest first. `incident_id` is set where the event caused its request's finding."""
    return answer(budgets.events(store, where, kind=kind, tool=tool, cursor=cursor, limit=limit))


@router.get("/budgets", responses=returns(Budgets))
def show_budgets(where: Where, store: TheStore) -> Response:
    """Events by tool, the sizes of tool results, and what each source's context is made of."""
    tools, sizes = budgets.events_by_tool(store, where), budgets.result_sizes(store, where)
    return answer(Budgets(tools, sizes, budgets.composition(store, where)))


@router.get("/limits", responses=returns(Limits))
def show_limits(grant: AnyGrant, store: TheStore, project: OneProject = None) -> Response:
    """The project's budget limits, and its overrides for single tools."""
    return answer(budgets.limits(store, grant.narrow(project) or DEFAULT_PROJECT))


@router.put(
    "/limits",
    responses=returns(Limits),
    openapi_extra={"requestBody": {"required": True, **json_of(Limits, "What is left out gets its default")}},
)
def set_limits(grant: AdminGrant, store: TheStore, body: Body, project: OneProject = None) -> Response:
    """Replaces the project's limits, for the requests that are judged from now on."""
    project = grant.narrow(project) or DEFAULT_PROJECT
    limits = parse_settings(body, Limits, "limits")
    if len(limits.tools) > _MAX_OVERRIDES:
        raise HTTPException(422, f"The limits may have overrides for at most {_MAX_OVERRIDES:,} tools.")
    projects.set_limits(store, project, limits)
    return answer(limits)
