"""Looks in the background for incidents that have stopped. A project in which nothing has changed costs nothing."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import BigInteger, Connection, bindparam, func, select, update

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.projects import lock_project, project_exists, project_revisions, touch_project
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import findings, incidents, verdicts, workload_rollups
from cacheblame_collector.incidents.episodes import episodes_of, reviewed, workloads_of
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.rollup_sources import same_request
from cacheblame_detector.episodes import MIN_REQUESTS, RATE_WINDOW_US, SLOT_US, can_have_stopped
from cacheblame_detector.grouping import is_sender_wide
from cacheblame_detector.workloads import is_same_workload, workload_id

_STEP = 25  # incidents to a transaction
_SET_WORKLOADS = update(incidents).where(
    incidents.c.project == bindparam("name"), incidents.c.id == bindparam("incident")
)
_LATEST = (
    select(*verdicts.c["time_us", "tiebreak", "workload"])
    .where(same_request(findings, verdicts), verdicts.c.workload.is_not(None))
    .order_by(findings.c.time_us.desc(), findings.c.tiebreak.desc())
    .limit(1)
)


class _Workload(NamedTuple):
    id: int
    environment: str
    source: str
    first_us: int  # of its first and last slot
    last_us: int
    requests: int


class IncidentReview:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._revisions: dict[str, int] = {}
        self._inputs: dict[str, dict[str, object]] = {}  # what each project's incidents were last worked out from
        self._compared: set[tuple[str, int]] = set()  # incidents and other workloads

    def step(self) -> int:
        """Reviews the projects that have changed. Returns 0, as a worker's step does when it has caught up."""
        revisions = project_revisions(self._store)
        for project, revision in revisions.items():
            if self._revisions.get(project) != revision:
                self.review(project)
        self._revisions = revisions
        return 0

    def review(self, project: str) -> None:
        before, inputs, changed, new_workloads = self._inputs.get(project, {}), {}, [], []
        with self._store.read() as connection:
            rows = fetch(connection, select(incidents).where(incidents.c.project == project, incidents.c.findings > 0))
            traffic = _workloads(connection, project) if rows else {}
            by_sender: dict[tuple[str, str], list[_Workload]] = defaultdict(list)
            for workload in traffic.values():
                by_sender[workload.environment, workload.source].append(workload)
            for incident in (row._asdict() for row in rows):
                own, ids = by_sender[incident["environment"], incident["first_source"]], set()
                if not is_sender_wide(incident["cause"]):
                    ids = self._workload_ids(connection, incident, own)
                    own = [traffic[id] for id in ids if id in traffic]
                inputs[incident["id"]] = _inputs(incident, own)
                if (workloads := msgspec.json.encode(sorted(ids)).decode()) != (incident["workloads"] or "[]"):
                    new_workloads.append({"name": project, "incident": incident["id"], "workloads": workloads})
                    incident["workloads"] = workloads
                latest_us = max((each.last_us for each in own), default=0)
                is_plain = not (incident["episodes"] or can_have_stopped(incident["first_seen_us"], latest_us))
                if is_plain or inputs[incident["id"]] == before.get(incident["id"]):
                    continue
                if _outline(incident | reviewed(connection, project, incident)) != _outline(incident):
                    changed.append(incident["id"])
        if new_workloads:
            self._save(project, new_workloads, [])
        for start in range(0, len(changed), _STEP):
            self._save(project, [], changed[start : start + _STEP])
        self._inputs[project] = inputs

    def _save(self, project: str, workloads: list[dict[str, str]], changed: list[str]) -> None:
        """Works each changed incident out again under the lock, since findings may have come meanwhile."""
        its = incidents.c.project == project
        with self._store.write() as connection:
            if not project_exists(connection, project):
                return
            lock_project(connection, project)
            if workloads:
                connection.execute(_SET_WORKLOADS, workloads)
            for row in connection.execute(select(incidents).where(its, incidents.c.id.in_(changed))).all():
                values = reviewed(connection, project, row._asdict())
                connection.execute(update(incidents).where(its, incidents.c.id == row.id), values)
            touch_project(connection, project)

    def _workload_ids(self, connection: Connection, incident: dict[str, Any], others: list[_Workload]) -> set[int]:
        """The ids of an incident's workload: its own, and those that an edit or a tenant's name gives it."""
        ids = set(workloads_of(incident))
        unseen = [
            each
            for each in others
            if each.requests >= MIN_REQUESTS and each.id not in ids and (incident["id"], each.id) not in self._compared
        ]
        if ids and not unseen:
            return ids
        loader = Loader(connection, incident["project"], depth=1)
        latest = _LATEST.where(findings.c.project == loader.bulk.project, findings.c.incident_id == incident["id"])
        row = connection.execute(latest).first()
        if row is None or not (request := loader.snapshot(Position(row.time_us, row.tiebreak))):
            return ids
        self._compared.update((incident["id"], each.id) for each in unseen)
        samples = {each.id: _first_request(connection, loader, each) for each in unseen}
        ids.update(id for id, sample in samples.items() if sample and is_same_workload(request, sample))
        return {*ids, row.workload, workload_id(request)}


def _workloads(connection: Connection, project: str) -> dict[int, _Workload]:
    columns = workload_rollups.c
    totals = select(
        columns.workload,
        func.max(columns.environment).label("environment"),
        func.max(columns.source).label("source"),
        func.min(columns.bucket_us).label("first_us"),
        func.max(columns.bucket_us).label("last_us"),
        func.sum(columns.requests).cast(BigInteger).label("requests"),
    )
    rows = fetch(connection, totals.where(columns.project == project).group_by(columns.workload))
    return {row.workload: _Workload._make(row) for row in rows}


def _first_request(connection: Connection, loader: Loader, workload: _Workload) -> Snapshot | None:
    position = verdicts.c["time_us", "tiebreak"]
    first = select(*position).order_by(*position).limit(1)
    first = first.where(verdicts.c.project == loader.bulk.project, verdicts.c.workload == workload.id)
    row = connection.execute(first.where(position[0].between(workload.first_us, workload.last_us + SLOT_US))).first()
    return loader.snapshot(Position(*row)) if row else None


def _inputs(incident: dict[str, Any], workloads: list[_Workload]) -> object:
    """Changes whenever the incident's episodes may. Requests long after it was resolved no longer matter."""
    horizon_us = incident["last_seen_us"] + RATE_WINDOW_US
    is_settled = incident["state"] == "resolved" and any(each.last_us > horizon_us for each in workloads)
    return (
        incident["findings"],
        incident["lost_usd"],
        incident["state"],
        None if is_settled else sum(each.requests for each in workloads),
    )


def _outline(incident: dict[str, Any]) -> object:
    """What is worth a write. The totals of the last episode are not, since they are read from the incident's."""
    return incident["state"], episodes_of(incident)
