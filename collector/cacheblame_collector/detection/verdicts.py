"""Writes verdicts, replaces them, and withdraws them."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.db.cache import IndexEntry
from cacheblame_collector.db.codecs import pack_numbers, unpack_numbers
from cacheblame_collector.db.columns import POSITION, label_values_of, storable
from cacheblame_collector.db.rows import EventRow, FindingRow, Origin
from cacheblame_collector.db.transaction import ProjectTransaction
from cacheblame_collector.detection.events import SIGHTING_KEY, event_row, replace_sightings
from cacheblame_collector.detection.history import Lookup, Place, dependents
from cacheblame_collector.rollups.conversations import conversation_of
from cacheblame_detector.results import Finding, Verdict


class VerdictRow(NamedTuple):
    time_us: int
    tiebreak: int
    baseline_time_us: int | None
    baseline_tiebreak: int | None
    longer_lifetime_saving_usd: float
    kinship: str | None
    lookups: bytes  # the keys, then a byte for the depth of each

    @property
    def keys(self) -> tuple[int, ...]:
        return unpack_numbers(self.lookups[: len(self.lookups) // 9 * 8])


class Judgment(NamedTuple):
    filing: IndexEntry
    snapshot: Snapshot
    verdict: Verdict
    depths: dict[int, int]  # its rows in `lookups`, by key
    error: str | None = None


def stored_verdicts(change: ProjectTransaction, positions: Collection[Place]) -> dict[Place, VerdictRow]:
    rows = change.bulk.select(tables.verdicts, VerdictRow._fields, POSITION, positions)
    return {row[:2]: VerdictRow(*row) for row in rows}


def record(change: ProjectTransaction, judgments: Sequence[Judgment], earlier: dict[Place, VerdictRow]) -> None:
    """`earlier` holds the verdicts that these replace. Judging again mostly changes nothing, and then writes little."""
    verdicts, lookups, findings, errors, outdated, again = [], [], [], [], [], []
    events: list[EventRow] = []
    for filing, snapshot, verdict, depths, error in judgments:
        position, old = filing[:2], earlier.get(filing[:2])
        baseline = verdict.baseline.position if verdict.baseline else (None, None)
        saving_usd = verdict.longer_lifetime_saving_usd
        row = (*position, *baseline, saving_usd, verdict.kinship, pack_numbers(depths) + bytes(depths.values()))
        if row != old:
            verdicts.append(row)
            lookups += [(key, *filing, depth) for key, depth in depths.items()]
            change.ledger.saving(snapshot, saving_usd - (old.longer_lifetime_saving_usd if old else 0))
        if old:
            again.append(position)
            outdated += [old] * (row != old)
        if verdict.finding or verdict.events:
            origin = _origin(change, snapshot)
            findings += [_finding_row(origin, baseline, verdict.finding)] if verdict.finding else []
            events += [event_row(e.identity or fingerprint((position, e)), e, origin) for e in verdict.events]
        if error:
            errors.append((*position, storable(snapshot.id), storable(error)))
    bulk = change.bulk
    delete_verdicts(change, outdated)
    bulk.insert(tables.verdicts, verdicts)
    bulk.insert(tables.lookups, sorted(lookups))
    _replace_outcomes(change, again, findings, events)
    bulk.insert(tables.set_aside, errors)


def withdraw(change: ProjectTransaction, requests: dict[Place, Snapshot]) -> None:
    """Takes back the verdicts of requests that are being removed, and queues those that looked at them."""
    verdicts = stored_verdicts(change, requests)
    for place, verdict in verdicts.items():
        change.ledger.saving(requests[place], -verdict.longer_lifetime_saving_usd)
    delete_verdicts(change, verdicts.values())
    _replace_outcomes(change, verdicts.keys(), [], [])
    filings: list[Lookup] = [(key, *place) for place, row in verdicts.items() for key in row.keys if key >= 0]
    queue(change, dependents(change.bulk, filings))


def queue(change: ProjectTransaction, positions: Iterable[Place]) -> None:
    queued_us = now_us()
    change.bulk.insert(tables.pending, [(*place, queued_us) for place in positions], "ON CONFLICT DO NOTHING")


def delete_verdicts(change: ProjectTransaction, verdicts: Collection[VerdictRow]) -> None:
    change.bulk.delete(tables.lookups, [(key, *row[:2]) for row in verdicts for key in row.keys])
    change.bulk.delete(tables.verdicts, [row[:2] for row in verdicts])


def _replace_outcomes(
    change: ProjectTransaction, positions: Collection[Place], findings: list[FindingRow], events: list[EventRow]
) -> None:
    """Puts findings and events in place of those that the requests at `positions` had."""
    bulk = change.bulk
    old = {row[:2]: FindingRow(*row) for row in bulk.select(tables.findings, FindingRow._fields, POSITION, positions)}
    fresh = []
    for finding in findings:
        before = old.get(finding[:2])
        if before and before.incident_id == finding.incident_id:
            finding = finding._replace(found_us=before.found_us)
        if finding == before:
            del old[finding[:2]]
        else:
            fresh.append(finding)
    bulk.delete(tables.findings, old.keys())
    bulk.insert(tables.findings, fresh)
    for sign, rows in ((-1, old.values()), (1, fresh)):
        for row in rows:
            change.ledger.finding(row, sign)
    sighted = bulk.select(tables.sightings, SIGHTING_KEY, POSITION, positions)
    replace_sightings(change, sighted, events)
    bulk.delete(tables.set_aside, bulk.select(tables.set_aside, POSITION, POSITION, positions))


def _origin(change: ProjectTransaction, snapshot: Snapshot) -> Origin:
    labels, untimed = label_values_of(snapshot.model, snapshot.tags), snapshot.untimed_capture != 0
    capped = change.ledger.is_capped(snapshot.time_us, labels)
    names = (storable(snapshot.id), conversation_of(snapshot))
    # An alert speaks of all findings up to its latest, so one from the future would silence its incident until then.
    silent = snapshot.imported or untimed or snapshot.time_us > now_us() + tables.DAY_US
    return Origin(*snapshot.position, *names, labels, capped, silent, untimed)


def _finding_row(origin: Origin, baseline: tuple[int | None, int | None], finding: Finding) -> FindingRow:
    where = (*origin[:2], *baseline, origin.request_id, finding.incident_id, finding.cause, origin.conversation)
    loss = (finding.lost_tokens, finding.lost_usd, finding.cost_usd)
    body = msgspec.json.encode(finding).decode()
    return FindingRow._make((*where, *origin.labels, *loss, origin.imported, origin.capped, now_us(), body, None, None))
