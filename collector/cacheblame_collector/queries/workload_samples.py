"""Some of the latest requests of every workload, however rarely it runs."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, bindparam, func, select

from cacheblame.model.snapshot import Position
from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.tables import OTHER, requests, usage_rollups, verdicts, workload_rollups
from cacheblame_collector.queries.fetching import fetch, fetcher
from cacheblame_collector.queries.filters import Filter, matching
from cacheblame_collector.queries.references import position_of
from cacheblame_collector.queries.rollup_sources import same_request
from cacheblame_collector.queries.tags import tag_join
from cacheblame_detector.episodes import SLOT_US

MAX_WORKLOADS = 1_000  # there can be one for each user, where each has a prompt of their own
# The fewer the workloads, the more requests are taken of each.
_SAMPLED_IN_ALL, _FEWEST_SAMPLED, _MOST_SAMPLED = 600, 4, 16
_STRIDE = 10  # every tenth request is taken, so that the sample spans several conversations


class Samples(NamedTuple):
    weights: dict[Position, float]  # how many requests each one stands for
    left_out: int  # workloads past the limit


class Workload(NamedTuple):
    id: int
    source: str
    requests: int
    since_us: int
    until_us: int


def sample_workloads(connection: Connection, project: str, where: Filter) -> Samples:
    workloads = workloads_in(connection, project, where)
    kept = workloads[:MAX_WORKLOADS]
    size = min(max(_SAMPLED_IN_ALL // max(len(kept), 1), _FEWEST_SAMPLED), _MOST_SAMPLED)
    latest = latest_of_each(connection, project, where, dict.fromkeys(kept, size * _STRIDE))
    weights: dict[Position, float] = {}
    for workload in kept:
        if positions := sorted(latest[workload.id], reverse=True)[: size * _STRIDE]:
            chosen = positions[:: -(-len(positions) // size)]
            weights |= dict.fromkeys(chosen, workload.requests / len(chosen))
    return Samples(weights, len(workloads) - len(kept))


def workloads_in(connection: Connection, project: str, where: Filter) -> list[Workload]:
    """Each source's busiest, then each source's second busiest, and so on.

    Rollups know neither custom tags nor conversations, so some of these may have no request within the filter.
    """
    match = {"project": [project], **{tag: [*values, OTHER] for tag, values in where.tags.items()}}
    days = select(func.min(usage_rollups.c.bucket_us), func.max(usage_rollups.c.bucket_us) + DAY_US)
    days = days.where(usage_rollups.c.span_us == DAY_US, *matching(usage_rollups, match))
    first_us, end_us = connection.execute(days).one()
    columns, (since, until) = workload_rollups.c, where.period
    totals = select(
        columns.workload,
        func.max(columns.source).label("source"),
        func.sum(columns.requests).cast(BigInteger).label("requests"),
        func.min(columns.bucket_us).label("since_us"),
        (func.max(columns.bucket_us) + SLOT_US).label("until_us"),
    ).where(
        *matching(workload_rollups, match),
        columns.span_us == SLOT_US,
        columns.bucket_us > max(since, first_us or 0) - SLOT_US,
        columns.bucket_us < min(until, end_us or 0),
    )
    found = map(Workload._make, fetch(connection, totals.group_by(columns.workload)))
    seen, ranks = Counter[str](), {}
    for workload in sorted(found, key=lambda each: (-each.requests, each.id)):
        seen[workload.source] += 1
        ranks[workload] = seen[workload.source]
    return sorted(ranks, key=ranks.__getitem__)


def latest_of_each(
    connection: Connection, project: str, where: Filter, counts: Mapping[Workload, int]
) -> dict[int, set[Position]]:
    """At least so many of the latest requests of each workload, or all that it has.

    Workloads have no index, so this goes back through time once, and stops asking for each when it has enough.
    """
    its_request = select(requests.c.project).where(
        same_request(requests, verdicts), *matching(requests, where.row_match)
    )
    statement = select(*verdicts.c["time_us", "tiebreak", "workload"]).where(
        verdicts.c.project == project,
        verdicts.c.time_us >= bindparam("since"),
        verdicts.c.time_us < bindparam("until"),
        verdicts.c.workload.in_(bindparam("ids", expanding=True)),
        # As EXISTS, PostgreSQL would make this a join, and read all of the project's requests for it.
        its_request.scalar_subquery().is_not(None),
        *tag_join(verdicts, where, [project]).conditions,
    )
    scan = fetcher(connection, statement.order_by(verdicts.c.time_us.desc()).limit(bindparam("most")))
    found: dict[int, set[Position]] = defaultdict(set)
    since, until = where.period
    while wanted := [each for each, count in counts.items() if len(found[each.id]) < min(count, each.requests)]:
        since = max(since, min(each.since_us for each in wanted))
        until = min(until, max(each.until_us for each in wanted))
        most = sum(min(counts[each], each.requests) for each in wanted)  # so a full page completes at least one of them
        rows = scan(since=since, until=until, ids=[each.id for each in wanted], most=most)
        for row in rows:
            found[row.workload].add(position_of(row))
        if len(rows) < most:
            break
        until = min(row.time_us for row in rows) + 1
    return found
