"""Deletes a conversation or a project on request. Unlike retention, this takes them out of the totals too."""

import time

from sqlalchemy import ColumnElement, Connection, delete, func, or_, select, update

from cacheblame.model.snapshot import Position
from cacheblame_collector.db.projects import lock_project
from cacheblame_collector.db.requests import load_requests, remove_requests
from cacheblame_collector.db.sqlite import empty_log
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import (
    budget_events,
    conversations,
    event_occurrences,
    findings,
    incidents,
    metadata,
    projects,
    requests,
)
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.events import OCCURRENCE_KEY, replace_occurrences

_STEP = 1_000
_ERASE_SECONDS = 5
_KEPT_FOR_INCIDENT = incidents.c["kept_conversation", "kept_baseline_conversation"]
_MENTIONS = (
    conversations.c.id,
    budget_events.c.conversation,
    findings.c.kept_baseline_conversation,
    *_KEPT_FOR_INCIDENT,
)


def exists(store: Store, project: str, conversation: str | None = None) -> bool:
    """Whether there is anything to delete."""
    columns, name = ((projects.c.project,), project) if conversation is None else (_MENTIONS, conversation)
    queries = (select(each).where(each.table.c.project == project, each == name).limit(1) for each in columns)
    with store.read() as connection:
        return bool(name) and any(connection.execute(query).first() for query in queries)


def delete_conversation(store: Store, project: str, conversation: str) -> int:
    """Returns how many requests it had. Those of other conversations that built on them are judged again."""
    if not exists(store, project, conversation):
        return 0
    deleted = _remove_in_steps(store, project, requests.c.conversation == conversation)
    with store.write() as connection:
        with project_transaction(store, connection, project) as transaction:
            its = (
                event_occurrences.c.project == project,
                event_occurrences.c.reported > 0,
                event_occurrences.c.conversation == conversation,
            )
            keys = connection.execute(select(*event_occurrences.c[OCCURRENCE_KEY]).where(*its))
            replace_occurrences(transaction, list(map(tuple, keys)), [])
            # These are the requests that came meanwhile.
            while removed := _remove_latest(transaction, requests.c.conversation == conversation):
                deleted += removed
        connection.execute(
            delete(conversations).where(conversations.c.project == project, conversations.c.id == conversation)
        )
        _drop_kept_diffs(connection, project, conversation)
    return deleted


def delete_project(store: Store, project: str) -> int:
    """Returns how many requests it had. Its limits, incidents and alerts go too; its keys stay."""
    if not exists(store, project):
        return 0
    deleted = _remove_in_steps(store, project)
    with store.write() as connection:
        lock_project(connection, project)
        for table in reversed(metadata.sorted_tables):
            if "project" in table.c:
                rows = connection.execute(delete(table).where(table.c.project == project)).rowcount
                deleted += rows if table is requests else 0
    return deleted


def erase_deleted(store: Store) -> bool:
    """Whether what was deleted is now gone from the database's files too. Writers are not held up meanwhile.

    SQLite keeps it while a reader that started before the deletion is open, and PostgreSQL until a vacuum.
    """
    if not store.path:
        return False
    deadline = time.monotonic() + _ERASE_SECONDS
    while not empty_log(store.path):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True


def _drop_kept_diffs(connection: Connection, project: str, conversation: str) -> None:
    """A diff that retention kept describes both its requests, which may be of two conversations."""
    connection.execute(
        update(findings).where(findings.c.project == project, findings.c.kept_baseline_conversation == conversation),
        {"kept_diff": None, "kept_baseline_conversation": None},
    )
    quoted = or_(*(column == conversation for column in _KEPT_FOR_INCIDENT))
    connection.execute(
        update(incidents).where(incidents.c.project == project, quoted),
        dict.fromkeys(("kept_finding", *_KEPT_FOR_INCIDENT.keys())),
    )


def _remove_in_steps(store: Store, project: str, *conditions: ColumnElement[bool]) -> int:
    """Other writers get their turn between steps, and each step leaves the totals right."""
    with store.read() as connection:
        stored = connection.execute(select(func.count()).where(requests.c.project == project, *conditions)).scalar_one()
    deleted = 0
    for _ in range(0, stored, _STEP):
        with store.write() as connection, project_transaction(store, connection, project) as transaction:
            deleted += _remove_latest(transaction, *conditions)
    return deleted


def _remove_latest(transaction: ProjectTransaction, *conditions: ColumnElement[bool]) -> int:
    """The latest go first, because fewer verdicts rest on them."""
    latest = select(requests.c.time_us, requests.c.tiebreak).where(requests.c.project == transaction.name, *conditions)
    rows = transaction.connection.execute(latest.order_by(requests.c.time_us.desc()).limit(_STEP))
    positions = [Position(*row) for row in rows]
    remove_requests(transaction, load_requests(transaction, positions))
    return len(positions)
