"""Judges the requests that wait, in order of position. A step commits its verdicts and its progress together."""

import logging
import time
from collections.abc import Collection

from sqlalchemy import BigInteger, bindparam, cast, delete, extract, func, or_, select, tuple_
from sqlalchemy.exc import SQLAlchemyError

from cacheblame.model.events import Limits
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.projects import decode_limits, update_project
from cacheblame_collector.db.rows import IndexEntry
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import pending, projects
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.history import Lookup, StoredHistory
from cacheblame_collector.detection.invalidation import dependents
from cacheblame_collector.detection.verdicts import Judgment, queue, record, stored_verdicts
from cacheblame_detector.baseline.index_keys import index_keys, likely_keys
from cacheblame_detector.results import Verdict

LEASE_US = 3_000_000

_STEP = 1_000
_STEP_SECONDS = 0.5  # ingest waits for a step to end
_QUEUE = """FROM (SELECT time_us, tiebreak, (
    SELECT body_checksum FROM requests AS r
    WHERE r.project = :project AND r.time_us = p.time_us AND r.tiebreak = p.tiebreak
) AS body_checksum FROM pending AS p WHERE project = :project ORDER BY time_us, tiebreak LIMIT {}) AS queue"""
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
        with store.write() as connection, project_transaction(store, connection, name) as transaction:
            judged += _judge_step(transaction) if store.path else _judge_under_lease(transaction)
    return judged


def judge_all(store: Store) -> None:
    """Until nothing waits, whoever holds the leases."""
    while True:
        with store.read() as connection:
            names = connection.scalars(_WAITING).all()
        if not names:
            return
        for name in names:
            with store.write() as connection, project_transaction(store, connection, name) as transaction:
                _judge_step(transaction)


def _judge_step(transaction: ProjectTransaction) -> int:
    waiting = sorted(transaction.bulk.entries(IndexEntry, _QUEUE.format(_STEP), [(0,)])[0])
    if not waiting:
        return 0
    done, unsettled = judge_requests(transaction, waiting)
    time_us, tiebreak = waiting[done - 1].position
    transaction.connection.execute(
        _DEQUEUE, {"name": transaction.name, "last_time_us": time_us, "last_tiebreak": tiebreak}
    )
    if unsettled:
        queue(transaction, unsettled.difference(entry.position for entry in waiting[:done]))
    return done


def judge_requests(transaction: ProjectTransaction, waiting: list[IndexEntry]) -> tuple[int, set[Position]]:
    """Judges from the start of a sorted list until time is up. Returns how many, and whose verdicts they may alter."""
    # Asked around this step, so that old history, and traffic before one request from the future, are not all late.
    [(before_us, after_us)] = transaction.bulk.query(
        f"{_NEIGHBOURS} FROM ({transaction.bulk.given(int)}) AS given", [waiting[-1].position]
    )
    judged_until_us, pruned_until_us = -1 if before_us is None else before_us, transaction.project.pruned_until_us
    earlier = stored_verdicts(
        transaction, [entry.position for entry in waiting if entry.position.time_us <= judged_until_us]
    )
    loader = Loader(transaction.connection, transaction.name, depth=5)
    snapshots = loader.load(waiting)
    history = StoredHistory(loader, judged_until_us)
    history.prefetch((entry.position, _likely_keys(snapshot)) for entry, snapshot in snapshots.items())
    limits, deadline = decode_limits(transaction.project.limits), time.monotonic() + _STEP_SECONDS
    judgments: list[Judgment] = []
    late: list[Lookup] = []
    latest: dict[int, Position] = {}  # of the other entries, the one that a later verdict would have met first
    done = 0
    for entry in waiting:
        done += 1
        old = earlier.get(entry.position)
        if old and old.baseline_time_us is not None and old.baseline_time_us <= pruned_until_us:
            continue  # its verdict rests on more than is left to judge by
        judgments.append(_judge(transaction, entry, snapshots[entry], history, limits))
        if not old:
            keys = [key for key in judgments[-1].depths if key >= 0]
            history.add(entry, keys)
            if entry.position.time_us <= judged_until_us:
                late += [Lookup(key, *entry.position) for key in keys]
            elif after_us is not None:
                latest.update(dict.fromkeys(keys, entry.position))
        if time.monotonic() > deadline:
            break
    unsettled = dependents(transaction.bulk, late + [Lookup(key, *position) for key, position in latest.items()])
    record(transaction, judgments, earlier)
    return done, unsettled


def _judge(
    transaction: ProjectTransaction, entry: IndexEntry, snapshot: Snapshot, history: StoredHistory, limits: Limits
) -> Judgment:
    consulted = history.start_request(entry.position)
    listed: Collection[int] = ()
    verdict, error = _NO_VERDICT, None
    try:
        listed = index_keys(snapshot)
        verdict = transaction.store.detector.judge(snapshot, history, limits)
    except SQLAlchemyError:
        raise
    except Exception as fault:
        log.exception("Set aside request %r of project %r", snapshot.id, transaction.name)
        error = f"{type(fault).__name__}: {fault}"[:500].encode(errors="replace").decode()
    depths = dict.fromkeys(listed, 0)
    for key, depth in consulted.items():
        depths[key if key in listed else ~key] = depth
    return Judgment(entry, snapshot, verdict, depths, error)


def _likely_keys(snapshot: Snapshot) -> set[int]:
    try:
        return likely_keys(snapshot)
    except Exception:  # `_judge` will meet the same fault, and set the request aside
        log.exception("Could not tell the index keys of request %r", snapshot.id)
        return set()


def _judge_under_lease(transaction: ProjectTransaction) -> int:
    """The lease is read under the project's lock, so a collector that has lost it cannot write a verdict."""
    now_us = transaction.connection.execute(select(_DATABASE_NOW_US)).scalar_one()
    holder = transaction.project.lease_holder
    if holder not in (None, transaction.store.name) and transaction.project.lease_until_us > now_us:
        return 0
    judged = _judge_step(transaction)
    # Once the queue is empty the next step is for whoever ingests, who has those requests in memory.
    if transaction.connection.scalar(_WAITING.where(projects.c.project == transaction.name)) is not None:
        update_project(
            transaction.connection,
            transaction.name,
            lease_holder=transaction.store.name,
            lease_until_us=now_us + LEASE_US,
        )
    elif holder:
        update_project(transaction.connection, transaction.name, lease_holder=None)
    return judged
