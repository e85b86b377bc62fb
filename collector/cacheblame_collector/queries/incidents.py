"""Incidents, with what they lost within a filter."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Literal

from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, Double, FromClause, Row, Select, case, func, select

from cacheblame.parsing.times import rfc3339
from cacheblame_collector.db import tables
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store
from cacheblame_collector.incidents.episodes import episodes_of
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter, Match, containing, matching, one
from cacheblame_collector.queries.findings import FINDING_ROWS, causes_of, finding_from, finding_of, losses_by
from cacheblame_collector.queries.paging import Order, newest
from cacheblame_collector.queries.references import find_incident, position_of
from cacheblame_collector.queries.releases import release_before
from cacheblame_collector.queries.results import IncidentDetail, Page, StoredFinding, StoredIncident
from cacheblame_collector.queries.rollup_sources import LOSSES
from cacheblame_collector.queries.savings import savings
from cacheblame_collector.queries.sums import known_dollars, sums, sums_statement
from cacheblame_detector.diff.unified import read_unified, unified_text
from cacheblame_detector.formatting import CAUSE_NAMES
from cacheblame_detector.grouping import State
from cacheblame_detector.savings.results import Expiry
from cacheblame_detector.savings.totals import expiry_of
from cacheblame_detector.savings.wording import expiry_advice

Sort = Literal["lost_usd", "lost_tokens", "findings", "first_seen", "last_seen", "title"]
OPEN_STATES: tuple[State, ...] = ("open", "regressed")

_INCIDENTS = tables.incidents
_MEASURES = ("unpriced_findings", "lost_tokens", "lost_usd")
_FACTS = _INCIDENTS.c[
    *("project", "id", "cause", "owner", "title", "environment", "state"),
    *("first_release", "first_source", "first_seen_us", "last_seen_us", "episodes"),
]
_WHOLE = ("findings", *_MEASURES)  # also selected for all time, as `all_findings` and so on
_SEARCHED = (
    *_INCIDENTS.c[
        "id", "title", "cause", "location", "project", "environment", "first_release", "first_source", "state"
    ],
    case(CAUSE_NAMES, value=_INCIDENTS.c.cause, else_="").cast(_INCIDENTS.c.cause.type),
)


def incidents(
    store: Store,
    where: Filter,
    *,
    states: Collection[str] = (),
    cause: str | None = None,
    owner: str | None = None,
    search: str = "",
    sort: Sort = "lost_usd",
    descending: bool = True,
    cursor: str | None = None,
    offset: int = 0,
    limit: int = 100,
) -> Page[StoredIncident]:
    """The incidents that have findings within the filter."""
    with store.read() as connection:
        statement = _chosen(connection, where, {"state": states or None, "cause": causes_of(cause, owner)}, search)
        order = _order(statement, sort, descending)
        statement = order.select(statement, order.after(cursor) if cursor else None)
        rows, cursor = order.page(fetch(connection, statement.offset(offset).limit(limit + 1)), limit)
    expiries = _expiries(store, rows)
    return Page([_incident(row, expiries.get(row.id)) for row in rows], cursor)


def count_by_state(store: Store, where: Filter, *, cause: str | None = None, search: str = "") -> Counter[str]:
    with store.read() as connection:
        states = _chosen(connection, where, {"cause": one(cause)}, search).with_only_columns(_INCIDENTS.c.state)
        rows = connection.execute(states.add_columns(func.count().label("number")).group_by(_INCIDENTS.c.state))
        return Counter({row.state: row.number for row in rows})


def trends(store: Store, where: Filter, incident_ids: Sequence[str], edges: Sequence[int]) -> dict[str, list[int]]:
    """Each incident's findings in each slot."""
    with store.read() as connection:
        totals = sums(connection, LOSSES, where, (), ["incident_id"], {"incident_id": incident_ids}, edges)
    return {each: [totals[slot, each]["findings"] for slot in range(len(edges) - 1)] for each in incident_ids}


def incident(store: Store, where: Filter, incident_id: str) -> IncidentDetail:
    with store.read() as connection:
        row = find_incident(connection, where.project, incident_id)
        where = replace(where, project=row.project)
        own = sums(connection, LOSSES, where, _MEASURES, match={"incident_id": [row.id]})[()]
        latest = _latest(store, connection, where, row)
        by_release = losses_by(connection, where, "release", row.id)
    expiry = _expiries(store, [row]).get(row.id)
    facts = replace(
        _incident(row, expiry),
        lost_usd=known_dollars(own["lost_usd"], own["findings"], own["unpriced_findings"]),
        **{name: own[name] for name in ("findings", "unpriced_findings", "lost_tokens")},
    )
    its_traffic = Filter(project=row.project, environment=row.environment)
    return IncidentDetail(
        **asdict(facts),
        latest=latest,
        releases=by_release,
        previous_release=release_before(store, its_traffic, facts.release) if facts.release else None,
        longer_lifetime_saving_usd=expiry.saving_usd if expiry else None,
    )


