"""Turns the detector's verdicts into the rows that they are stored as."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.times import DAY_US
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.codecs import pack_depths, pack_findings
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.rows import EventRow, FindingRow, IndexEntry, Labels, SetAsideRow, VerdictRow, labels_of
from cacheblame_collector.detection.events import Origin, event_row
from cacheblame_detector.results import Finding, Verdict


class Judged(NamedTuple):
    """What the detector made of one request."""

    entry: IndexEntry
    snapshot: Snapshot
    verdict: Verdict
    depths: dict[int, int]  # its rows in `lookups`, by key
    read_checksum: int  # of the index entries that the detector read
    earlier: VerdictRow | None  # the verdict that this replaces
    error: str | None  # if the detector raised


class Judgment(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The same as rows, which can be passed between processes."""

    entry: IndexEntry
    labels: Labels
    verdict: VerdictRow
    read_checksum: int
    earlier: VerdictRow | None
    finding: FindingRow | None
    events: list[EventRow]
    set_aside: SetAsideRow | None


def judgments_of(bulk: Bulk, judged: Sequence[Judged]) -> list[Judgment]:
    with_results = [each.entry.position for each in judged if each.verdict.finding or each.verdict.events]
    rows = bulk.select(tables.requests, (*POSITION, "conversation", "capped"), POSITION, with_results)
    stored = {(time_us, tiebreak): (conversation, bool(capped)) for time_us, tiebreak, conversation, capped in rows}
    findings = {each.entry: each.verdict.finding for each in judged if each.verdict.finding}
    bodies = dict(zip(findings, pack_findings(list(findings.values())), strict=True))
    judgments = []
    for entry, snapshot, verdict, depths, read_checksum, earlier, error in judged:
        position, labels = entry.position, labels_of(snapshot.model, snapshot.tags)
        row, finding, events = _verdict_row(entry, verdict, depths), None, []
        if position in stored:
            conversation, capped = stored[position]
            origin = Origin(
                *position, storable(snapshot.id), conversation, labels, capped, snapshot.untimed_capture != 0
            )
            finding = _finding_row(origin, snapshot, row, verdict.finding, bodies[entry]) if verdict.finding else None
            events = [
                event_row(each.identity or fingerprint((position, each)), each, origin) for each in verdict.events
            ]
        set_aside = SetAsideRow(*position, storable(snapshot.id), storable(error)) if error else None
        judgments.append(Judgment(entry, labels, row, read_checksum, earlier, finding, events, set_aside))
    return judgments


def _verdict_row(entry: IndexEntry, verdict: Verdict, depths: dict[int, int]) -> VerdictRow:
    baseline = verdict.baseline.position if verdict.baseline else None
    return VerdictRow(
        time_us=entry.position.time_us,
        tiebreak=entry.position.tiebreak,
        baseline_time_us=baseline.time_us if baseline else None,
        baseline_tiebreak=baseline.tiebreak if baseline else None,
        relation=verdict.relation,
        not_flagged=verdict.not_flagged,
        workload=verdict.workload,
        detector_version=verdict.detector_version,
        lookups=pack_depths(depths),
    )


def _finding_row(origin: Origin, snapshot: Snapshot, verdict: VerdictRow, finding: Finding, body: bytes) -> FindingRow:
    # An alert covers all findings up to its latest, so one dated in the future would silence its incident until then.
    from_the_future = snapshot.time_us > now_us() + DAY_US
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
        body=body,
    )
