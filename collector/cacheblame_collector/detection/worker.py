"""Judges the requests that wait, in order of position. A step commits its verdicts and its progress together."""

import logging
import time
from collections.abc import Collection

from sqlalchemy import BigInteger, bindparam, cast, delete, extract, func, or_, select, tuple_
from sqlalchemy.exc import SQLAlchemyError

from cacheblame.model.events import Limits
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.cache import IndexEntry
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.projects import decode_limits, update_project
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import pending, projects
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.history import Lookup, Place, StoredHistory, dependents
from cacheblame_collector.detection.verdicts import Judgment, queue, record, stored_verdicts
from cacheblame_detector.baseline.index_keys import index_keys, likely_keys
from cacheblame_detector.results import Verdict

LEASE_US = 3_000_000

_STEP = 1_000
_STEP_SECONDS = 0.5  # ingest waits for a step to end
_QUEUE = """SELECT time_us, tiebreak, (
    SELECT stamp FROM requests AS r WHERE r.project = :project AND r.time_us = p.time_us AND r.tiebreak = p.tiebreak
) AS stamp FROM pending AS p WHERE project = :project ORDER BY time_us, tiebreak"""
_JUDGED = "FROM verdicts WHERE project = :project AND time_us"
_NEIGHBOURS = f"SELECT (SELECT max(time_us) {_JUDGED} <= c0), (SELECT min(time_us) {_JUDGED} > c0)"
_DEQUEUE = delete(pending).where(
    pending.c.project == bindparam("name"),
    tuple_(*pending.c[POSITION]) <= tuple_(*(bindparam(f"last_{name}", type_=BigInteger) for name in POSITION)),
)
_NO_VERDICT = Verdict()
_DATABASE_NOW_US = cast(extract("epoch", func.clock_timestamp()) * 1_000_000, BigInteger)  # collectors' clocks differ
_FIRST_WAITING = select(func.min(pending.c.time_us)).where(pending.c.project == projects.c.project).scalar_subquery()
_WAITING = select(projects.c.project).where(_FIRST_WAITING.is_not(None))
_WAITING_FOR_HOLDER = _WAITING.where(
    or_(
        projects.c.lease_holder.is_(None),
        projects.c.lease_holder == bindparam("holder"),
        projects.c.lease_until_us <= _DATABASE_NOW_US,
    )
)

log = logging.getLogger(__name__)


def judge_pending(store: Store) -> int:
    """One step for each project that no other collector is judging. Returns how many requests it judged."""
    with store.read() as connection:
        names = connection.scalars(_WAITING if store.path else _WAITING_FOR_HOLDER, {"holder": store.name}).all()
    judged = 0
    for name in names:
        with store.write() as connection, project_transaction(store, connection, name) as change:
            judged += _judge_step(change) if store.path else _judge_under_lease(change)
    return judged


def judge_all(store: Store) -> None:
    """Until nothing waits, whoever holds the leases."""
    while True:
        with store.read() as connection:
            names = connection.scalars(_WAITING).all()
        if not names:
            return
        for name in names:
            with store.write() as connection, project_transaction(store, connection, name) as change:
                _judge_step(change)


def _judge_step(change: ProjectTransaction) -> int:
    waiting = sorted(change.bulk.lists(f"{_QUEUE} LIMIT {_STEP}", (*POSITION, "stamp"), [(0,)])[0])
    if not waiting:
        return 0
    done, unsettled = judge_requests(change, waiting)
    time_us, tiebreak, _ = waiting[done - 1]
    change.connection.execute(_DEQUEUE, {"name": change.name, "last_time_us": time_us, "last_tiebreak": tiebreak})
    if unsettled:
        queue(change, unsettled.difference(filing[:2] for filing in waiting[:done]))
    return done


def judge_requests(change: ProjectTransaction, waiting: list[IndexEntry]) -> tuple[int, set[Place]]:
    """Judges from the start of a sorted list until time is up. Returns how many, and whose verdicts they may alter."""
    # Asked around this step, so that old history, and traffic before one request from the future, are not all late.
    [(before_us, after_us)] = change.bulk.query(f"{_NEIGHBOURS} FROM ({change.bulk.given(int)}) AS given", waiting[-1:])
    judged_until_us, pruned_until_us = -1 if before_us is None else before_us, change.project.pruned_until_us
    earlier = stored_verdicts(change, [filing[:2] for filing in waiting if filing[0] <= judged_until_us])
    snapshots = change.loader.filed(waiting)
    history = StoredHistory(change.loader, judged_until_us)
    history.prefetch((filing[:2], _likely_keys(snapshot)) for filing, snapshot in snapshots.items())
    limits, deadline = decode_limits(change.project.limits), time.monotonic() + _STEP_SECONDS
    judgments: list[Judgment] = []
    late: list[Lookup] = []
    latest: dict[int, Place] = {}  # of the other filings, the one that a later verdict would have met first
    done = 0
    for filing in waiting:
        done += 1
        old = earlier.get(filing[:2])
        if old and old.baseline_time_us is not None and old.baseline_time_us <= pruned_until_us:
            continue  # its verdict rests on more than is left to judge by
        judgments.append(_judge(change, filing, snapshots[filing], history, limits))
        if not old:
            keys = [key for key in judgments[-1].depths if key >= 0]
            history.file(filing, keys)
            if filing[0] <= judged_until_us:
                late += [(key, *filing[:2]) for key in keys]
            elif after_us is not None:
                latest.update(dict.fromkeys(keys, filing[:2]))
        if time.monotonic() > deadline:
            break
    unsettled = dependents(change.bulk, late + [(key, *place) for key, place in latest.items()])
    record(change, judgments, earlier)
    return done, unsettled


def _judge(
    change: ProjectTransaction, filing: IndexEntry, snapshot: Snapshot, history: StoredHistory, limits: Limits
) -> Judgment:
    consulted = history.begin(filing[:2])
    filed: Collection[int] = ()
    verdict, error = _NO_VERDICT, None
    try:
        filed = index_keys(snapshot)
        verdict = change.store.detector.judge(snapshot, history, limits)
    except SQLAlchemyError:
        raise
    except Exception as fault:
        log.exception("Set aside request %r of project %r", snapshot.id, change.name)
        error = f"{type(fault).__name__}: {fault}"[:500].encode(errors="replace").decode()
    depths = dict.fromkeys(filed, 0)
    for key, depth in consulted.items():
        depths[key if key in filed else ~key] = depth
    return Judgment(filing, snapshot, verdict, depths, error)


def _likely_keys(snapshot: Snapshot) -> set[int]:
    try:
        return likely_keys(snapshot)
    except Exception:  # only a hint: `_judge` deals with a snapshot that the detector cannot handle
        return set()


def _judge_under_lease(change: ProjectTransaction) -> int:
    """The lease is read under the project's lock, so a collector that has lost it cannot write a verdict."""
    now_us = change.connection.execute(select(_DATABASE_NOW_US)).scalar_one()
    holder = change.project.lease_holder
    if holder not in (None, change.store.name) and change.project.lease_until_us > now_us:
        return 0
    judged = _judge_step(change)
    # Once the queue is empty the next step is for whoever ingests, who has those requests in memory.
    if change.connection.scalar(_WAITING.where(projects.c.project == change.name)) is not None:
        update_project(change.connection, change.name, lease_holder=change.store.name, lease_until_us=now_us + LEASE_US)
    elif holder:
        update_project(change.connection, change.name, lease_holder=None)
    return judged
