"""The addresses of single things."""

from urllib.parse import quote

from cacheblame_dashboard.urls import PageUrl


def to_incident(address: PageUrl, project: str, incident_id: str, request_key: str | None = None) -> str:
    return address.to(f"/incidents/{quote(incident_id, safe='')}", project=project, request=request_key)


# Users' names go in the query, where a slash or ".." is only text.
def to_conversation(address: PageUrl, project: str, conversation: str) -> str:
    return address.to("/conversation", project=project, id=conversation)


def to_request(address: PageUrl, project: str, key: str, other: str | None = None) -> str:
    return address.to("/request", project=project, id=key, other=other)


def to_comparison(address: PageUrl, project: str | None, before: str | None, after: str) -> str:
    return address.to("/releases", project=project, before=before, after=after)
