"""Resolving, muting and reopening an incident."""

from typing import Literal

from sqlalchemy import update

from cacheblame_collector.clock import now_us
from cacheblame_collector.db.projects import lock_project
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import incidents
from cacheblame_collector.queries.references import find_incident

NewState = Literal["open", "resolved", "muted"]


def set_state(store: Store, project: str | None, incident_id: str, state: NewState) -> None:
    """A resolved incident regresses when a finding later than this moment arrives. Raises `NotFoundError`."""
    with store.write() as connection:
        found = find_incident(connection, project, incident_id)
        lock_project(connection, found.project)
        this = (incidents.c.project == found.project, incidents.c.id == found.id)
        values = {"state": state, "resolved_us": now_us() if state == "resolved" else None}
        connection.execute(update(incidents).where(*this, incidents.c.state != state), values)
