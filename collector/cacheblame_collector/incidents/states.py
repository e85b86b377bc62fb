"""Resolving, muting and reopening an incident."""

from typing import Any, Literal

import msgspec
from sqlalchemy import Row, select, update

from cacheblame.model.snapshot import Microseconds
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.projects import lock_project, touch_project
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import incidents
from cacheblame_collector.incidents.episodes import reviewed
from cacheblame_collector.queries.references import find_incident
from cacheblame_detector.grouping import State

NewState = Literal["open", "resolved", "muted"]


class Decision(msgspec.Struct, frozen=True):
    """The columns of an incident that people set."""

    state: State
    resolved_us: Microseconds | None = None
    reopened_us: Microseconds | None = None


def set_state(store: Store, project: str | None, incident_id: str, state: NewState | Decision) -> Decision | None:
    """Returns the decision that it replaced, which undoes the change if it is set again. None if nothing changed.

    A resolved incident regresses when a finding later than this moment arrives. Raises `NotFoundError`.
    """
    with store.write() as connection:
        found = find_incident(connection, project, incident_id)
        lock_project(connection, found.project)
        this = (incidents.c.project == found.project, incidents.c.id == found.id)
        row = connection.execute(select(incidents).where(*this)).first()
        if row is None or row.state == state:
            return None
        values = msgspec.structs.asdict(state if isinstance(state, Decision) else _decision(row, state))
        values |= reviewed(connection, row.project, row._asdict() | values)
        connection.execute(update(incidents).where(*this), values)
        touch_project(connection, row.project)
    return Decision(row.state, row.resolved_us, row.reopened_us)


def _decision(row: Row[Any], state: NewState) -> Decision:
    if state != "open":
        return Decision(state, resolved_us=now_us() if state == "resolved" else None)
    # Ending a mute is no claim that the fault is still there, so the incident may then resolve by itself.
    return Decision(
        state, reopened_us=row.last_seen_us if row.state == "muted" else max(now_us(), row.last_seen_us + 1)
    )
