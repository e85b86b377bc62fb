"""The brief of an incident, from its latest finding's request."""

from sqlalchemy import Connection

from cacheblame_collector.db import tables
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries import incidents
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.references import locate
from cacheblame_collector.queries.results import IncidentDetail, StoredFinding
from cacheblame_detector.fixes.brief import Brief, Example, incident_brief


def brief(store: Store, project: str | None, id: str) -> Brief:
    incident = incidents.incident(store, Filter(project=project), id)
    if not incident.latest:
        raise NotFoundError(f"No finding of the incident {id!r} is stored.")
    return of_incident(store, incident, incident.latest)


def of_incident(store: Store, incident: IncidentDetail, finding: StoredFinding) -> Brief:
    """`finding` is one of the incident's, with its diff."""
    with store.read() as connection:
        return incident_brief(incident, finding, _example(connection, finding), incident.previous_release)


def _example(connection: Connection, finding: StoredFinding) -> Example:
    loader = Loader(connection, finding.project)
    if not finding.request_key:  # retention has deleted the request, and kept its finding
        return Example(None, None, loader.text)
    _, position = locate(connection, finding.project, finding.request_key)
    rows = loader.bulk.select(tables.findings, ("baseline_time_us", "baseline_tiebreak"), POSITION, [position])
    baseline = next((loader.snapshot((time_us, tiebreak)) for time_us, tiebreak in rows if time_us is not None), None)
    return Example(loader.snapshot(position), baseline, loader.text)
