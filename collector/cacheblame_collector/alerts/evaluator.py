"""Raises one alert for each incident that opens, regresses or recovers.

A project is looked at only when something in it has changed or a wait has run out, so an idle one costs nothing.
"""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from sqlalchemy import Connection, select, update

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.alerts.log import pending_deliveries, record_alert
from cacheblame_collector.alerts.messages import Alert, page_link
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.alerts.storms import Allowance, sum_up, summary_due_us
from cacheblame_collector.alerts.transitions import IncidentRow, Transition, Wait, transition
from cacheblame_collector.db.projects import lock_project, project_exists, project_revisions, touch_project
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import incidents
from cacheblame_collector.incidents.episodes import episodes_of
from cacheblame_collector.queries.fetching import fetch
from cacheblame_detector.episodes import describe

_STEP = 200  # alerts to a transaction
_WATCHED = select(*(column for column in incidents.c if column.name != "kept_finding")).where(
    incidents.c.owner != "expected",
    incidents.c.state != "muted",
    incidents.c.alerted_episode.is_not(None) | ((incidents.c.live_findings > 0) & (incidents.c.state != "resolved")),
)


class _Waiting(NamedTuple):
    wait: Wait
    revision: int  # the project's, when the wait began

    def due_us(self, revision: int) -> int | None:
        return None if self.wait.for_traffic and revision == self.revision else self.wait.until_us


@dataclass
class _Seen:
    """What the last look at a project found."""

    revision: int = -1
    due_us: int | None = None  # when the first wait runs out
    waits: dict[IncidentRow, _Waiting] = field(default_factory=dict)


class AlertEvaluator:
    def __init__(self, store: Store, alerting: Alerting) -> None:
        self._store = store
        self._alerting = alerting
        self._seen: dict[str, _Seen] = {}
        self._times = count()  # of the alerts: a microsecond apart, since the log is paged by them

    def review(self, now_us: int) -> int:
        """Returns how many alerts it raised."""
        self._times = count(now_us)
        raised = 0
        for project, revision in project_revisions(self._store).items():
            seen = self._seen.setdefault(project, _Seen())
            is_due = seen.revision != revision or (seen.due_us is not None and seen.due_us <= now_us)
            if is_due and self._alerting.targets_of(project):
                raised += self._review(project, revision, now_us)
        return raised

    def _review(self, project: str, revision: int, now_us: int) -> int:
        before, waits, changes = self._seen[project].waits, {}, []
        with self._store.read() as connection:
            for incident in fetch(connection, _WATCHED.where(incidents.c.project == project)):
                if (waiting := before.get(incident)) and (waiting.due_us(revision) or now_us + 1) > now_us:
                    waits[incident] = waiting
                elif isinstance(outcome := transition(connection, self._alerting, incident, now_us), Wait):
                    waits[incident] = _Waiting(outcome, revision)
                else:
                    changes.append((incident, outcome))
        changes.sort(key=lambda change: -(change[1].window.lost_usd or 0))
        raised = sum(self._raise(project, changes[at : at + _STEP], now_us) for at in range(0, len(changes), _STEP))
        times = [self._sum_up(project, now_us), *(each.due_us(revision) for each in waits.values())]
        self._seen[project] = _Seen(revision, min(filter(None, times), default=None), waits)
        return raised

    def _raise(self, project: str, changes: list[tuple[IncidentRow, Transition]], now_us: int) -> int:
        raised = 0
        with self._store.write() as connection:
            if not project_exists(connection, project):
                return 0
            lock_project(connection, project)
            allowance = Allowance(connection, project, now_us)
            for incident, change in changes:
                if _claim(connection, incident, change):
                    time_us, sequence = next(self._times), incident.alert_sequence + 1
                    alert = self._alert(incident, change, time_us)
                    targets = self._alerting.targets_of(project) if allowance.admits(alert, sequence) else {}
                    record_alert(connection, alert, pending_deliveries(targets), sequence, time_us)
                    raised += 1
            touch_project(connection, project)
        return raised

    def _sum_up(self, project: str, now_us: int) -> int | None:
        """Sends the summary of a storm if it is due. Otherwise it returns when it will be, if there is a storm."""
        with self._store.read() as connection:
            due_us = summary_due_us(connection, self._alerting, project, now_us)
        if due_us is None or due_us > now_us:
            return due_us
        with self._store.write() as connection:
            lock_project(connection, project)
            if summary_due_us(connection, self._alerting, project, now_us) == due_us:  # or another collector was first
                sum_up(connection, self._alerting, project, next(self._times))
        return now_us

    def _alert(self, incident: IncidentRow, change: Transition, time_us: int) -> Alert:
        episodes = episodes_of(incident._asdict())
        is_recovery, episode = change.event == "recovered", change.start or episodes[-1]
        story = describe([*episodes, episode]) if change.event == "regressed" or episode.ended else None
        return Alert(
            id=f"{incident.id}-{incident.alert_sequence + 1}-{time_us:x}",
            event=change.event,
            time=rfc3339(time_us),
            project=incident.project,
            environment=incident.environment,
            incident_id=incident.id,
            title=incident.title,
            cause=incident.cause,
            owner=incident.owner,
            findings=change.window.findings,
            lost_usd=change.window.lost_usd,
            unpriced_findings=change.window.unpriced_findings,
            usd_per_hour=0.0 if is_recovery else change.window.usd_per_hour,
            link=page_link(self._alerting.service_url, f"/incidents/{incident.id}", incident.project),
            release=episode.release,
            source=episode.source,
            details=(story,) if story else (),
        )


def _claim(connection: Connection, incident: IncidentRow, change: Transition) -> bool:
    """Notes on the incident what its alert tells. False if another collector was first."""
    unchanged = (incidents.c[name] == getattr(incident, name) for name in ("project", "id", "alert_sequence"))
    told = {
        "alert_sequence": incident.alert_sequence + 1,
        "alerted_episode": None if change.event == "recovered" else incident.episode,
        "alerted_since_us": change.window.since_us,
        "alerted_until_us": change.window.until_us,
    }
    return bool(connection.execute(update(incidents).where(*unchanged).values(told)).rowcount)
