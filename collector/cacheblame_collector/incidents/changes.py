"""Brings an incident's row up to date when its findings change."""

from collections import defaultdict
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import bindparam, select

from cacheblame_collector.db.bulk import Bulk, replaced, update_with
from cacheblame_collector.db.codecs import unpack_finding
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.rows import FindingRow
from cacheblame_collector.db.sums import IncidentSums, LossSums, total
from cacheblame_collector.db.tables import findings, incidents
from cacheblame_collector.incidents.episodes import reviewed
from cacheblame_detector.places import TITLE_SAMPLE, common_title, may_fold, title_of
from cacheblame_detector.results import DETECTOR_VERSION

_COLUMNS = [name for name in incidents.c.keys()[1:] if not name.startswith("alert")]
_SUMS = IncidentSums.__struct_fields__
_REPLACE = update_with(incidents, **replaced(*_COLUMNS[1:]))
_ITS = select(*findings.c["time_us", "source", "environment", "release", "body"]).where(
    findings.c.project == bindparam("project"), findings.c.incident_id == bindparam("id")
)
_EARLIEST = _ITS.order_by(findings.c.time_us, findings.c.tiebreak).limit(1)
_LATEST = _ITS.order_by(findings.c.time_us.desc(), findings.c.tiebreak.desc()).limit(1)


class IncidentChanges:
    def __init__(self) -> None:
        self._sums: dict[str, list[IncidentSums]] = defaultdict(list)

    def add(self, row: FindingRow, loss: LossSums) -> None:
        """`loss` is negative for a finding that is withdrawn."""
        self._sums[row.incident_id].append(
            IncidentSums(**asdict(loss), live_findings=0 if row.imported else loss.findings)
        )

    def save(self, bulk: Bulk) -> None:
        """Call when `findings` and the rollups are current."""
        rows = bulk.select(incidents, _COLUMNS, ("id",), list(zip(self._sums)))
        stored = {row[0]: dict(zip(_COLUMNS, row, strict=True)) for row in rows}
        changed = []
        for incident_id, changes in self._sums.items():
            incident = stored.get(incident_id) or _new(incident_id)
            for name, amount in asdict(total(changes)).items():
                incident[name] += amount
            if incident["findings"] == incident["unpriced_findings"]:
                incident["lost_usd"] = incident["cost_usd"] = 0.0  # rather than what rounding leaves
            _describe(bulk, incident)
            incident["state"] = incident["state"] or _first_state(bulk, incident)
            # Whether it has stopped can wait for `IncidentReview`. Whether it is back must be known at once.
            was_withdrawn = any(change.findings < 0 for change in changes)
            if incident["state"] == "resolved" or (incident["state"] == "regressed" and was_withdrawn):
                incident |= reviewed(bulk.connection, bulk.project, incident)
            changed.append(tuple(incident[name] for name in _COLUMNS))
        bulk.insert_values(incidents, _COLUMNS, changed, _REPLACE)


def _new(incident_id: str) -> dict[str, Any]:
    return (
        dict.fromkeys(_COLUMNS)
        | dict.fromkeys(_SUMS, 0)
        | {"id": incident_id, "episode": 1, "detector_version": DETECTOR_VERSION}
    )


def _first_state(bulk: Bulk, incident: dict[str, Any]) -> str:
    if incident["owner"] == "expected":  # nothing is wrong, so nobody should have to close it
        return "muted"
    # An older detector's incident cannot be moved once retention has deleted all its findings, but its mute holds.
    older = select(incidents.c.id).where(
        incidents.c.project == bulk.project,
        incidents.c.last_seen_us == incidents.c.kept_us,
        incidents.c.detector_version < DETECTOR_VERSION,
        incidents.c.state == "muted",
        *(incidents.c[name] == incident[name] for name in ("cause", "environment", "title")),
    )
    return "muted" if bulk.connection.execute(older.limit(1)).first() else "open"


def _describe(bulk: Bulk, incident: dict[str, Any]) -> None:
    this = {"project": bulk.project, "id": incident["id"]}
    latest = bulk.connection.execute(_LATEST, this).first()
    if not latest:
        incident["last_seen_us"] = incident["kept_us"] or incident["last_seen_us"]
        return
    finding = unpack_finding(latest.body)
    incident.update(cause=finding.cause, owner=finding.owner, location=storable(finding.location))
    incident.update(environment=latest.environment, last_seen_us=latest.time_us)
    if incident["kept_us"] is None:  # else its earliest finding is one that retention has deleted
        earliest = bulk.connection.execute(_EARLIEST, this).one()
        incident.update(first_seen_us=earliest.time_us, first_release=earliest.release, first_source=earliest.source)
        incident["title"] = storable(unpack_finding(earliest.body).title)
    if may_fold(finding):
        incident["title"] = common_title(incident["title"], _title(bulk, incident["id"]))


def _title(bulk: Bulk, incident_id: str) -> str:
    this = {"project": bulk.project, "id": incident_id}
    first, last = (bulk.connection.execute(rows.limit(TITLE_SAMPLE), this).all() for rows in (_EARLIEST, _LATEST))
    return storable(title_of([unpack_finding(row.body) for row in (*first, *reversed(last))]))
