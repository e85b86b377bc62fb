"""Totals: overall, over time, by tag, by cause and by release."""

from typing import Annotated, Literal

import msgspec
from fastapi import Query, Response

from cacheblame_collector.queries import compare, findings, traffic
from cacheblame_collector.queries.filters import TAGS, Tag
from cacheblame_collector.queries.releases import releases
from cacheblame_collector.queries.results import Comparison, Loss, Release, Share, Slot
from cacheblame_collector.queries.slots import slot_edges
from cacheblame_collector.queries.tags import SPLIT
from cacheblame_collector.routes.dependencies import TheStore
from cacheblame_collector.routes.parameters import Where, Zone
from cacheblame_collector.routes.responses import Items, answer, api_router, returns
from cacheblame_detector.summary import Summary

router = api_router("totals")

_By = Annotated[
    str,
    Query(pattern=f"^({'|'.join(TAGS)}|{SPLIT}.+)$", max_length=260, description="`tag:NAME` stands for any tag."),
]


class LiveSummary(Summary, frozen=True, kw_only=True):
    pending: int


@router.get("/summary", responses=returns(LiveSummary))
def summary(where: Where, store: TheStore) -> Response:
    """Totals, and how many of the project's snapshots are stored but not yet judged."""
    pending = traffic.pending(store, where.project)  # first, so that 0 means that the totals are complete
    return answer(LiveSummary(**msgspec.structs.asdict(traffic.summary(store, where)), pending=pending))


@router.get("/series", responses=returns(Items[Slot]))
def series(where: Where, store: TheStore, zone: Zone, slots: Annotated[int, Query(ge=1, le=200)] = 100) -> Response:
    """Totals in about `slots` steps or fewer, cut at round times in `zone`."""
    since, until = where.since_us, where.until_us
    if since is None or until is None:
        if (extent := traffic.extent(store, where)) is None:
            return answer(Items([]))
        since, until = extent.first_us if since is None else since, extent.last_us + 1 if until is None else until
    return answer(Items(traffic.series(store, where, slot_edges(since, until, zone, slots))))


@router.get("/breakdown", responses=returns(Items[Share]))
def breakdown(where: Where, store: TheStore, by: _By) -> Response:
    """Totals for each value of a tag, costliest first. The requests that lack it are under the empty value."""
    return answer(Items(traffic.breakdown(store, where, by.removeprefix(SPLIT))))


@router.get("/tags", responses=returns(Items[str]))
def tags(where: Where, store: TheStore) -> Response:
    """The names of the custom tags that requests had on the days of the time range."""
    return answer(Items(traffic.tag_names(store, where)))


@router.get("/losses", responses=returns(Items[Loss]))
def losses(where: Where, store: TheStore, by: Literal["cause", Tag] = "cause") -> Response:
    """What findings lost, for each cause or each value of a tag."""
    return answer(Items(findings.losses(store, where, by)))


@router.get("/releases", responses=returns(Items[Release]))
def list_releases(where: Where, store: TheStore) -> Response:
    """The releases that were first seen in the time range, oldest first."""
    return answer(Items(releases(store, where)))


@router.get("/compare", responses=returns(Comparison))
def compare_releases(where: Where, store: TheStore, before: str, after: str) -> Response:
    """Two releases side by side, with the differences in their system prompts, tools and settings."""
    return answer(compare.compare(store, where, before, after))
