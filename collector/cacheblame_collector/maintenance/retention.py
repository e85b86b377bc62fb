"""Retention: deletes old requests and their text in small steps. Totals, and where each prompt changed, stay."""

import msgspec
from sqlalchemy import Table, func, select, update

from cacheblame.model.snapshot import Position
from cacheblame_collector.db.bulk import Values
from cacheblame_collector.db.codecs import unpack_finding
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.outages import faults_logged
from cacheblame_collector.db.projects import project_names, update_project
from cacheblame_collector.db.requests import delete_requests, load_requests
from cacheblame_collector.db.rows import FindingRow, TagRow
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import (
    budget_events,
    conversations,
    event_occurrences,
    event_rollups,
    findings,
    incidents,
    loss_rollups,
    pending,
    request_tags,
    requests,
    result_rollups,
    set_aside,
    tag_loss_rollups,
    tag_usage_rollups,
    usage_rollups,
    workload_rollups,
)
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.events import OCCURRENCE_KEY
from cacheblame_collector.detection.verdicts import delete_verdicts, stored_verdicts
from cacheblame_collector.rollups.lifetimes import kept_since, tags_kept_since
from cacheblame_collector.rollups.tags import delete_tags
from cacheblame_detector.diff.unified import unified_text

_STEP = 500


def prune(store: Store, before_us: int) -> int:
    """One step for each project. Returns how many rows it deleted: call again until that is 0."""
    deleted = 0
    for name in project_names(store):
        with store.write() as connection, project_transaction(store, connection, name) as transaction:
            # A request must be judged before it goes, or its loss would never be counted.
            waiting_us = connection.scalar(select(func.min(pending.c.time_us)).where(pending.c.project == name))
            until_us = before_us if waiting_us is None else min(before_us, waiting_us)
            deleted += (
                _prune_requests(transaction, until_us)
                or _prune_rest(transaction, until_us)
                or _prune_rollups(transaction)
            )
    return deleted


def _prune_requests(transaction: ProjectTransaction, until_us: int) -> int:
    positions = [Position(*row) for row in _oldest(transaction, requests, until_us, *POSITION)]
    if not positions:
        return 0
    _keep_diffs(transaction, positions)
    for table in (findings, set_aside):
        transaction.bulk.delete(table, transaction.bulk.select(table, POSITION, POSITION, positions))
    delete_verdicts(transaction, stored_verdicts(transaction.bulk, positions).values())
    delete_tags(transaction.bulk, transaction.bulk.rows(request_tags, TagRow, POSITION, positions))
    delete_requests(transaction, load_requests(transaction, positions))
    _advance(transaction, positions[-1].time_us)
    return len(positions)


def _prune_rest(transaction: ProjectTransaction, until_us: int) -> int:
    """What outlives its requests: events, and conversations that have none left."""
    bulk = transaction.bulk
    events = _oldest(transaction, budget_events, until_us, "time_us", "id")
    ids = [(event_id,) for _, event_id in events]
    bulk.delete(budget_events, ids)
    seen = set(bulk.select(event_occurrences, OCCURRENCE_KEY, ("event_id",), ids))
    if events:
        _advance(transaction, events[-1][0])
    elif old := _oldest(transaction, event_occurrences, until_us, "time_us", "tiebreak", "event_id", "reported"):
        seen.update((event_id, reported, *position) for *position, event_id, reported in old)
    bulk.delete(event_occurrences, seen)
    ended = _oldest(transaction, conversations, until_us, "last_seen_us", "id")
    bulk.delete(conversations, [(name,) for _, name in ended])
    return len(seen) + len(ended)


def _prune_rollups(transaction: ProjectTransaction) -> int:
    deleted = 0
    pruned_until_us = transaction.project.pruned_until_us
    kept = dict.fromkeys((usage_rollups, loss_rollups, event_rollups, result_rollups, workload_rollups), kept_since)
    for table, kept_spans in (kept | dict.fromkeys((tag_usage_rollups, tag_loss_rollups), tags_kept_since)).items():
        for span_us, since_us in kept_spans(pruned_until_us).items():
            old = select(*table.c["span_us", "bucket_us", "series"]).where(
                table.c.project == transaction.name, table.c.span_us == span_us, table.c.bucket_us < since_us
            )
            keys = list(map(tuple, transaction.connection.execute(old.limit(_STEP))))
            transaction.bulk.delete(table, keys)
            deleted += len(keys)
    return deleted


def _oldest(transaction: ProjectTransaction, table: Table, until_us: int, *order: str) -> list[Values]:
    columns = table.c[order]
    query = select(*columns).where(table.c.project == transaction.name, columns[0] < until_us).order_by(*columns)
    return list(map(tuple, transaction.connection.execute(query.limit(_STEP))))


def _advance(transaction: ProjectTransaction, time_us: int) -> None:
    if time_us > transaction.project.pruned_until_us:
        update_project(transaction.connection, transaction.name, pruned_until_us=time_us)


def _keep_diffs(transaction: ProjectTransaction, positions: list[Position]) -> None:
    """Diffs are made on demand, so those that will be shown later must be made while both requests are here.

    They are made without text, as if none had been stored: they say which lines changed, and not what these held.
    """
    bulk = transaction.bulk
    rows = bulk.select(requests, (*POSITION, "conversation"), POSITION, positions)
    conversation_at: dict[Position | None, str] = {
        Position(time_us, tiebreak): name for time_us, tiebreak, name in rows
    }
    going = sorted(bulk.rows(findings, FindingRow, POSITION, positions), key=lambda row: row.position)
    for row in {row.incident_id: row for row in going}.values():
        finding = msgspec.structs.replace(unpack_finding(row.body), diff=_diff(transaction, row.position))
        kept = {"kept_finding": _json(finding), "kept_conversation": row.conversation, "kept_us": row.time_us}
        kept["kept_baseline_conversation"] = row.kept_baseline_conversation or conversation_at.get(row.baseline)
        its = update(incidents).where(incidents.c.project == transaction.name, incidents.c.id == row.incident_id)
        transaction.connection.execute(its, kept)
    for row in bulk.rows(findings, FindingRow, ("baseline_time_us",), {(position.time_us,) for position in positions}):
        if row.baseline in conversation_at and row.position not in conversation_at:
            this = (
                findings.c.project == transaction.name,
                findings.c.time_us == row.time_us,
                findings.c.tiebreak == row.tiebreak,
            )
            kept = {
                "kept_diff": _json(_diff(transaction, row.position)),
                "kept_baseline_conversation": conversation_at[row.baseline],
            }
            transaction.connection.execute(update(findings).where(*this), kept)


def _diff(transaction: ProjectTransaction, position: Position) -> str:
    with faults_logged("Could not keep a diff of project %r", transaction.name):
        return unified_text(transaction.loader.finding_diff(position, with_text=False) or ())
    return ""


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
