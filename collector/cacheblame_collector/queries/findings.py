"""Findings, and what they lost."""

from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, select

from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import finding_json
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import TAGS, Filter, Match, one
from cacheblame_collector.queries.paging import newest
from cacheblame_collector.queries.references import find_incident, key_of, locate
from cacheblame_collector.queries.results import Loss, Page, StoredFinding
from cacheblame_collector.queries.rollup_sources import LOSSES
from cacheblame_collector.queries.sums import known_dollars, sums
from cacheblame_detector.diff.unified import unified_text
from cacheblame_detector.results import CAUSES, owner_of

FINDING_ROWS = select(*tables.findings.c["project", "time_us", "tiebreak", "conversation", *TAGS, "body"])


def findings(
    store: Store,
    where: Filter,
    *,
    cause: str | None = None,
    owner: str | None = None,
    incident_id: str | None = None,
    cursor: str | None = None,
    limit: int = 100,
) -> Page[StoredFinding]:
    """Newest first, without diffs."""
    with store.read() as connection:
        with suppress(NotFoundError):  # which leaves the page empty
            incident_id = incident_id and find_incident(connection, where.project, incident_id).id
        match: Match = {"cause": causes_of(cause, owner), "incident_id": one(incident_id)}
        rows, cursor = newest(connection, LOSSES, FINDING_ROWS, where, cursor, limit, match)
    return Page([finding_of(row) for row in rows], cursor)


def finding_diff(store: Store, project: str | None, request: str) -> str:
    with store.read() as connection:
        project, position = locate(connection, project, request)
        diff = Loader(connection, project).finding_diff(position)
    if diff is None:
        raise NotFoundError(f"The request {request!r} has no finding.")
    return unified_text(diff)


def losses(store: Store, where: Filter, by: str = "cause", incident_id: str | None = None) -> list[Loss]:
    """For each cause, or each value of a tag, costliest first."""
    with store.read() as connection:
        return losses_by(connection, where, by, incident_id)


def losses_by(connection: Connection, where: Filter, by: str, incident_id: str | None) -> list[Loss]:
    measures = ("unpriced_findings", "lost_tokens", "lost_usd", "cost_usd")
    found = []
    for (name,), each in sums(connection, LOSSES, where, measures, [by], {"incident_id": one(incident_id)}).items():
        lost, cost = (known_dollars(each[usd], each["findings"], each["unpriced_findings"]) for usd in measures[2:])
        found.append(Loss(name, each["findings"], each["lost_tokens"], lost, cost, each["unpriced_findings"]))
    return sorted(found, key=lambda loss: (-(loss.lost_usd or 0), -loss.lost_tokens, loss.name))


def causes_of(cause: str | None, owner: str | None) -> list[str] | None:
    if owner is None:
        return one(cause)
    return [each for each in CAUSES if owner_of(each) == owner and cause in (None, each)]


def finding_of(row: Row[Any]) -> StoredFinding:
    """Takes a row of FINDING_ROWS."""
    project, time_us, tiebreak, conversation, *tags, body = row[: len(FINDING_ROWS.selected_columns)]
    place = dict(zip(TAGS, tags, strict=True), project=project, conversation=conversation)
    return finding_from(finding_json(body), **place, request_key=key_of(time_us, tiebreak))


def finding_from(json: bytes | str, **fields: str) -> StoredFinding:
    return msgspec.convert(msgspec.json.decode(json) | fields, StoredFinding)
