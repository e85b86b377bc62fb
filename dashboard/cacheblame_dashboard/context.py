"""What every page is drawn from: the viewer's key and time zone, and the filters in the URL."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from cacheblame.parsing.times import datetime_of, parse_time
from cacheblame_collector.access.grant import Grant
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.filters import TAGS, Filter
from cacheblame_collector.queries.results import Extent
from cacheblame_collector.queries.slots import slot_edges
from cacheblame_dashboard.period import Period, period_of
from cacheblame_dashboard.urls import PageUrl


class Access(NamedTuple):
    """What the guard in front of the dashboard found out about a request."""

    grant: Grant
    keyless: bool = True  # the collector needs no keys
    local: bool = False  # the viewer is on the collector's machine
    signed_in: bool = False


class PageContext:
    """Pages take the project from here, not from the URL, so that a key for one project cannot read another."""

    def __init__(self, store: Store, access: Access, url: PageUrl, zone: tzinfo = UTC) -> None:
        self.store = store
        self.access = access
        self.grant = access.grant
        self.url = url
        self.zone = zone
        self.project = self.grant.narrow(url.get("in") or url.get("project"))
        self._now_us = now_us()
        self.now = datetime_of(self._now_us, zone)

    @cached_property
    def projects(self) -> list[str]:
        return [self.grant.project] if self.grant.project else traffic.projects(self.store)

    @cached_property
    def extent(self) -> Extent | None:
        return traffic.extent(self.store, Filter(project=self.project))

    @cached_property
    def period(self) -> Period:
        def has_requests(period: Period) -> bool:
            return traffic.summary(self.store, self.during(period)).requests > 0

        return period_of(self.url, self._now_us, self.extent, has_requests)

    @cached_property
    def all_time(self) -> Filter:
        tags: dict[str, Any] = {tag: self.url.get(tag) for tag in TAGS}
        where = Filter(project=self.project, **tags)
        name, _, value = (self.url.get("tag") or "").partition(":")
        return msgspec.structs.replace(where, custom_tags=((name, value),)) if name else where

    @property
    def where(self) -> Filter:
        return self.during(self.period)

    def during(self, period: Period) -> Filter:
        return msgspec.structs.replace(self.all_time, since_us=period.since_us, until_us=period.until_us)

    def edges(self, most: int = 100) -> list[int]:
        return slot_edges(self.period.since_us, self.period.until_us, self.zone, most)

    def local(self, when: int | str) -> datetime:
        """A query's time, in microseconds or RFC 3339, on the viewer's clock."""
        return datetime_of(when if isinstance(when, int) else parse_time(when), self.zone)


def zone_named(name: str) -> tzinfo:
    """UTC where the browser names a zone that this system lacks. Pages say which zone they use."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    return UTC
