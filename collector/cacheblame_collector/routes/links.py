"""A project's URL templates."""

from fastapi import Response

from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame_collector.db.links import Links, set_links
from cacheblame_collector.queries import origins
from cacheblame_collector.routes.dependencies import AdminGrant, Body, TheStore
from cacheblame_collector.routes.parameters import OneProject, ReadProject
from cacheblame_collector.routes.records import parse_settings
from cacheblame_collector.routes.responses import answer, api_router, json_of, returns

router = api_router("links")


@router.get("/links", responses=returns(Links))
def show_links(project: ReadProject, store: TheStore) -> Response:
    """The templates that link a request to its trace, and a release or frame to the repository."""
    return answer(origins.links(store, project or DEFAULT_PROJECT))


@router.put(
    "/links",
    responses=returns(Links),
    openapi_extra={"requestBody": {"required": True, **json_of(Links, "What is left out is removed")}},
)
def replace_links(grant: AdminGrant, store: TheStore, body: Body, project: OneProject = None) -> Response:
    """Replaces the project's URL templates."""
    project = grant.narrow(project) or DEFAULT_PROJECT
    links = parse_settings(body, Links, "links")
    set_links(store, project, links)
    return answer(links)
