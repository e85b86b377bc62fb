"""Decides when an incident opens, regresses or recovers, and records one alert for each such change."""

from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from sqlalchemy import ColumnElement, Connection, Row, and_, exists, func, select

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.alerts.log import Delivery, record_alert
from cacheblame_collector.alerts.messages import Alert, Event
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import DAY_US, MINUTE_US, findings, incidents, pending, projects, requests
from cacheblame_detector.results import DETECTOR_VERSION

_SUSTAINED_FINDINGS = 10  # within an hour, and spread over a quarter of one
_HEALTHY_REQUESTS = 5  # silence alone is no recovery: the application may only be idle
_HOUR_US = 60 * MINUTE_US

_FIRING = incidents.c.alerted_episode.is_not(None)
_WATCHED = (
    select(
        *incidents.c["project", "id", "environment", "title", "cause", "owner", "state", "episode"],
        *incidents.c["resolved_us", "last_seen_us", "live_findings"],
        *incidents.c["alert_sequence", "alerted_since_us", "alerted_until_us"],
        (_FIRING & ((incidents.c.alerted_episode == incidents.c.episode) | (incidents.c.state == "resolved"))).label(
            "firing"
        ),
    )
    .where(projects.c.project == incidents.c.project, projects.c.detector_version >= DETECTOR_VERSION)
    .where(incidents.c.owner != "expected", incidents.c.state != "muted")
    .where(_FIRING | ((incidents.c.live_findings > 0) & (incidents.c.state != "resolved")))
)

Incident = Row[*tuple[Any, ...]]  # a row of _WATCHED


class FindingWindow(NamedTuple):
    """Some of an incident's live findings."""

    findings: int
    lost_usd: float | None
    since_us: int
    until_us: int

    @property
    def sustained(self) -> bool:
        return self.findings >= _SUSTAINED_FINDINGS and self.until_us - self.since_us >= _HOUR_US / 4

    @property
    def usd_per_hour(self) -> float | None:
        if self.lost_usd is None or self.findings < 2:  # one finding has no pace: it is the whole of the hour's loss
            return self.lost_usd
        duration_us = (self.until_us - self.since_us) * self.findings / (self.findings - 1)
        return self.lost_usd * _HOUR_US / max(duration_us, MINUTE_US)


class AlertEvaluator:
    def __init__(self, store: Store, alerting: Alerting) -> None:
        self._store = store
        self._alerting = alerting
        self._calm: set[Incident] = set()  # nothing to say until their rows change

    def review(self, now_us: int) -> int:
        """Returns how many alerts it raised."""
        changes: list[tuple[Incident, Event, FindingWindow]] = []
        with self._store.read() as connection:
            watched = connection.execute(_WATCHED).all()
            self._calm.intersection_update(watched)
            for incident in watched:
                if incident.firing:
                    if window := self._ended(connection, incident, now_us):
                        changes.append((incident, "recovered", window))
                elif incident not in self._calm and (window := self._begun(connection, incident, now_us)):
                    again = incident.alerted_until_us or incident.state == "regressed"
                    changes.append((incident, "regressed" if again else "opened", window))
        # A microsecond apart, since the log is paged by that time.
        return sum(self._raise(*change, now_us + number) for number, change in enumerate(changes))

    def _begun(self, connection: Connection, incident: Incident, now_us: int) -> FindingWindow | None:
        """The last hour of the findings that no alert has told of, once they call for one."""
        told_until_us = max(incident.alerted_until_us, incident.resolved_us or -1)
        # What was found before there was anywhere to send it is old news.
        untold = and_(_live(incident), findings.c.time_us > told_until_us, findings.c.found_us > now_us - DAY_US)
        last = _last(connection, untold)
        window = _window(connection, untold & (findings.c.time_us > last.time_us - _HOUR_US)) if last else None
        if window is None or not (incident.owner == "app" or window.sustained):
            self._calm.add(incident)
            return None
        settled = untold & (findings.c.found_us <= now_us - int(self._alerting.settle_seconds * 1e6))
        if connection.scalar(select(exists().where(settled))) and _is_judged(connection, incident, window.since_us):
            return window
        return None

    def _ended(self, connection: Connection, incident: Incident, now_us: int) -> FindingWindow | None:
        """All the findings since the last alert's first, once they have stopped."""
        told = _live(incident) & (findings.c.time_us >= incident.alerted_since_us)
        if incident.state == "resolved":
            ended = True
        elif last := _last(connection, told):
            quiet = last.found_us <= now_us - self._alerting.quiet_minutes * MINUTE_US
            ended = quiet and _has_healthy_traffic(connection, incident, last.time_us)
        else:  # a fuller record withdraws its request's finding only until it is judged again
            ended = _is_judged(connection, incident, incident.alerted_until_us)
        withdrawn = FindingWindow(0, 0.0, incident.alerted_since_us, incident.alerted_until_us)
        return (_window(connection, told) or withdrawn) if ended else None

    def _raise(self, incident: Incident, event: Event, window: FindingWindow, now_us: int) -> bool:
        sequence = incident.alert_sequence + 1
        page = f"/incidents/{quote(incident.id, safe='')}?{urlencode({'project': incident.project})}"
        alert = Alert(
            id=f"{incident.id}-{sequence}-{now_us:x}",
            event=event,
            time=rfc3339(now_us),
            project=incident.project,
            environment=incident.environment,
            incident_id=incident.id,
            title=incident.title,
            cause=incident.cause,
            owner=incident.owner,
            findings=window.findings,
            lost_usd=window.lost_usd,
            usd_per_hour=0.0 if event == "recovered" else window.usd_per_hour,
            link=self._alerting.service_url + page,
        )
        return record_alert(
            self._store,
            alert,
            [Delivery(target, "pending", 0, None) for target in self._alerting.targets],
            sequence=sequence,
            raised_us=now_us,
            alerted_episode=None if event == "recovered" else incident.episode,
            alerted_since_us=window.since_us,
            alerted_until_us=window.until_us,
        )


def _live(incident: Incident) -> ColumnElement[bool]:
    return and_(findings.c.project == incident.project, findings.c.incident_id == incident.id, ~findings.c.imported)


def _last(connection: Connection, chosen: ColumnElement[bool]) -> Row[int, int] | None:
    query = select(findings.c.time_us, findings.c.found_us).where(chosen)
    return connection.execute(query.order_by(findings.c.time_us.desc()).limit(1)).first()


def _window(connection: Connection, chosen: ColumnElement[bool]) -> FindingWindow | None:
    times = findings.c.time_us
    totals = select(func.count(), func.sum(findings.c.lost_usd), func.min(times), func.max(times))
    window = FindingWindow(*connection.execute(totals.where(chosen)).one())
    return window if window.findings else None


def _is_judged(connection: Connection, incident: Incident, until_us: int) -> bool:
    waiting = exists().where(pending.c.project == incident.project, pending.c.time_us <= until_us)
    return not connection.scalar(select(waiting))


def _has_healthy_traffic(connection: Connection, incident: Incident, after_us: int) -> bool:
    later = select(requests.c.time_us).where(requests.c.project == incident.project, requests.c.time_us > after_us)
    enough_at_us = connection.scalar(later.order_by(requests.c.time_us).offset(_HEALTHY_REQUESTS - 1).limit(1))
    return enough_at_us is not None and _is_judged(connection, incident, enough_at_us)
