"""Replays one project's window, and stores the forecast."""

import gc
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, delete, insert, select

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import findings, forecasts, projects, requests
from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.references import position_of
from cacheblame_collector.savings.sample import even_weights, sample
from cacheblame_collector.savings.window import MAX_REPLAYED, Window
from cacheblame_detector.savings.forecast import Sample, forecast
from cacheblame_detector.savings.report import TimeSpan
from cacheblame_detector.savings.results import Savings

_LOADED_AT_ONCE = 50
# Of prompts in memory. Long histories and prompts that keep changing reach these with few requests.
_MAX_BYTES = 200_000_000
_FEW_BYTES = 30_000_000


class _Miss(NamedTuple):
    request_id: str
    incident_id: str
    cause: str


class _Traffic(NamedTuple):
    snapshots: list[Snapshot]
    misses: list[_Miss]
    is_whole: bool  # false if loading stopped at the limit on memory


def replay(store: Store, window: Window) -> Savings:
    """Replays a sample if the window has too many requests, or their prompts would take too much memory."""
    most = MAX_REPLAYED
    with store.read() as connection:
        while True:
            runs = sample(connection, window, most) if window.requests > most else None
            snapshots, misses, is_whole = _load(connection, window, runs, _MAX_BYTES)
            if is_whole:
                break
            most = min(len(snapshots) * 3 // 4, min(most, window.requests) // 2)
            del snapshots
    prices = store.detector.prices
    if not runs:
        return forecast(snapshots, prices, misses)
    weights = even_weights(snapshots, runs, prices)
    snapshots = [each for each in snapshots if each.position in weights]
    return forecast(snapshots, prices, misses, _scaled(store, window, snapshots, weights))


def replay_if_small(store: Store, window: Window) -> Savings | None:
    """For a window of few requests. None if their prompts would take much time and memory all the same."""
    with store.read() as connection:
        snapshots, misses, is_whole = _load(connection, window, None, _FEW_BYTES)
    return forecast(snapshots, store.detector.prices, misses) if is_whole else None


def replay_in_a_process(store: Store, window: Window) -> Savings:
    if hasattr(os, "nice"):
        os.nice(19)  # ingest and judging come first
    gc.disable()  # it makes many objects and no cycles, and the process ends with it
    return replay(store, window)


def save(store: Store, window: Window, savings: Savings) -> None:
    body = msgspec.json.encode(savings).decode()
    with store.write() as connection:
        if _lock_if_stored(connection, window.project):
            connection.execute(delete(forecasts).where(forecasts.c.project == window.project))
            connection.execute(
                insert(forecasts), {"project": window.project, "signature": window.signature, "body": body}
            )


def _load(connection: Connection, window: Window, chosen: Iterable[Position] | None, most_bytes: int) -> _Traffic:
    positions = sorted(_all_of(connection, window) if chosen is None else chosen)
    loader, snapshots, misses = Loader(connection, window.project), list[Snapshot](), list[_Miss]()
    for start in range(0, len(positions), _LOADED_AT_ONCE):
        if loader.nodes.whole_bytes > most_bytes:
            return _Traffic(snapshots, misses, is_whole=False)
        batch = positions[start : start + _LOADED_AT_ONCE]
        snapshots += loader.snapshots(batch).values()
        misses += map(_Miss._make, loader.bulk.select(findings, _Miss._fields, POSITION, batch))
    return _Traffic(snapshots, misses, is_whole=True)


def _all_of(connection: Connection, window: Window) -> Iterator[Position]:
    during = requests.c.time_us.between(window.since_us, window.until_us)
    statement = select(requests.c.time_us, requests.c.tiebreak).where(requests.c.project == window.project, during)
    return map(position_of, fetch(connection, statement))


def _scaled(store: Store, window: Window, snapshots: list[Snapshot], weights: dict[Position, float]) -> Sample:
    """Corrects the weights of the workloads that were cut short, so that all add up to the window's input tokens."""
    where = Filter(project=window.project, since_us=window.since_us, until_us=window.until_us + 1)
    totals = traffic.summary(store, where)
    tokens = totals.input_tokens + totals.cache_read_tokens + totals.cache_write_tokens
    left_out = tokens - sum(each.usage.prompt_tokens for each in snapshots)
    estimate = sum((weights[each.position] - 1) * each.usage.prompt_tokens for each in snapshots)
    factor = max(left_out, 0) / estimate if estimate else 1
    period = TimeSpan(window.since_us / 1e6, window.until_us / 1e6)
    return Sample(period, {position: 1 + (weight - 1) * factor for position, weight in weights.items()})


def _lock_if_stored(connection: Connection, project: str) -> bool:
    """A project that was deleted during the replay must leave nothing behind."""
    return bool(
        connection.execute(select(projects.c.project).where(projects.c.project == project).with_for_update()).first()
    )
