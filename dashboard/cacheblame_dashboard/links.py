"""Links to the page of one incident, conversation, request or release comparison."""

from urllib.parse import quote

from cacheblame_dashboard.urls import PageUrl


def to_incident(url: PageUrl, project: str, incident_id: str, request_key: str | None = None) -> str:
    return url.to(f"/incidents/{quote(incident_id, safe='')}", project=project, request=request_key)


# Users' names go in the query, where a slash or ".." is only text.
def to_conversation(url: PageUrl, project: str, conversation: str) -> str:
    return url.to("/conversation", project=project, id=conversation)


def to_request(url: PageUrl, project: str, key: str, other: str | None = None) -> str:
    return url.to("/request", project=project, id=key, other=other)


def to_comparison(url: PageUrl, project: str | None, before: str | None, after: str) -> str:
    return url.to("/releases", project=project, before=before, after=after)
