"""The forecast of each project's latest traffic."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
from sqlalchemy import select

from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import forecasts
from cacheblame_collector.queries.filters import Filter, projects_in
from cacheblame_collector.savings.window import Window, window_of
from cacheblame_detector.savings.results import Savings
from cacheblame_detector.savings.totals import narrowed

# A project this small is replayed while its reader waits, so that a first trial shows its savings at once.
_AT_ONCE = 1_000


class LiveSavings(Savings, frozen=True, kw_only=True):
    up_to_date: bool  # false while newer traffic waits to be replayed


def savings(store: Store, where: Filter) -> LiveSavings:
    """Of the filter, only the project, environment, source and model apply: the forecast has its own period."""
    found = list(_forecasts(store, where.project))
    total = narrowed([each for each, _ in found if each], where.environment, where.source, where.model)
    return LiveSavings(**msgspec.structs.asdict(total), up_to_date=all(is_current for _, is_current in found))


def _forecasts(store: Store, project: str | None) -> Iterator[tuple[Savings | None, bool]]:
    """Each project's, and whether it covers all of that project's traffic."""
    with store.read() as connection:
        windows = [window for name in projects_in(connection, project) if (window := window_of(connection, name))]
        own = forecasts.c.project.in_([window.project for window in windows])
        stored = {row.project: row for row in connection.execute(select(forecasts).where(own))}
    budget = _AT_ONCE
    for window in windows:
        row = stored.get(window.project)
        if row and row.signature == window.signature:
            yield _decoded(row.body), True
        elif window.requests <= budget and (replayed := _replayed(store, window)):
            budget -= window.requests
            yield replayed, True
        else:
            yield _decoded(row.body) if row else None, False


def _decoded(body: str) -> Savings:
    return msgspec.json.decode(body, type=Savings)


@lru_cache(maxsize=16)
def _replayed(store: Store, window: Window) -> Savings | None:
    from cacheblame_collector.savings.replay import replay_if_small  # which itself uses queries

    return replay_if_small(store, window)
