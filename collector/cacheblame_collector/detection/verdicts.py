"""Writes verdicts, replaces them, and withdraws them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import pack_depths, unpack_depths
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.rows import (
    EventRow,
    FindingRow,
    IndexEntry,
    LookupRow,
    PendingRow,
    SetAsideRow,
    VerdictRow,
    labels_of,
)
from cacheblame_collector.db.transaction import ProjectTransaction
from cacheblame_collector.detection.events import OCCURRENCE_KEY, Origin, event_row, replace_occurrences
from cacheblame_collector.detection.history import Lookup
from cacheblame_collector.detection.invalidation import dependents
from cacheblame_collector.incidents.moves import record_moves
from cacheblame_collector.rollups.conversations import conversation_of
from cacheblame_detector.results import DETECTOR_VERSION, Finding, Verdict


class Judgment(NamedTuple):
    """What the detector made of one request."""

    entry: IndexEntry
    snapshot: Snapshot
    verdict: Verdict
    depths: dict[int, int]  # its rows in `lookups`, by key
    error: str | None = None  # if the detector raised


def stored_verdicts(transaction: ProjectTransaction, positions: Collection[Position]) -> dict[Position, VerdictRow]:
    return {row.position: row for row in transaction.bulk.rows(tables.verdicts, VerdictRow, POSITION, positions)}


def record(transaction: ProjectTransaction, judgments: Sequence[Judgment], earlier: dict[Position, VerdictRow]) -> None:
    """`earlier` holds the verdicts that these replace. Judging again mostly changes nothing, and then writes little."""
    verdicts, outdated, judged_again, findings, errors = [], [], [], [], []
    lookups: list[LookupRow] = []
    events: list[EventRow] = []
    for (position, checksum), snapshot, verdict, depths, error in judgments:
        row, old = _verdict_row(position, verdict, depths), earlier.get(position)
        if old:
            judged_again.append(position)
        if row != old:
            verdicts.append(row)
            lookups += [LookupRow(key, *position, checksum, depth) for key, depth in depths.items()]
            transaction.totals.saving(snapshot, row.longer_lifetime_saving_usd)
            if old:
                outdated.append(old)
                transaction.totals.saving(snapshot, -old.longer_lifetime_saving_usd)
        if verdict.finding:
            findings.append(_finding_row(_origin(transaction, snapshot), snapshot, row, verdict.finding))
        if verdict.events:
            origin = _origin(transaction, snapshot)
            events += [event_row(e.identity or fingerprint((position, e)), e, origin) for e in verdict.events]
        if error:
            errors.append(SetAsideRow(*position, storable(snapshot.id), storable(error)))
    bulk = transaction.bulk
    delete_verdicts(transaction, outdated)
    bulk.insert(tables.verdicts, verdicts)
    bulk.insert(tables.lookups, sorted(lookups, key=lambda lookup: lookup.key))  # in the order of the index
    rejudged = {at for at, old in earlier.items() if transaction.rejudging or old.detector_version < DETECTOR_VERSION}
    _replace_results(transaction, judged_again, findings, events, rejudged)
    bulk.insert(tables.set_aside, errors)


def withdraw(transaction: ProjectTransaction, requests: dict[Position, Snapshot]) -> None:
    """Takes back the verdicts of requests that are being removed, and queues the requests that looked at them."""
    verdicts = stored_verdicts(transaction, requests)
    for position, verdict in verdicts.items():
        transaction.totals.saving(requests[position], -verdict.longer_lifetime_saving_usd)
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


def _verdict_row(position: Position, verdict: Verdict, depths: dict[int, int]) -> VerdictRow:
    baseline = verdict.baseline.position if verdict.baseline else None
    return VerdictRow(
        time_us=position.time_us,
        tiebreak=position.tiebreak,
        baseline_time_us=baseline.time_us if baseline else None,
        baseline_tiebreak=baseline.tiebreak if baseline else None,
        longer_lifetime_saving_usd=verdict.longer_lifetime_saving_usd,
        kinship=verdict.relation,
        not_flagged=verdict.not_flagged,
        detector_version=verdict.detector_version,
        lookups=pack_depths(depths),
    )


def _origin(transaction: ProjectTransaction, snapshot: Snapshot) -> Origin:
    labels = labels_of(snapshot.model, snapshot.tags)
    return Origin(
        *snapshot.position,
        request_id=storable(snapshot.id),
        conversation=conversation_of(snapshot),
        labels=labels,
        capped=transaction.totals.is_capped(snapshot.time_us, labels),
        untimed=snapshot.untimed_capture != 0,
    )


def _finding_row(origin: Origin, snapshot: Snapshot, verdict: VerdictRow, finding: Finding) -> FindingRow:
    # An alert covers all findings up to its latest, so one dated in the future would silence its incident until then.
    from_the_future = snapshot.time_us > now_us() + tables.DAY_US
    return FindingRow(
        *origin.labels,
        time_us=verdict.time_us,
        tiebreak=verdict.tiebreak,
        baseline_time_us=verdict.baseline_time_us,
        baseline_tiebreak=verdict.baseline_tiebreak,
        request_id=storable(snapshot.id),
        incident_id=finding.incident_id,
        cause=finding.cause,
        conversation=origin.conversation,
        lost_tokens=finding.lost_tokens,
        lost_usd=finding.lost_usd,
        cost_usd=finding.cost_usd,
        imported=snapshot.imported or origin.untimed or from_the_future,
        capped=origin.capped,
        found_us=now_us(),
        body=msgspec.json.encode(finding).decode(),
    )
