"""Judges stored traffic again: on request, and in the background after an upgrade.

Requests are taken in order of position and in short steps, so ingest goes on meanwhile. No alert comes of it.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, exists, select, tuple_, update

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db.outages import faults_logged
from cacheblame_collector.db.projects import (
    lock_project,
    project_exists,
    project_names,
    read_project,
    touch_project,
    update_project,
)
from cacheblame_collector.db.requests import Stored, load_requests, price
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import findings, incident_moves, incidents, projects, requests, verdicts
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.judging import judge_requests
from cacheblame_collector.detection.verdicts import queue, record, reindex, stored_verdicts
from cacheblame_collector.incidents.moves import finish_moves
from cacheblame_collector.incidents.review import IncidentReview
from cacheblame_collector.maintenance.tags import list_tags
from cacheblame_detector.baseline.index_keys import IndexKeys
from cacheblame_detector.results import DETECTOR_VERSION

_STEP = 300
_SET_COST = update(requests).where(
    requests.c.project == bindparam("name"),
    requests.c.time_us == bindparam("time"),
    requests.c.tiebreak == bindparam("order"),
)

log = logging.getLogger(__name__)


@dataclass
class Rejudged:
    rejudged_requests: int = 0
    repriced_requests: int = 0


def rejudge(store: Store, project: str | None = None) -> Rejudged:
    """Prices and judges every request again, with the store's detector."""
    counts = Rejudged()
    for name in project_names(store):
        if project in (None, name):
            for _ in _rejudge_project(store, name, counts):
                pass
    return counts


def reprice(store: Store, project: str | None = None) -> int:
    """Judges again only the requests whose cost changes, and returns how many. A known cost never becomes unknown."""
    changed = 0
    for name in project_names(store):
        for positions in _positions(store, name) if project in (None, name) else ():
            with store.write() as connection, project_transaction(store, connection, name) as transaction:
                repriced = _reprice(transaction, load_requests(transaction, positions), keep_known=True)
                _judge_again(transaction, repriced)
                changed += len(repriced)
    return changed


class Upgrade:
    """Brings the verdicts of an older detector up to date. After a restart it skips what was done."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._steps: Iterator[int] = iter(())

    def step(self) -> int:
        """Returns 0 when no project is behind."""
        if done := next(self._steps, 0):
            return done
        self._steps = self._remaining()  # also after a step has failed, which ends its generator
        return next(self._steps, 0)

    def _remaining(self) -> Iterator[int]:
        with self._store.read() as connection:
            behind = select(projects.c.project).where(projects.c.detector_version < DETECTOR_VERSION)
            names = connection.scalars(behind).all()
        for name in names:
            log.info("Judging project %r again with the new detector. Its alerts wait until that is done.", name)
            yield from _rejudge_project(self._store, name, counts := Rejudged(), only_outdated=True)
            log.info("Judged %d requests of project %r again", counts.rejudged_requests, name)


def _rejudge_project(store: Store, name: str, counts: Rejudged, *, only_outdated: bool = False) -> Iterator[int]:
    """Yields after each transaction."""
    with store.read() as connection:
        lacks_tags = project_exists(connection, name) and read_project(connection, name).detector_version == 1
    for positions in _positions(store, name) if lacks_tags else ():
        with store.write() as connection:
            if not project_exists(connection, name):
                return
            list_tags(store, connection, name, positions)
        yield len(positions)
    for positions in _positions(store, name, only_outdated=only_outdated):
        with store.write() as connection:
            if not project_exists(connection, name):
                return
            with project_transaction(store, connection, name) as transaction:
                stored = load_requests(transaction, positions)
                counts.repriced_requests += len(_reprice(transaction, stored))
                counts.rejudged_requests += _judge_again(transaction, stored)
            _end_alerts_quietly(connection, name)
        yield len(positions)
    with store.write() as connection:
        if project_exists(connection, name):
            lock_project(connection, name)
            finish_moves(store, connection, name)
            _end_alerts_quietly(connection, name)
            update_project(connection, name, detector_version=DETECTOR_VERSION)
            touch_project(connection, name)
    IncidentReview(store).review(name)
    yield 1


def _positions(store: Store, name: str, *, only_outdated: bool = False) -> Iterator[list[Position]]:
    table = verdicts if only_outdated else requests
    position = table.c["time_us", "tiebreak"]
    chosen = select(*position).where(table.c.project == name).order_by(*position).limit(_STEP)
    if only_outdated:
        chosen = chosen.where(verdicts.c.detector_version < DETECTOR_VERSION)
    positions = [Position(-1, 0)]
    while True:
        with store.read() as connection:
            positions = [Position(*row) for row in connection.execute(chosen.where(tuple_(*position) > positions[-1]))]
        if not positions:
            return
        yield positions


def _reprice(transaction: ProjectTransaction, stored: Sequence[Stored], *, keep_known: bool = False) -> list[Stored]:
    """Returns the requests whose cost has changed."""
    changed, costs = [], []
    for request in stored:
        row, snapshot = request
        cost_usd = price(transaction, snapshot)
        if cost_usd != row.cost_usd and not (keep_known and cost_usd is None):
            transaction.totals.request(row, snapshot, -1)
            transaction.totals.request(replace(row, cost_usd=cost_usd), snapshot, 1)
            costs.append({"name": transaction.name, "time": row.time_us, "order": row.tiebreak, "cost_usd": cost_usd})
            changed.append(request)
    if costs:
        transaction.connection.execute(_SET_COST, costs)
    return changed


def _judge_again(transaction: ProjectTransaction, stored: Sequence[Stored]) -> int:
    """Judges here and now, since a collector that is running may have other prices. Skips what still waits."""
    judged = stored_verdicts(transaction.bulk, [row.position for row, _ in stored])
    keys = {row.entry: _index_keys(snapshot) for row, snapshot in stored if row.position in judged}
    # Requests that arrived since the upgrade were judged without these entries. The older ones have yet to come.
    unsettled = stored_verdicts(transaction.bulk, reindex(transaction, judged, keys))
    queue(transaction, [each for each, verdict in unsettled.items() if verdict.detector_version == DETECTOR_VERSION])
    transaction.rejudging = True
    waiting = list(keys)
    while waiting:
        detector = transaction.store.detector
        step = judge_requests(transaction.connection, transaction.name, transaction.project, detector, waiting)
        record(transaction, step.judgments)  # none of them is new, so no other verdict can change
        del waiting[: len(step.done)]
    return len(keys)


def _index_keys(snapshot: Snapshot) -> set[int]:
    with faults_logged("Could not tell the index keys of request %r", snapshot.id):
        return IndexKeys(snapshot).listed()
    return set()  # judging will meet the same fault, and set the request aside


def _end_alerts_quietly(connection: Connection, name: str) -> None:
    """An incident whose findings were judged away has not recovered. One that has moved is first inherited from."""
    alerted = exists().where(
        findings.c.project == name,
        findings.c.incident_id == incidents.c.id,
        findings.c.time_us >= incidents.c.alerted_since_us,
    )
    moving = exists().where(
        incident_moves.c.project == name, incident_moves.c.old_id == incidents.c.id, ~incident_moves.c.finished
    )
    firing = update(incidents).where(incidents.c.project == name, incidents.c.alerted_episode.is_not(None))
    connection.execute(firing.where(~alerted, ~moving).values(alerted_episode=None))
