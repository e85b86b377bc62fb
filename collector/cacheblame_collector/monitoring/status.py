"""What a collector has seen, and what it has not stored or judged. It holds no prompt and no finding."""

from typing import Any

import msgspec
from sqlalchemy import Connection, Select, Table, func, select

from cacheblame.model.content import Content
from cacheblame.parsing.times import DAY_US, rfc3339
from cacheblame_collector.access.grant import Grant, Role
from cacheblame_collector.db.tables import outcomes, projects, requests, set_aside, usage_rollups
from cacheblame_collector.monitoring.outcomes import Outcome


class Traffic(msgspec.Struct, frozen=True):
    project: str
    requests: int
    unmeasured_requests: int  # those that did not report what they read from the cache
    last_seen: str | None  # the time of its latest request


class LostRecords(msgspec.Struct, frozen=True):
    project: str
    reason: str
    count: int
    last_seen: str


class Status(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    role: Role
    project: str | None  # the key's; None for all
    keyless: bool
    content: Content
    requests: int
    last_seen: str | None
    pending: int
    projects: list[Traffic]  # the latest first
    dropped: list[LostRecords]  # by senders, as they report
    rejected: list[LostRecords]  # by the collector
    set_aside: list[LostRecords]  # by the detector
    passed_over: list[LostRecords]  # exchanges that were not successful model calls
    refused_posts: int  # for their key, by this process since it started; of any project, since a bad key names none


def traffic(connection: Connection, project: str | None) -> list[Traffic]:
    days = (usage_rollups.c.project == projects.c.project) & (usage_rollups.c.span_us == DAY_US)
    columns = usage_rollups.c["requests", "unmeasured_requests"]
    counts = [select(func.sum(column)).where(days).scalar_subquery() for column in columns]
    last = select(func.max(requests.c.time_us)).where(requests.c.project == projects.c.project).scalar_subquery()
    query = select(projects.c.project, *counts, last.label("last")).order_by(last.desc().nulls_last())
    return [
        Traffic(name, int(total or 0), int(unmeasured or 0), None if last_us is None else rfc3339(last_us))
        for name, total, unmeasured, last_us in connection.execute(of_project(query, projects, project))
    ]


def with_outcome(connection: Connection, outcome: Outcome, project: str | None, grant: Grant) -> list[LostRecords]:
    """A key for all projects also sees what belongs to none."""
    query = select(*outcomes.c["project", "reason", "records", "last_seen_us"]).where(outcomes.c.outcome == outcome)
    query = query.order_by(outcomes.c.last_seen_us.desc())
    if project is not None:
        query = query.where(outcomes.c.project.in_([project] if grant.project else [project, ""]))
    rows = connection.execute(query)
    return [LostRecords(name, reason, count, rfc3339(last_us)) for name, reason, count, last_us in rows]


def unjudgeable(connection: Connection, project: str | None) -> list[LostRecords]:
    """By the name of the exception alone, since its message may quote a prompt."""
    errors = set_aside.c["project", "error"]
    query = select(*errors, func.count(), func.max(set_aside.c.time_us)).group_by(*errors)
    totals: dict[tuple[str, str], tuple[int, int]] = {}
    for name, error, count, last_us in connection.execute(of_project(query, set_aside, project)):
        key = name, error.partition(":")[0]
        before, before_us = totals.get(key, (0, 0))
        totals[key] = before + count, max(before_us, last_us)
    return [LostRecords(*key, count, rfc3339(last_us)) for key, (count, last_us) in totals.items()]


def of_project(query: Select[*tuple[Any, ...]], table: Table, project: str | None) -> Select[*tuple[Any, ...]]:
    return query if project is None else query.where(table.c.project == project)
