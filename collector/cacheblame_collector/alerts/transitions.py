"""Decides whether one incident has opened, regressed or recovered since its last alert."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, and_, exists, func, select

from cacheblame.parsing.times import DAY_US, HOUR_US, MINUTE_US, parse_time
from cacheblame_collector.alerts.messages import Event
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.db.tables import findings, pending, verdicts, workload_rollups
from cacheblame_collector.incidents.episodes import episode_from, episodes_of, its_traffic
from cacheblame_detector.episodes import SLOT_US, Episode, slot_of

_SUSTAINED_FINDINGS = 10  # within an hour, and spread over a quarter of one
_HEALTHY_REQUESTS = 5  # silence alone is no recovery: the application may only be idle

IncidentRow = Row[*tuple[Any, ...]]


class FindingWindow(NamedTuple):
    """The totals of some of an incident's live findings."""

    findings: int
    unpriced_findings: int
    lost_usd: float | None
    since_us: int
    until_us: int

    @property
    def sustained(self) -> bool:
        return self.findings >= _SUSTAINED_FINDINGS and self.until_us - self.since_us >= HOUR_US / 4

    @property
    def usd_per_hour(self) -> float | None:
        if self.lost_usd is None or self.findings < 2:  # one finding has no pace: it is the whole of the hour's loss
            return self.lost_usd
        duration_us = (self.until_us - self.since_us) * self.findings / (self.findings - 1)
        return self.lost_usd * HOUR_US / max(duration_us, MINUTE_US)


class Transition(NamedTuple):
    event: Event
    window: FindingWindow
    start: Episode | None = None  # of an opening: the time, release and source of its first finding


class Wait(NamedTuple):
    """There is nothing to tell until the incident's row changes, or until this time."""

    until_us: int | None = None
    for_traffic: bool = False  # and even then, only once more of the project's requests have been judged


def transition(connection: Connection, alerting: Alerting, incident: IncidentRow, now_us: int) -> Transition | Wait:
    # A regression is told even if the resolution before it went unseen.
    if incident.alerted_episode == incident.episode or incident.state == "resolved":
        return _recovery(connection, alerting, incident, now_us)
    return _opening(connection, alerting, incident, now_us)


def _opening(connection: Connection, alerting: Alerting, incident: IncidentRow, now_us: int) -> Transition | Wait:
    """Its window is the last hour of the findings that no alert has told of."""
    told_until_us = max(incident.alerted_until_us, incident.resolved_us or 0)
    # What was found before there was anywhere to send it is old news.
    untold = and_(_live(incident), findings.c.time_us > told_until_us, findings.c.found_us > now_us - DAY_US)
    last = _last(connection, untold)
    window = _window(connection, untold & (findings.c.time_us > last.time_us - HOUR_US)) if last else None
    if window is None or not (incident.owner == "app" or window.sustained):
        return Wait()
    if min_usd := alerting.min_usd_of(incident.project):
        day = _window(connection, untold & (findings.c.time_us > window.until_us - DAY_US)) or window
        if not day.unpriced_findings and (day.lost_usd or 0) < min_usd:  # an unknown loss may be any size
            return Wait()
    first_found = select(func.min(findings.c.found_us)).where(untold, findings.c.time_us >= window.since_us)
    settled_us = (connection.scalar(first_found) or 0) + int(alerting.settle_seconds * 1e6)
    if settled_us > now_us:
        return Wait(settled_us)
    if not _is_judged(connection, incident, window.since_us):
        return Wait(now_us, for_traffic=True)
    # Findings before the latest episode, which no alert told of, did not bring it back.
    began_us = parse_time(episodes_of(incident._asdict())[-1].first_seen or "")
    firsts = select(*findings.c["time_us", "release", "source"]).order_by(findings.c.time_us).limit(1)
    first = connection.execute(firsts.where(untold, findings.c.time_us >= min(began_us, window.until_us))).one()
    event: Event = "regressed" if incident.alerted_until_us or incident.state == "regressed" else "opened"
    return Transition(event, window, episode_from(*first))


def _recovery(connection: Connection, alerting: Alerting, incident: IncidentRow, now_us: int) -> Transition | Wait:
    """Its window is all findings from the first that the last alert covered."""
    told = _live(incident) & (findings.c.time_us >= incident.alerted_since_us)
    if incident.state != "resolved":
        last = _last(connection, told)
        if last and (quiet_us := last.found_us + int(alerting.quiet_minutes * MINUTE_US)) > now_us:
            return Wait(quiet_us)
        if last and not _has_healthy_traffic(connection, incident, last.time_us):
            # Other workloads may be busy, so one that has long been idle is asked about less often.
            return Wait(now_us + min((now_us - last.found_us) // 10, MINUTE_US // 2), for_traffic=True)
        # A fuller record of a call withdraws its finding, but only until it is judged again.
        if not _is_judged(connection, incident, incident.alerted_until_us):
            return Wait(now_us, for_traffic=True)
    withdrawn = FindingWindow(0, 0, 0.0, incident.alerted_since_us, incident.alerted_until_us)
    return Transition("recovered", _window(connection, told) or withdrawn)


def _live(incident: IncidentRow) -> ColumnElement[bool]:
    return and_(findings.c.project == incident.project, findings.c.incident_id == incident.id, ~findings.c.imported)


def _last(connection: Connection, chosen: ColumnElement[bool]) -> Row[int, int] | None:
    query = select(findings.c.time_us, findings.c.found_us).where(chosen)
    return connection.execute(query.order_by(findings.c.time_us.desc()).limit(1)).first()


def _window(connection: Connection, chosen: ColumnElement[bool]) -> FindingWindow | None:
    times, lost = findings.c.time_us, findings.c.lost_usd
    totals = select(func.count(), func.count() - func.count(lost), func.sum(lost), func.min(times), func.max(times))
    window = FindingWindow(*connection.execute(totals.where(chosen)).one())
    return window if window.findings else None


def _is_judged(connection: Connection, incident: IncidentRow, until_us: int) -> bool:
    waiting = exists().where(pending.c.project == incident.project, pending.c.time_us <= until_us)
    return not connection.scalar(select(waiting))


def _has_healthy_traffic(connection: Connection, incident: IncidentRow, after_us: int) -> bool:
    """Only the incident's own workload counts: another environment or agent shows nothing about it."""
    next_slot_us = slot_of(after_us) + SLOT_US
    its = (workload_rollups.c.project == incident.project, its_traffic(incident._asdict()))
    later = select(func.sum(workload_rollups.c.requests)).where(*its, workload_rollups.c.bucket_us >= next_slot_us)
    if (requests := connection.scalar(later) or 0) >= _HEALTHY_REQUESTS:
        return True
    workloads = select(workload_rollups.c.workload).where(*its, workload_rollups.c.bucket_us == slot_of(after_us))
    same_slot = select(verdicts.c.time_us).where(
        verdicts.c.project == incident.project,
        verdicts.c.time_us.between(after_us + 1, next_slot_us - 1),
        verdicts.c.workload.in_(workloads),
    )
    return requests + len(connection.execute(same_slot.limit(_HEALTHY_REQUESTS)).all()) >= _HEALTHY_REQUESTS
