"""Writes verdicts, replaces them, and withdraws them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

import msgspec

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.codecs import pack_depths, unpack_depths
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.rows import (
    EventRow,
    FindingRow,
    IndexEntry,
    LookupRow,
    PendingRow,
    VerdictRow,
    labels_of,
)
from cacheblame_collector.db.transaction import ProjectTransaction
from cacheblame_collector.detection.events import OCCURRENCE_KEY, replace_occurrences
from cacheblame_collector.detection.history import Lookup
from cacheblame_collector.detection.invalidation import dependents
from cacheblame_collector.detection.judgments import Judgment
from cacheblame_collector.incidents.moves import record_moves
from cacheblame_detector.results import DETECTOR_VERSION


def stored_verdicts(bulk: Bulk, positions: Collection[Position]) -> dict[Position, VerdictRow]:
    return {row.position: row for row in bulk.rows(tables.verdicts, VerdictRow, POSITION, positions)}


def record(transaction: ProjectTransaction, judgments: Sequence[Judgment]) -> None:
    """Judging again mostly changes nothing, and then writes little."""
    changed = [each for each in judgments if each.verdict != each.earlier]
    lookups = []
    for each in changed:
        (time_us, tiebreak), checksum = each.entry
        lookups += [
            LookupRow(key, time_us, tiebreak, checksum, depth)
            for key, depth in unpack_depths(each.verdict.lookups).items()
        ]
        transaction.totals.verdict(each.verdict, each.labels, 1)
        if each.earlier:
            transaction.totals.verdict(each.earlier, each.labels, -1)
    bulk = transaction.bulk
    delete_verdicts(transaction, [each.earlier for each in changed if each.earlier])
    bulk.insert(tables.verdicts, [each.verdict for each in changed])
    bulk.insert(tables.lookups, sorted(lookups, key=attrgetter("key")))  # in the order of the index
    earlier = {each.entry.position: each.earlier for each in judgments if each.earlier}
    rejudged = {at for at, old in earlier.items() if transaction.rejudging or old.detector_version < DETECTOR_VERSION}
    findings = [each.finding for each in judgments if each.finding]
    _replace_results(transaction, earlier, findings, [event for each in judgments for event in each.events], rejudged)
    bulk.insert(tables.set_aside, [each.set_aside for each in judgments if each.set_aside])


def withdraw(transaction: ProjectTransaction, requests: dict[Position, Snapshot]) -> None:
    """Takes back the verdicts of requests that are being removed, and queues the requests that looked at them."""
    verdicts = stored_verdicts(transaction.bulk, requests)
    for position, verdict in verdicts.items():
        labels = labels_of(requests[position].model, requests[position].tags)
        transaction.totals.verdict(verdict, labels, -1)
    delete_verdicts(transaction, verdicts.values())
    _replace_results(transaction, verdicts.keys(), [], [])
    entries = [lookup for verdict in verdicts.values() for lookup in _lookups(verdict) if lookup.key >= 0]
    queue(transaction, dependents(transaction.bulk, entries))


def reindex(
    transaction: ProjectTransaction, verdicts: dict[Position, VerdictRow], keys: dict[IndexEntry, set[int]]
) -> set[Position]:
    """Lists judged requests under the index keys of a newer detector. Returns whose verdicts that may alter."""
    outdated, renewed, lookups, changes = [], [], [], []
    for (position, checksum), new_keys in keys.items():
        old = verdicts[position]
        if changed := new_keys ^ {key for key in unpack_depths(old.lookups) if key >= 0}:
            outdated.append(old)
            renewed.append(msgspec.structs.replace(old, lookups=pack_depths(dict.fromkeys(new_keys, 0))))
            lookups += [LookupRow(key, *position, checksum, 0) for key in new_keys]
            changes += [Lookup(key, *position) for key in changed]
    delete_verdicts(transaction, outdated)
    unsettled = dependents(transaction.bulk, changes)
    transaction.bulk.insert(tables.verdicts, renewed)
    transaction.bulk.insert(tables.lookups, lookups)
    return unsettled


def queue(transaction: ProjectTransaction, positions: Iterable[Position]) -> None:
    """Marks requests as waiting to be judged."""
    queued_us = now_us()
    rows = [PendingRow(*position, queued_us) for position in positions]
    transaction.bulk.insert(tables.pending, rows, "ON CONFLICT DO NOTHING")


def delete_verdicts(transaction: ProjectTransaction, verdicts: Collection[VerdictRow]) -> None:
    """Every change to the index begins with a call of this, even if it is with no verdicts."""
    transaction.changes_index = True
    transaction.bulk.delete(tables.lookups, [lookup for verdict in verdicts for lookup in _lookups(verdict)])
    transaction.bulk.delete(tables.verdicts, [verdict.position for verdict in verdicts])


def _lookups(verdict: VerdictRow) -> list[Lookup]:
    return [Lookup(key, verdict.time_us, verdict.tiebreak) for key in unpack_depths(verdict.lookups)]


def _replace_results(
    transaction: ProjectTransaction,
    positions: Collection[Position],
    findings: list[FindingRow],
    events: list[EventRow],
    rejudged: Collection[Position] = (),
) -> None:
    """Puts findings and events in place of those that the requests at `positions` had.

    `rejudged` are those of them that only a change of the detector or its settings has brought here.
    """
    bulk = transaction.bulk
    old = {row.position: row for row in bulk.rows(tables.findings, FindingRow, POSITION, positions)}
    fresh, moves = [], Counter[tuple[str, str]]()
    for finding in findings:
        before = old.get(finding.position)
        if before and before.incident_id == finding.incident_id:
            finding = _as_found_before(finding, before)
        elif finding.position in rejudged:
            if before:
                moves[before.incident_id, finding.incident_id] += 1
            finding = _as_found_before(finding, before)
        if finding == before:
            del old[finding.position]
        else:
            fresh.append(finding)
    bulk.delete(tables.findings, old.keys())
    bulk.insert(tables.findings, fresh)
    record_moves(bulk, moves)
    for sign, rows in ((-1, old.values()), (1, fresh)):
        for row in rows:
            transaction.totals.finding(row, sign)
    replace_occurrences(transaction, bulk.select(tables.event_occurrences, OCCURRENCE_KEY, POSITION, positions), events)
    bulk.delete(tables.set_aside, bulk.select(tables.set_aside, POSITION, POSITION, positions))


def _as_found_before(finding: FindingRow, before: FindingRow | None) -> FindingRow:
    """Judging again is no news. A miss that only now has this cause counts as history, which raises no alert."""
    if before is None:
        return msgspec.structs.replace(finding, imported=True, found_us=0)
    imported = finding.imported or before.imported or before.cause != finding.cause
    return msgspec.structs.replace(finding, imported=imported, found_us=before.found_us)
