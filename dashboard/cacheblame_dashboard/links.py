"""Links to the page of one incident, conversation, request or release comparison."""

from urllib.parse import quote

from cacheblame_dashboard.urls import PageUrl


def to_tag(url: PageUrl, name: str, value: str) -> str:
    """The overview of the requests with one value of a custom tag."""
    return url.to("/", tag=f"{name}:{value}")


def to_incident(url: PageUrl, project: str, incident_id: str, request_key: str | None = None) -> str:
    return _to_item(url, f"/incidents/{quote(incident_id, safe='')}", project, request=request_key)


# Users' names go in the query, where a slash or ".." is only text.
def to_conversation(url: PageUrl, project: str, conversation: str, *, at: str | None = None) -> str:
    """`at` is the key of a request, which the page then opens at."""
    return _to_item(url, "/conversation", project, id=conversation, at=at)


def to_request(url: PageUrl, project: str, key: str, other: str | None = None) -> str:
    return _to_item(url, "/request", project, id=key, other=other)


def to_comparison(url: PageUrl, project: str, before: str | None, after: str) -> str:
    return _to_item(url, "/releases", project, before=before, after=after)


def to_workload(url: PageUrl, project: str, workload_id: str) -> str:
    return _to_item(url, "/savings", project, workload=workload_id)


def _to_item(url: PageUrl, path: str, project: str, **params: str | None) -> str:
    """`in` names the item's project for its page alone. `project` would narrow every page that is opened after it."""
    return url.to(path, **{"in": None if project == url.get("project") else project}, **params)
