"""The brief of an incident or a recommendation, from the stored requests that show it."""

from sqlalchemy import Connection

from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries import incidents
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.references import locate
from cacheblame_collector.queries.results import IncidentDetail, StoredFinding
from cacheblame_collector.queries.savings import savings
from cacheblame_detector.fixes.brief import Brief, Example, incident_brief, recommendation_brief
from cacheblame_detector.savings.results import Recommendation


def brief(store: Store, project: str | None, id: str) -> Brief:
    try:
        incident = incidents.incident(store, Filter(project=project), id)
    except NotFoundError:
        for recommendation in savings(store, Filter(project=project)).recommendations:
            if recommendation.id == id:
                return of_recommendation(store, recommendation)
        raise NotFoundError(f"There is no incident or recommendation {id!r}.") from None
    if not incident.latest:
        raise NotFoundError(f"No finding of the incident {id!r} is stored.")
    return of_incident(store, incident, incident.latest)


def of_incident(store: Store, incident: IncidentDetail, finding: StoredFinding) -> Brief:
    """`finding` is one of the incident's, with its diff."""
    with store.read() as connection:
        return incident_brief(incident, finding, _example(connection, finding), incident.previous_release)


def of_recommendation(store: Store, recommendation: Recommendation) -> Brief:
    with store.read() as connection:
        loader = Loader(connection, recommendation.project)
        request, baseline = (_named(loader, name) for name in (recommendation.request_id, recommendation.baseline_id))
        return recommendation_brief(recommendation, Example(request, baseline, loader.text))


def _named(loader: Loader, name: str | None) -> Snapshot | None:
    try:
        return loader.snapshot(locate(loader.bulk.connection, loader.bulk.project, name)[1]) if name else None
    except NotFoundError:  # it was deleted after the forecast was made
        return None


def _example(connection: Connection, finding: StoredFinding) -> Example:
    loader = Loader(connection, finding.project)
    if not finding.request_key:  # retention has deleted the request, and kept its finding
        return Example(None, None, loader.text)
    _, position = locate(connection, finding.project, finding.request_key)
    rows = loader.bulk.select(tables.findings, ("baseline_time_us", "baseline_tiebreak"), POSITION, [position])
    baseline = next((loader.snapshot((time_us, tiebreak)) for time_us, tiebreak in rows if time_us is not None), None)
    return Example(loader.snapshot(position), baseline, loader.text)
