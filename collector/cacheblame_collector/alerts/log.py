"""The record of alerts and their deliveries."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import asdict
from sqlalchemy import Connection, insert, select, tuple_

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.alerts.messages import Alert, Target
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import alerts, deliveries


class Delivery(msgspec.Struct, frozen=True):
    target: Target
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None  # of the last attempt
    next_attempt: str | None = None


class LoggedAlert(Alert, frozen=True, kw_only=True):
    deliveries: list[Delivery]
    summed_up: bool = False  # it goes out as part of a summary, and has no deliveries of its own


def pending_deliveries(targets: Iterable[Target]) -> list[Delivery]:
    return [Delivery(target, "pending", 0, None) for target in targets]


def record_alert(
    connection: Connection, alert: Alert, outbox: Sequence[Delivery], sequence: int, raised_us: int
) -> None:
    """An alert without an outbox is held for the next summary."""
    key = {"project": alert.project, "incident_id": alert.incident_id, "sequence": sequence}
    body, storm = msgspec.json.encode(alert).decode(), None if outbox else "held"
    connection.execute(
        insert(alerts), key | {"event": alert.event, "raised_us": raised_us, "body": body, "storm": storm}
    )
    for each in outbox:
        outcome = {"target": each.target, "state": each.state, "attempts": each.attempts, "error": each.error}
        connection.execute(insert(deliveries), key | outcome | {"due_us": raised_us})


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
    page = [
        LoggedAlert(
            **asdict(msgspec.json.decode(row.body, type=Alert)), deliveries=outboxes[row[:3]], summed_up=bool(row.storm)
        )
        for row in rows[:limit]
    ]
    return page, rows[limit - 1].raised_us if len(rows) > limit else None
