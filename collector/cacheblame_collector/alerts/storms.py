"""Keeps a storm of incidents to a few messages. The costliest are sent, and the rest are held and summed up."""

from collections import Counter

import msgspec
from sqlalchemy import Connection, func, select, update

from cacheblame.parsing.times import DAY_US, MINUTE_US
from cacheblame_collector.alerts.log import pending_deliveries, record_alert
from cacheblame_collector.alerts.messages import Alert, Event, page_link, project_alert
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.db.tables import alerts
from cacheblame_detector.formatting import counted, loss
from cacheblame_detector.summary import known_sum

_WINDOW_US = 15 * MINUTE_US
_MAX_SENT = 4  # of one project in a window. Recoveries are counted apart.
_LISTED = 5
_KINDS: dict[bool, tuple[Event, ...]] = {False: ("opened", "regressed"), True: ("recovered",)}


class Allowance:
    """How many more of a project's alerts may be sent by themselves. Make it with the project locked."""

    def __init__(self, connection: Connection, project: str, now_us: int) -> None:
        self._connection, self._project = connection, project
        recent = select(func.count()).where(alerts.c.project == project, alerts.c.raised_us > now_us - _WINDOW_US)
        # Held alerts count too, so a storm that goes on gets only summaries.
        self._left = {
            is_recovery: _MAX_SENT - connection.execute(recent.where(alerts.c.event.in_(events))).scalar_one()
            for is_recovery, events in _KINDS.items()
        }

    def admits(self, alert: Alert, sequence: int) -> bool:
        is_recovery = alert.event == "recovered"
        if self._left[is_recovery] <= 0 or (is_recovery and self._was_held(alert.incident_id, sequence - 1)):
            return False
        self._left[is_recovery] -= 1
        return True

    def _was_held(self, incident_id: str, sequence: int) -> bool:
        """A receiver that never heard of an incident has no use for its recovery."""
        this = (alerts.c.project == self._project, alerts.c.incident_id == incident_id, alerts.c.sequence == sequence)
        return self._connection.scalar(select(alerts.c.storm).where(*this)) is not None


def summary_due_us(connection: Connection, alerting: Alerting, project: str, now_us: int) -> int | None:
    """When the held alerts are to be summed up: once no more come or after a minute, and once in a window at most."""
    recent = (alerts.c.project == project, alerts.c.raised_us > now_us - DAY_US)
    held = select(func.min(alerts.c.raised_us), func.max(alerts.c.raised_us)).where(*recent, alerts.c.storm == "held")
    first_us, last_us = connection.execute(held).one()
    if first_us is None:
        return None
    previous_us = connection.scalar(select(func.max(alerts.c.raised_us)).where(*recent, alerts.c.event == "summary"))
    gathered_us = min(last_us + int(alerting.settle_seconds * 1e6), first_us + MINUTE_US)
    return int(max(gathered_us, (previous_us or 0) + _WINDOW_US))


def _lost(held: list[Alert]) -> str:
    return loss(known_sum(alert.lost_usd for alert in held), sum(alert.unpriced_findings for alert in held))


def sum_up(connection: Connection, alerting: Alerting, project: str, now_us: int) -> None:
    """Call with the project locked."""
    is_held = (alerts.c.project == project, alerts.c.storm == "held")
    held = [msgspec.json.decode(body, type=Alert) for body in connection.scalars(select(alerts.c.body).where(*is_held))]
    held.sort(key=lambda alert: (alert.event == "recovered", -(alert.lost_usd or 0), alert.incident_id))
    events = Counter(alert.event for alert in held)
    losing = [alert for alert in held if alert.event != "recovered"]
    details = [f"{alert.event.capitalize()}: {alert.title}, {_lost([alert])} lost." for alert in held[:_LISTED]]
    if len(held) > _LISTED:
        details.append(f"And {counted(len(held) - _LISTED, 'other')}, with {_lost(held[_LISTED:])} lost.")
    summary = project_alert(
        "summary",
        project,
        ", ".join(f"{counted(count, 'more incident')} {event}" for event, count in events.items()),
        page_link(alerting.service_url, "/incidents", project),
        now_us,
        findings=sum(alert.findings for alert in losing),
        lost_usd=known_sum(alert.lost_usd for alert in losing) if losing else 0.0,
        usd_per_hour=known_sum(alert.usd_per_hour for alert in losing) if losing else 0.0,
        unpriced_findings=sum(alert.unpriced_findings for alert in losing),
        details=tuple(details),
    )
    record_alert(connection, summary, pending_deliveries(alerting.targets_of(project)), now_us, now_us)
    connection.execute(update(alerts).where(*is_held).values(storm="summed"))
