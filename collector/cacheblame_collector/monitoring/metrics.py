"""Prometheus metrics. All but refusals and waits are read from the database, so every collector gives the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import ColumnElement, Connection, Table, func, select

from cacheblame.parsing.times import DAY_US, HOUR_US, MINUTE_US
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import (
    OTHER,
    deliveries,
    incidents,
    loss_rollups,
    outcomes,
    pending,
    set_aside,
    usage_rollups,
)
from cacheblame_collector.monitoring.status import of_project
from cacheblame_collector.monitoring.waits import Waits
from cacheblame_collector.queries.filters import projects_in

MAX_PROJECTS = 100  # the busiest have a label of their own
_TOKEN_KINDS = ("input", "cache_read", "cache_write", "output")
_REFUSALS = {
    400: "unreadable",
    401: "unauthorized",
    403: "forbidden",
    408: "timeout",
    413: "too_large",
    415: "unreadable",
    422: "invalid",
    429: "overloaded",
    503: "unavailable",
}
_INGEST_PATHS = ("/api/v1/snapshots", "/api/v1/exchanges", "/v1/traces", "/v1/logs")

Series = dict[tuple[str, ...], float]  # by the values of its labels, of which the project is the first


class Refusals:
    """The HTTP requests that this process has refused."""

    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys(_REFUSALS.values(), 0))
        self.ingest_for_key = 0

    def count(self, status: int, path: str) -> None:
        self.ingest_for_key += status in (401, 403) and path in _INGEST_PATHS
        if status in _REFUSALS:
            self.counts[_REFUSALS[status]] += 1


class Scrape:
    """The metrics of one project, or of all; a collector as prometheus-client means it."""

    def __init__(self, store: Store, project: str | None, refusals: Refusals, waits: Waits) -> None:
        self._store, self._project, self._refusals, self._waits = store, project, refusals, waits

    def collect(self) -> Iterator[Metric]:
        with self._store.read() as connection:
            sums = _Sums(connection, self._project)
            yield from _traffic(sums)
            yield from _losses(sums)
            yield from _health(sums, self._waits.longest_seconds())
        if self._project is None:  # they cannot be told apart by project
            counts: Series = {(reason,): count for reason, count in self._refusals.counts.items()}
            yield _family("refusals_total", "HTTP requests that this process refused.", counts, "reason")
            yield self._waits.metric()


class _Sums:
    def __init__(self, connection: Connection, project: str | None) -> None:
        self._connection, self._project = connection, project
        self._projects = projects_in(connection, project)
        ever = self.of_span(usage_rollups, DAY_US)
        busiest = select(usage_rollups.c.project).where(ever).group_by("project")
        busiest = busiest.order_by(func.sum(usage_rollups.c.requests).desc()).limit(MAX_PROJECTS)
        self._named = set(connection.scalars(busiest))
        self.requests = self.usage("requests", ever)

    def of_span(self, rollups: Table, span_us: int) -> ColumnElement[bool]:
        """Their key starts with the project: unless those are named, the buckets of every span are read."""
        return rollups.c.project.in_(self._projects) & (rollups.c.span_us == span_us)

    def of(
        self, table: Table, amount: ColumnElement[Any], *where: ColumnElement[bool], by: tuple[str, ...] = ()
    ) -> Series:
        series: Series = defaultdict(float)
        for labels, value in self.rows(table, amount, *where, by=by):
            series[labels] += value
        return series

    def rows(
        self, table: Table, amount: ColumnElement[Any], *where: ColumnElement[bool], by: tuple[str, ...] = ()
    ) -> Iterator[tuple[tuple[str, ...], float]]:
        labels = table.c[("project", *by)]
        query = of_project(select(amount, *labels).where(*where).group_by(*labels), table, self._project)
        for value, project, *others in self._connection.execute(query):
            if project not in self._named and len(self._named) < MAX_PROJECTS:
                self._named.add(project)
            yield (project if project in self._named else OTHER, *others), float(value)

    def usage(self, column: str, *where: ColumnElement[bool]) -> Series:
        return self.of(usage_rollups, func.sum(usage_rollups.c[column]), *where)


def _traffic(sums: _Sums) -> Iterator[Metric]:
    ever = sums.of_span(usage_rollups, DAY_US)
    lately = sums.of_span(usage_rollups, MINUTE_US) & (usage_rollups.c.bucket_us > now_us() - HOUR_US)
    tokens = {kind: sums.usage(f"{kind}_tokens", ever) for kind in _TOKEN_KINDS}
    by_kind = {(*labels, kind): count for kind, series in tokens.items() for labels, count in series.items()}
    yield _family("requests_total", "Model calls stored.", sums.requests, "project")
    yield _family("tokens_total", "Their tokens; input is the uncached part.", by_kind, "project", "kind")
    yield _family("hit_rate", "Cache reads over input tokens, in all time.", _hit_rates(sums, ever), "project")
    yield _family("recent_hit_rate", "The same in the past hour.", _hit_rates(sums, lately), "project")
    yield _family("cost_usd", "What the calls with a known price cost.", sums.usage("cost_usd", ever), "project")
    yield _family("unpriced_requests", "Calls with no known price.", sums.usage("unpriced_requests", ever), "project")


def _hit_rates(sums: _Sums, period: ColumnElement[bool]) -> Series:
    """As in the API, it leaves out the requests that did not report what they read."""
    columns, reads = usage_rollups.c, sums.usage("cache_read_tokens", period)
    sent = columns.input_tokens + columns.cache_read_tokens + columns.cache_write_tokens
    measured = sums.of(usage_rollups, func.sum(sent - columns.unmeasured_tokens), period)
    return {labels: reads[labels] / tokens for labels, tokens in measured.items() if tokens}


def _losses(sums: _Sums) -> Iterator[Metric]:
    # Gauges, because a late arrival can withdraw a finding, and a counter that falls reads as a restart.
    meanings = {
        "findings": "Cache misses found.",
        "unpriced_findings": "Those with no known price.",
        "lost_tokens": "Tokens that could have been read from the cache.",
        "lost_usd": "What those with a known price cost extra.",
    }
    ever = sums.of_span(loss_rollups, DAY_US)
    for name, meaning in meanings.items():
        series = sums.of(loss_rollups, func.sum(loss_rollups.c[name]), ever, by=("cause",))
        yield _family(name, meaning, series, "project", "cause")
    states = sums.of(incidents, func.count(), incidents.c.findings > 0, by=("state",))
    yield _family("incidents", "Incidents in each state.", states, "project", "state")


def _health(sums: _Sums, wait_seconds: float) -> Iterator[Metric]:
    none: Series = dict.fromkeys(sums.requests, 0.0)
    lag: Series = dict.fromkeys(none, wait_seconds)
    for labels, queued_us in sums.rows(pending, func.min(pending.c.queued_us)):
        lag[labels] = max(lag.get(labels, wait_seconds), (now_us() - queued_us) / 1e6)
    yield _family("ingest_lag_seconds", "The age of the oldest call that waits to be stored or judged.", lag, "project")
    for name, table, meaning in (
        ("pending_requests", pending, "Calls stored but not yet judged."),
        ("set_aside_requests", set_aside, "Calls that the detector could not handle."),
    ):
        yield _family(name, meaning, none | sums.of(table, func.count()), "project")
    for outcome, meaning in (("dropped", "Records that senders gave up on."), ("rejected", "Records rejected here.")):
        series = sums.of(outcomes, func.sum(outcomes.c.records), outcomes.c.outcome == outcome)
        yield _family(f"{outcome}_records_total", meaning, none | series, "project")
    states = sums.of(deliveries, func.count(), by=("target", "state"))
    yield _family("alert_deliveries", "Deliveries of alerts in each state.", states, "project", "target", "state")


def _family(name: str, meaning: str, series: Series, *labels: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"cacheblame_{name}", meaning, labels=labels)
    for values, amount in sorted(series.items()):
        family.add_metric(values, amount)
    return family
