"""Finds what a user names: a request by either of its ids or by its key, and an incident by any id it has had."""

import re
from typing import Any

from sqlalchemy import Connection, Row, Table, and_, select

from cacheblame.model.snapshot import Position
from cacheblame_collector.db import tables
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Condition, matching, projects_in
from cacheblame_collector.queries.rollup_sources import same_request

_KEY = re.compile(r"@([0-9a-f]{1,14})-([0-7][0-9a-f]{15})")


def key_of(time_us: int, tiebreak: int) -> str:
    return f"@{time_us:x}-{tiebreak:016x}"


def position_of(row: Row[Any]) -> Position:
    return Position(row.time_us, row.tiebreak)


def at(table: Table, project: str, position: Position) -> Condition:
    return and_(table.c.project == project, table.c.time_us == position.time_us, table.c.tiebreak == position.tiebreak)


def locate(connection: Connection, project: str | None, name: str) -> tuple[str, Position]:
    """Of several requests with one id, the latest that has a finding, else the latest."""
    requests, findings = tables.requests, tables.findings
    ways = [requests.c.id == name, requests.c.provider_request_id == name]
    if key := _KEY.fullmatch(name):
        ways.insert(0, (requests.c.time_us == int(key[1], 16)) & (requests.c.tiebreak == int(key[2], 16)))
    flagged = select(findings.c.project).where(same_request(findings, requests)).exists()
    named = select(flagged, *requests.c["time_us", "tiebreak", "project"])
    named = named.where(requests.c.project.in_(projects_in(connection, project)))
    for way in ways:
        # Sorting here keeps the database from preferring its index on time to the one on the name.
        if rows := connection.execute(named.where(way)).all():
            row = max(rows, key=tuple)
            return row.project, position_of(row)
    raise NotFoundError(f"No request {name!r} is stored.")


def find_incident(connection: Connection, project: str | None, incident_id: str) -> Row[Any]:
    """An id whose findings have all moved leads to the incident that got the most of them."""
    incidents, moves = tables.incidents, tables.incident_moves
    projects = {"project": projects_in(connection, project)}
    listed = select(incidents).where(*matching(incidents, projects), incidents.c.findings > 0)
    successors = select(moves.c.new_id).where(*matching(moves, projects)).order_by(moves.c.findings.desc(), *moves.c)
    ids = [incident_id]
    for each in ids:  # the list grows, since an incident may have moved in more than one upgrade
        if row := connection.execute(listed.where(incidents.c.id == each)).first():
            return row
        ids += [id for id in connection.scalars(successors.where(moves.c.old_id == each)) if id not in ids]
    raise NotFoundError(f"No incident {incident_id!r} is stored.")
