"""Resolving, muting and reopening an incident."""

from typing import Literal

from sqlalchemy import select, update

from cacheblame_collector.clock import now_us
from cacheblame_collector.db.projects import lock_project, touch_project
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import incidents
from cacheblame_collector.incidents.episodes import reviewed
from cacheblame_collector.queries.references import find_incident

NewState = Literal["open", "resolved", "muted"]


def set_state(store: Store, project: str | None, incident_id: str, state: NewState) -> None:
    """A resolved incident regresses when a finding later than this moment arrives. Raises `NotFoundError`."""
    with store.write() as connection:
        found = find_incident(connection, project, incident_id)
        lock_project(connection, found.project)
        this = (incidents.c.project == found.project, incidents.c.id == found.id)
        if row := connection.execute(select(incidents).where(*this, incidents.c.state != state)).first():
            # Ending a mute is no claim that the fault is still there, so the incident may then resolve by itself.
            reopened_us = row.last_seen_us if row.state == "muted" else max(now_us(), row.last_seen_us + 1)
            values = {
                "state": state,
                "resolved_us": now_us() if state == "resolved" else None,
                "reopened_us": reopened_us if state == "open" else None,
            }
            values |= reviewed(connection, row.project, row._asdict() | values)
            connection.execute(update(incidents).where(*this), values)
            touch_project(connection, row.project)
