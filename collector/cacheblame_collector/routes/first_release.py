"""Keeps `cacheblame incidents` of version 0.1 working, since it is installed wherever that version's hook is."""

from typing import Annotated, TypeVar

from fastapi import Depends, Query, Request
from msgspec.structs import replace

from cacheblame_collector.queries.results import StoredFinding, StoredIncident

Explained = TypeVar("Explained", bound=StoredIncident | StoredFinding)

_LATER_CAUSES = ("provider_miss", "marker_ignored")


async def _is_first_release(request: Request) -> bool:
    return request.headers.get("user-agent") == "cacheblame"


IsFirstRelease = Annotated[bool, Depends(_is_first_release)]
UnusedLimit = Annotated[str | None, Query(include_in_schema=False)]  # it sends `limit` for a single incident too


def with_known_cause(item: Explained) -> Explained:
    """That version fails on a cause or owner that it does not know. The title and summary still say what happened."""
    return replace(item, cause="unexplained", owner="unknown") if item.cause in _LATER_CAUSES else item
