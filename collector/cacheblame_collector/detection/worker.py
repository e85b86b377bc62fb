"""Judges the requests that wait. A step is worked out without the project's lock, and then committed under it."""

from collections.abc import Callable, Sequence
from functools import partial

from sqlalchemy import func, select

from cacheblame.model.snapshot import Position
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import unpack_depths
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.projects import project_exists
from cacheblame_collector.db.rows import IndexEntry
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import END_OF_TIME_US, pending, projects
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.claims import claim, release
from cacheblame_collector.detection.history import Lookup, checksums_now
from cacheblame_collector.detection.invalidation import dependents
from cacheblame_collector.detection.judging import Step, Task, judge_task
from cacheblame_collector.detection.verdicts import queue, record, stored_verdicts
from cacheblame_collector.incidents.review import IncidentReview

_STEP = 2_000
_FIRST_WAITING = select(func.min(pending.c.time_us)).where(pending.c.project == projects.c.project).scalar_subquery()
_WAITING = select(projects.c.project).where(_FIRST_WAITING.is_not(None))


def judge_pending(store: Store, judge: Callable[[Task], Step] | None = None) -> int:
    """Takes one step in each project that has work for this collector. Returns how many requests it judged."""
    judged = 0
    for name in _waiting_projects(store):
        if task := Task(name, 0, END_OF_TIME_US, _STEP) if store.path else claim(store, name, _STEP):
            judged += commit_step(store, name, (judge or partial(judge_task, store))(task))
    return judged


def judge_all(store: Store) -> None:
    """Until nothing waits, whatever other collectors have claimed. Then it brings the incidents up to date."""
    while names := _waiting_projects(store):
        for name in names:
            commit_step(store, name, judge_task(store, Task(name, 0, END_OF_TIME_US, _STEP)))
    IncidentReview(store).step()


def commit_step(store: Store, name: str, step: Step) -> int:
    """Commits a step's verdicts and its progress together. Returns the number of its requests."""
    with store.write(durable=False) as connection:
        if step.done and project_exists(connection, name):
            with project_transaction(store, connection, name) as transaction:
                if transaction.project.index_version == step.index_version:
                    record(transaction, step.judgments)
                    _dequeue(transaction, step.done, step.unsettled)
                else:
                    _commit_overtaken(transaction, step)
        if not store.path:
            release(store, connection, name)
    return len(step.done)


def _commit_overtaken(transaction: ProjectTransaction, step: Step) -> None:
    """Commits a step during which requests were replaced or deleted, or were judged by another collector.

    A verdict that rests on what has changed is stored all the same, and its request stays in the queue. That puts
    its index entries in place, which do not depend on the verdict, so the next step ends the matter.
    """
    bulk = transaction.bulk
    rows = bulk.select(tables.requests, (*POSITION, "body_checksum"), POSITION, [each.position for each in step.done])
    stored = {IndexEntry(Position(time_us, tiebreak), checksum) for time_us, tiebreak, checksum in rows}
    verdicts = stored_verdicts(bulk, [each.position for each in stored])
    judgments = [
        each for each in step.judgments if each.entry in stored and each.earlier == verdicts.get(each.entry.position)
    ]
    dropped = {each.entry for each in step.judgments}.difference(each.entry for each in judgments)
    depths = {each.entry.position: unpack_depths(each.verdict.lookups) for each in judgments}
    new_entries = [Lookup(key, *at) for at, keys in depths.items() if at not in verdicts for key in keys if key >= 0]
    unsettled = dependents(bulk, new_entries).difference(depths)
    record(transaction, judgments)
    checksums = checksums_now(bulk, depths)
    unsettled.update(each.entry.position for each in judgments if each.read_checksum != checksums[each.entry.position])
    _dequeue(transaction, list(stored.intersection(step.done) - dropped), unsettled)


def _dequeue(transaction: ProjectTransaction, done: Sequence[IndexEntry], unsettled: set[Position]) -> None:
    transaction.bulk.delete(pending, [position for position, _ in done if position not in unsettled])
    queue(transaction, unsettled)


def _waiting_projects(store: Store) -> Sequence[str]:
    with store.read() as connection:
        return connection.scalars(_WAITING).all()
