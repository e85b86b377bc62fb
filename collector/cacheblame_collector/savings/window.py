"""Which of a project's traffic is replayed, and whether that has changed."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, bindparam, func, select

from cacheblame.model.fingerprints import fingerprint
from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.tables import loss_rollups, pending, projects, requests, usage_rollups

MAX_REPLAYED = 50_000  # requests: about ten seconds and 200 MB
_DAYS, _DAYS_WHEN_BUSY = 30, 7


class Window(NamedTuple):
    project: str
    since_us: int
    until_us: int  # inclusive
    requests: int  # at most: retention may have deleted some of the first day's
    signature: int  # changes whenever the forecast could


def _of_project(table: Table) -> ColumnElement[bool]:
    return table.c.project == bindparam("project")


def _daily(rollups: Table, *names: str) -> list[ColumnElement[float]]:
    days = (_of_project(rollups), rollups.c.span_us == DAY_US, rollups.c.bucket_us >= bindparam("since_us"))
    return [select(func.sum(rollups.c[name])).where(*days).scalar_subquery() for name in names]


_EXTENT = select(
    select(func.min(requests.c.time_us)).where(_of_project(requests)).scalar_subquery(),
    select(func.max(requests.c.time_us)).where(_of_project(requests)).scalar_subquery(),
    select(projects.c.detector_version).where(_of_project(projects)).scalar_subquery(),
    select(pending.c.project).where(_of_project(pending)).exists(),
)
_TOTALS = select(*_daily(usage_rollups, "requests", "cost_usd"), *_daily(loss_rollups, "findings"))


def window_of(connection: Connection, project: str) -> Window | None:
    """The last month up to its latest request, or the last week if it is busy. None if it has no requests."""
    first_us, last_us, version, is_judging = connection.execute(_EXTENT, {"project": project}).one()
    if last_us is None:
        return None
    for days in (_DAYS, _DAYS_WHEN_BUSY):
        since_us = max((last_us // DAY_US - days) * DAY_US, first_us)
        parameters = {"project": project, "since_us": since_us - since_us % DAY_US}
        count, cost, findings = (each or 0 for each in connection.execute(_TOTALS, parameters).one())
        if count <= MAX_REPLAYED:
            break
    # A sample is drawn from the requests that are judged, so it can change when judging catches up.
    signature = fingerprint((since_us, last_us, version, int(count), round(cost, 6), int(findings), bool(is_judging)))
    return Window(project, since_us, last_us, int(count), signature)