def incident_diff(store: Store, project: str | None, incident_id: str) -> str:
    """The diff of its latest finding."""
    with store.read() as connection:
        row = find_incident(connection, project, incident_id)
        return unified_text(Loader(connection, row.project).incident_diff(row.id) or ())


def _chosen(connection: Connection, where: Filter, match: Match, search: str) -> Select[Any]:
    totals: FromClause = _INCIDENTS
    source: FromClause = _INCIDENTS
    if where != Filter(project=where.project):
        totals = sums_statement(connection, LOSSES, where, _MEASURES, ["project", "incident_id"]).subquery()
        source = totals.join(
            _INCIDENTS, (totals.c.project == _INCIDENTS.c.project) & (totals.c.incident_id == _INCIDENTS.c.id)
        )
    return (
        select(*_FACTS, *totals.c[_WHOLE], *(_INCIDENTS.c[name].label(f"all_{name}") for name in _WHOLE))
        .select_from(source)
        .where(totals.c.findings > 0, *matching(_INCIDENTS, {**match, "project": one(where.project)}))
        .where(*containing(connection, search, *_SEARCHED))
    )


def _order(statement: Select[Any], sort: Sort, descending: bool) -> Order:
    """Numbers are negated, so that ties come in the order of their ids when the largest come first."""
    columns = statement.selected_columns
    keys: dict[Sort, list[ColumnElement[Any]]] = {
        # Rounded, since a sum's last digits depend on the order of adding, and a cursor must meet it again.
        "lost_usd": [-func.round(columns.lost_usd * 1e9, type_=Double), -columns.lost_tokens],
        "lost_tokens": [-columns.lost_tokens],
        "findings": [-columns.findings],
        "first_seen": [-columns.first_seen_us],
        "last_seen": [-columns.last_seen_us],
        "title": [columns.title],
    }
    backwards = descending == (sort == "title")
    return Order(f"incidents {sort} {descending}", [*keys[sort], columns.id, columns.project], backwards)


def _expiries(store: Store, rows: Sequence[Row[Any]]) -> dict[str, Expiry | None]:
    """For each `expired` incident, what the latest replay of its workloads says of the longer lifetime."""
    expired = [row for row in rows if row.cause == "expired"]
    workloads = {name: savings(store, Filter(project=name)).workloads for name in {row.project for row in expired}}
    return {row.id: expiry_of(row.id, workloads[row.project]) for row in expired}


def _incident(row: Row[Any], expiry: Expiry | None) -> StoredIncident:
    columns = row._asdict()
    episodes = episodes_of(columns | {name: columns.get(f"all_{name}", columns[name]) for name in _WHOLE})
    return StoredIncident(
        id=row.id,
        cause=row.cause,
        owner=row.owner,
        title=row.title,
        findings=row.findings,
        lost_tokens=row.lost_tokens,
        lost_usd=known_dollars(row.lost_usd, row.findings, row.unpriced_findings),
        first_seen=rfc3339(row.first_seen_us),
        last_seen=rfc3339(row.last_seen_us),
        project=row.project,
        environment=row.environment or None,
        release=episodes[-1].release,
        source=episodes[-1].source,
        advice=expiry_advice(expiry),
        state=row.state,
        unpriced_findings=row.unpriced_findings,
        episodes=episodes,
    )


def _latest(store: Store, connection: Connection, where: Filter, row: Row[Any]) -> StoredFinding | None:
    """Its latest finding within the filter, else of all, else the one that retention kept."""
    for each in (where, Filter(project=row.project)):
        for found in newest(connection, LOSSES, FINDING_ROWS, each, None, 1, {"incident_id": [row.id]}).rows:
            return finding_of(found).with_diff(Loader(connection, row.project).finding_diff(position_of(found)) or ())
    if row.kept_finding is None:
        return None
    unknown = dict.fromkeys(("request_key", "model", "source", "release"), "")
    place = {"project": row.project, "environment": row.environment, "conversation": row.kept_conversation or ""}
    kept = finding_from(row.kept_finding, **unknown, **place)
    return kept.with_diff(read_unified(kept.diff))
