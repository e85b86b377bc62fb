"""The record of alerts and their deliveries."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from sqlalchemy import insert, select, tuple_, update
from sqlalchemy.exc import IntegrityError

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.alerts.messages import Alert, Target
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import alerts, deliveries, incidents


class Delivery(msgspec.Struct, frozen=True):
    target: Target
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None  # of the last attempt
    next_attempt: str | None = None


class LoggedAlert(Alert, frozen=True, kw_only=True):
    deliveries: list[Delivery]


def record_alert(
    store: Store,
    alert: Alert,
    outbox: Iterable[Delivery],
    *,
    sequence: int,
    raised_us: int,
    **incident_columns: int | None,
) -> bool:
    """False if another collector was first."""
    key = {"project": alert.project, "incident_id": alert.incident_id, "sequence": sequence}
    its_incident = update(incidents).where(incidents.c.project == alert.project, incidents.c.id == alert.incident_id)
    rows = [
        key | {"target": each.target, "state": each.state, "attempts": each.attempts, "error": each.error}
        for each in outbox
    ]
    try:
        with store.write() as connection:
            body = msgspec.json.encode(alert).decode()
            connection.execute(insert(alerts).values(**key, event=alert.event, raised_us=raised_us, body=body))
            connection.execute(insert(deliveries).values(due_us=raised_us), rows)
            connection.execute(its_incident.values(alert_sequence=sequence, **incident_columns))
    except IntegrityError:
        return False
    return True


def logged_alerts(
    store: Store, project: str | None, limit: int, before_us: int | None = None
) -> tuple[list[LoggedAlert], int | None]:
    """The latest first, and the `before_us` of the next page."""
    query = select(alerts).order_by(alerts.c.raised_us.desc()).limit(limit + 1)
    if project is not None:
        query = query.where(alerts.c.project == project)
    if before_us is not None:
        query = query.where(alerts.c.raised_us < before_us)
    with store.read() as connection:
        rows = connection.execute(query).all()
        outboxes: dict[tuple[object, ...], list[Delivery]] = {row[:3]: [] for row in rows}
        theirs = tuple_(*deliveries.c["project", "incident_id", "sequence"]).in_(outboxes)
        for row in connection.execute(select(deliveries).where(theirs).order_by(deliveries.c.target)):
            due = rfc3339(row.due_us) if row.state == "pending" else None
            outboxes[row[:3]].append(Delivery(row.target, row.state, row.attempts, row.error, due))
    page = [LoggedAlert(**msgspec.json.decode(row.body), deliveries=outboxes[row[:3]]) for row in rows[:limit]]
    return page, rows[limit - 1].raised_us if len(rows) > limit else None
