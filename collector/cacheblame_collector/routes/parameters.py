"""Query parameters that routes share."""

import re
from functools import reduce
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, HTTPException, Query
from msgspec.structs import replace

from cacheblame.parsing.times import parse_time
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.routes.dependencies import ReadGrant

_TIME = "RFC 3339, or seconds or milliseconds since 1970."
_ANY_TAG = "NAME:VALUE, for any tag. All must match. An empty value matches the requests that lack the tag."
_LOST_PLUS = re.compile(r"(T[\d:.]+) (?=[\d:]+$)")  # the + of an offset is a space unless the caller escaped it

Project = Annotated[str | None, Query(description="Without it, every project that the key sees.")]
OneProject = Annotated[str | None, Query(max_length=256, description="Without it, the key's project, else `default`.")]
Cursor = Annotated[str | None, Query(max_length=4_096, description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1_000)]
Search = Annotated[str, Query(max_length=256, description="Words that must all occur, in any case.")]
_Tag = Annotated[str | None, Query(description="An empty value matches the requests that have none.")]


async def _project(grant: ReadGrant, project: Project = None) -> str | None:
    return grant.narrow(project)


ReadProject = Annotated[str | None, Depends(_project)]


async def _filter(
    grant: ReadGrant,
    project: Project = None,
    since: Annotated[str | None, Query(description=f"Inclusive. {_TIME}", examples=["2027-01-02T10:00:00Z"])] = None,
    until: Annotated[str | None, Query(description=f"Exclusive. {_TIME}", examples=["2027-01-03T10:00:00Z"])] = None,
    model: _Tag = None,
    source: _Tag = None,
    environment: _Tag = None,
    release: _Tag = None,
    conversation: _Tag = None,
    tag: Annotated[list[str] | None, Query(max_length=8, description=_ANY_TAG, examples=[["customer:acme"]])] = None,
) -> Filter:
    since_us, until_us = _time("since", since), _time("until", until)
    if since_us is not None and until_us is not None and since_us > until_us:
        raise HTTPException(422, "since: must not be later than until")
    where = Filter(
        project=project or None,
        since_us=since_us,
        until_us=until_us,
        model=model,
        source=source,
        environment=environment,
        release=release,
        conversation=conversation,
    )
    try:
        where = reduce(Filter.with_tag, tag or (), where)
    except ValueError as error:
        raise HTTPException(422, f"tag: {error}") from None
    return replace(where, project=grant.narrow(where.project))  # last, since a tag may name a project


def _time(name: str, text: str | None) -> int | None:
    try:
        return parse_time(_LOST_PLUS.sub(r"\1+", text)) if text else None
    except ValueError as error:
        raise HTTPException(422, f"{name}: {error}") from None


def _zone(zone: Annotated[str, Query(max_length=64, examples=["Asia/Kolkata"])] = "UTC") -> ZoneInfo:
    try:
        return ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise HTTPException(422, "zone: expected the name of a time zone, such as Asia/Kolkata") from None


Where = Annotated[Filter, Depends(_filter)]  # needs a key that may read, and stays within its project
Zone = Annotated[ZoneInfo, Depends(_zone)]
