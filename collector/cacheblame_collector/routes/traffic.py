"""Single requests, conversations and projects: reading them, and deleting them."""

import msgspec
from fastapi import HTTPException, Response

from cacheblame_collector.maintenance.deletion import delete_conversation, delete_project, erase_deleted
from cacheblame_collector.queries import conversations, requests, traffic
from cacheblame_collector.queries.results import Conversation, Page, Request, RequestDetail, RequestDiff, Timeline
from cacheblame_collector.routes.dependencies import AdminGrant, TheStore
from cacheblame_collector.routes.parameters import Cursor, Limit, Project, ReadProject, Search, Where
from cacheblame_collector.routes.responses import Items, answer, api_router, returns
from cacheblame_detector.diff.parts import Detail

router = api_router("traffic")


class Deleted(msgspec.Struct):
    project: str
    deleted_requests: int
    erased: bool  # whether the text is gone from the database's files too


@router.get("/requests", responses=returns(Page[Request]))
def list_requests(where: Where, store: TheStore, cursor: Cursor = None, limit: Limit = 100) -> Response:
    """Newest first."""
    return answer(requests.requests(store, where, cursor, limit))


@router.get("/requests/{id:path}", responses=returns(RequestDetail))
def show_request(project: ReadProject, store: TheStore, id: str) -> Response:
    """One request, with its baseline, its finding and its budget events."""
    return answer(requests.request(store, project, id))


@router.get("/diff", responses=returns(RequestDiff))
def diff_requests(
    project: ReadProject, store: TheStore, new: str, old: str | None = None, detail: Detail = "short"
) -> Response:
    """How any two requests differ. Without `old`, `new` is compared with its baseline."""
    return answer(requests.request_diff(store, project, new, old, detail=detail))


@router.get("/conversations", responses=returns(Page[Conversation]))
def list_conversations(
    where: Where,
    store: TheStore,
    search: Search = "",
    sort: conversations.Sort = "last_seen",
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """The conversations that overlap the time range and have a request with the given tags."""
    return answer(conversations.conversations(store, where, search=search, sort=sort, cursor=cursor, limit=limit))


@router.get("/conversations/{id:path}", responses=returns(Timeline))
def show_conversation(
    project: ReadProject, store: TheStore, id: str, cursor: Cursor = None, limit: Limit = 1_000
) -> Response:
    """Its latest requests in order, with their findings and budget events. `next` leads to earlier ones."""
    return answer(conversations.timeline(store, project, id, cursor, limit))


@router.delete("/conversations/{id:path}", responses=returns(Deleted))
def forget_conversation(grant: AdminGrant, store: TheStore, id: str, project: Project = None) -> Response:
    """Deletes its requests, findings and events, and the texts that nothing else uses."""
    project, *others = conversations.projects_with(store, grant.narrow(project), id)
    if others:
        raise HTTPException(409, "Several projects have a conversation of this name: say which with `project`.")
    return answer(Deleted(project, delete_conversation(store, project, id), erase_deleted(store)))


@router.get("/projects", responses=returns(Items[str]))
def list_projects(project: ReadProject, store: TheStore) -> Response:
    """The projects that the key may see."""
    return answer(Items([name for name in traffic.projects(store) if project in (None, name)]))


@router.delete("/projects/{name:path}", responses=returns(Deleted))
def forget_project(grant: AdminGrant, store: TheStore, name: str) -> Response:
    """Deletes all that is stored of the project's traffic."""
    if grant.narrow(name) != name or name not in traffic.projects(store):
        raise HTTPException(404, f"No project {name!r} is stored.")
    return answer(Deleted(name, delete_project(store, name), erase_deleted(store)))
