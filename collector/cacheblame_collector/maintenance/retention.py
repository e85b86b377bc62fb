"""Retention: deletes old requests in small steps. Rollups, totals and each incident's latest diff stay."""

import logging

import msgspec
from sqlalchemy import Table, func, select, update
from sqlalchemy.exc import SQLAlchemyError

from cacheblame_collector.db.bulk import Row
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.projects import project_names, update_project
from cacheblame_collector.db.requests import delete_requests, load_requests
from cacheblame_collector.db.rows import FindingRow
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import (
    budget_events,
    conversations,
    findings,
    incidents,
    pending,
    requests,
    set_aside,
    sightings,
)
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.events import SIGHTING_KEY
from cacheblame_collector.detection.history import Place
from cacheblame_collector.detection.verdicts import delete_verdicts, stored_verdicts
from cacheblame_detector.results import Finding

_STEP = 500

log = logging.getLogger(__name__)


def prune(store: Store, before_us: int) -> int:
    """One step for each project. Returns how many rows it deleted: call again until that is 0."""
    deleted = 0
    for name in project_names(store):
        with store.write() as connection, project_transaction(store, connection, name) as change:
            # A request must be judged before it goes, or its loss would never be counted.
            waiting_us = connection.scalar(select(func.min(pending.c.time_us)).where(pending.c.project == name))
            until_us = before_us if waiting_us is None else min(before_us, waiting_us)
            deleted += _prune_requests(change, until_us) or _prune_rest(change, until_us)
    return deleted


def _prune_requests(change: ProjectTransaction, until_us: int) -> int:
    places = _oldest(change, requests, until_us, *POSITION)
    if not places:
        return 0
    _keep_diffs(change, places)
    for table in (findings, set_aside):
        change.bulk.delete(table, change.bulk.select(table, POSITION, POSITION, places))
    delete_verdicts(change, stored_verdicts(change, places).values())
    delete_requests(change, load_requests(change, places))
    _advance(change, places[-1][0])
    return len(places)


def _prune_rest(change: ProjectTransaction, until_us: int) -> int:
    """What outlives its requests: events, and conversations that have none left."""
    bulk = change.bulk
    events = _oldest(change, budget_events, until_us, "time_us", "id")
    ids = [(event_id,) for _, event_id in events]
    bulk.delete(budget_events, ids)
    seen = set(bulk.select(sightings, SIGHTING_KEY, ("event_id",), ids))
    if events:
        _advance(change, events[-1][0])
    elif old := _oldest(change, sightings, until_us, "time_us", "tiebreak", "event_id", "reported"):
        seen.update((event_id, reported, *place) for *place, event_id, reported in old)
    bulk.delete(sightings, seen)
    ended = _oldest(change, conversations, until_us, "last_seen_us", "id")
    bulk.delete(conversations, [(name,) for _, name in ended])
    return len(seen) + len(ended)


def _oldest(change: ProjectTransaction, table: Table, until_us: int, *order: str) -> list[Row]:
    columns = table.c[order]
    query = select(*columns).where(table.c.project == change.name, columns[0] < until_us).order_by(*columns)
    return list(map(tuple, change.connection.execute(query.limit(_STEP))))


def _advance(change: ProjectTransaction, time_us: int) -> None:
    if time_us > change.project.pruned_until_us:
        update_project(change.connection, change.name, pruned_until_us=time_us)


def _keep_diffs(change: ProjectTransaction, places: list[Place]) -> None:
    """Diffs are made on demand, so those that will be shown later must be made while both requests are here."""
    bulk = change.bulk
    conversation_at = {row[:2]: row[2] for row in bulk.select(requests, (*POSITION, "conversation"), POSITION, places)}
    rows = sorted(map(FindingRow._make, bulk.select(findings, FindingRow._fields, POSITION, places)))
    for row in {row.incident_id: row for row in rows}.values():
        finding = msgspec.structs.replace(msgspec.json.decode(row.body, type=Finding), diff=_diff(change, row[:2]))
        kept = {"kept_finding": _json(finding), "kept_conversation": row.conversation, "kept_us": row.time_us}
        kept["kept_baseline_conversation"] = row.kept_baseline_conversation or conversation_at.get(row[2:4])
        its = update(incidents).where(incidents.c.project == change.name, incidents.c.id == row.incident_id)
        change.connection.execute(its, kept)
    columns = (*POSITION, "baseline_time_us", "baseline_tiebreak")
    for both in bulk.select(findings, columns, ("baseline_time_us",), {place[:1] for place in places}):
        if both[2:] in conversation_at and both[:2] not in conversation_at:
            this = (findings.c.project == change.name, findings.c.time_us == both[0], findings.c.tiebreak == both[1])
            kept = {
                "kept_diff": _json(_diff(change, both[:2])),
                "kept_baseline_conversation": conversation_at[both[2:]],
            }
            change.connection.execute(update(findings).where(*this), kept)


def _diff(change: ProjectTransaction, place: Place) -> str:
    try:
        return change.loader.finding_diff(place) or ""
    except SQLAlchemyError:
        raise
    except Exception:  # one diff must not stop retention for good
        log.exception("Could not keep a diff of project %r", change.name)
        return ""


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
