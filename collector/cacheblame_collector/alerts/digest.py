"""The weekly digest: what a project spent, what is avoidable, and what was fixed."""

from collections.abc import Iterator

from sqlalchemy import Select, select

from cacheblame.parsing.times import DAY_US, HOUR_US, parse_time, rfc3339
from cacheblame_collector.alerts.log import pending_deliveries, record_alert
from cacheblame_collector.alerts.messages import Alert, page_link, project_alert
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.db.projects import lock_project, project_exists, project_names
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import alerts
from cacheblame_collector.queries import incidents, traffic
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.paging import every
from cacheblame_collector.queries.savings import savings
from cacheblame_detector.episodes import describe
from cacheblame_detector.formatting import counted, dollars, loss, percent
from cacheblame_detector.savings import wording
from cacheblame_detector.summary import Summary

WEEK_US = 7 * DAY_US
_FIRST_MONDAY_US = 4 * DAY_US
_DELAY_US = 9 * HOUR_US  # after the week ends at midnight UTC, so that late records are in
_LISTED = 3
_FIGURES = {"cost_usd": "Spend", "lost_usd": "Lost", "hit_rate": "Hit rate"}


def digest(store: Store, alerting: Alerting, project: str, until_us: int, now_us: int) -> Alert:
    """Of the seven days before `until_us`."""
    week = _week(project, until_us)
    totals = traffic.summary(store, week)
    before = traffic.summary(store, _week(project, until_us - WEEK_US))
    first, last = rfc3339(until_us - WEEK_US), rfc3339(until_us)
    return project_alert(
        "digest",
        project,
        f"The week from {first[:10]} to {rfc3339(until_us - 1)[:10]}",
        page_link(alerting.service_url, "/", project, **{"from": first, "to": last}),
        now_us,
        findings=sum(share.findings for share in traffic.breakdown(store, week, "environment")),
        lost_usd=totals.lost_usd,
        unpriced_findings=totals.unpriced_findings,
        usd_per_hour=None if totals.lost_usd is None else totals.lost_usd / (7 * 24),
        details=(*_spend(totals, before), *_avoidable(store, project), *_fixed(store, week), *_open(store, week)),
    )


class Digests:
    """Sends each project's digest on Monday morning, or when a collector is next running."""

    def __init__(self, store: Store, alerting: Alerting, started_us: int) -> None:
        self._store, self._alerting, self._started_us = store, alerting, started_us
        self._done_until_us = 0

    def send_due(self, now_us: int) -> int:
        until_us = now_us - _DELAY_US - (now_us - _DELAY_US - _FIRST_MONDAY_US) % WEEK_US
        if until_us == self._done_until_us:
            return 0
        names = [name for name in project_names(self._store) if self._is_due(name, until_us)]
        sent = sum(self._send(name, until_us, now_us + number) for number, name in enumerate(names))
        self._done_until_us = until_us
        return sent

    def _is_due(self, project: str, until_us: int) -> bool:
        if not (self._alerting.has_digest(project) and self._alerting.targets_of(project)):
            return False
        due_us = until_us + _DELAY_US
        # Turning alerts on in the middle of a week does not bring the digest of the one before.
        earlier = select(alerts.c.sequence).where(alerts.c.project == project, alerts.c.raised_us < due_us).limit(1)
        with self._store.read() as connection:
            was_on = self._started_us < due_us or connection.scalar(earlier) is not None
            if not was_on or connection.execute(_sent(project, until_us)).first():
                return False
        return traffic.summary(self._store, _week(project, until_us)).requests > 0

    def _send(self, project: str, until_us: int, now_us: int) -> bool:
        alert = digest(self._store, self._alerting, project, until_us, now_us)
        with self._store.write() as connection:
            if not project_exists(connection, project):
                return False
            lock_project(connection, project)
            if connection.execute(_sent(project, until_us)).first():  # by another collector
                return False
            record_alert(connection, alert, pending_deliveries(self._alerting.targets_of(project)), until_us, now_us)
        return True


def _week(project: str, until_us: int) -> Filter:
    return Filter(project=project, since_us=until_us - WEEK_US, until_us=until_us)


def _sent(project: str, until_us: int) -> Select[int]:
    """A digest's sequence number is the end of its week."""
    return select(alerts.c.sequence).filter_by(project=project, incident_id="", sequence=until_us)


def _spend(totals: Summary, before: Summary) -> Iterator[str]:
    against = f", against {dollars(before.cost_usd)} the week before" if before.requests else ""
    yield f"Spend: {dollars(totals.cost_usd)} on {counted(totals.requests, 'request')}{against}."
    yield f"Lost to cache misses: {dollars(totals.lost_usd)}. Hit rate: {percent(totals.hit_rate)}."
    for field, caveat in totals.caveats.items():
        yield f"{_FIGURES[field]}: {caveat}."


def _avoidable(store: Store, project: str) -> Iterator[str]:
    forecast = savings(store, Filter(project=project))
    if not forecast.requests:
        yield "What is avoidable has not been worked out yet."
        return
    yield f"Of the input bill, {wording.avoidable(forecast)}."
    for first in forecast.recommendations[:1]:
        yield f"Start here: {first.title} ({wording.sender(first)}). It saves {wording.saving(first)}."


def _fixed(store: Store, week: Filter) -> Iterator[str]:
    """The incidents that stopped or were resolved in the week. The latter may have had no finding in it."""
    since_us, until_us = week.period
    lately = Filter(project=week.project, since_us=since_us - WEEK_US, until_us=until_us)
    fixed = []
    for incident in every(lambda cursor: incidents.incidents(store, lately, states=["resolved"], cursor=cursor)):
        last = incident.episodes[-1]
        if since_us <= parse_time(last.resolved_at or last.last_seen or "") < until_us:
            fixed.append(f"Fixed: {incident.title}. {describe(incident.episodes)}")
    yield from fixed[:_LISTED] or ["Fixed: nothing."]
    if len(fixed) > _LISTED:
        yield f"Also fixed: {counted(len(fixed) - _LISTED, 'other incident')}."


def _open(store: Store, week: Filter) -> Iterator[str]:
    for incident in incidents.incidents(store, week, states=incidents.OPEN_STATES, limit=_LISTED).items:
        source = f" ({incident.source})" if incident.source else ""
        yield f"Open: {incident.title}{source}, {loss(incident.lost_usd, incident.unpriced_findings)} lost."
