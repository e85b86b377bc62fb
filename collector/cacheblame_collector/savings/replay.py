"""Replays one project's window, and stores the forecast."""

import gc
import os

import msgspec
from sqlalchemy import Connection, delete, insert, select

from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import findings, forecasts, projects, requests
from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.savings.window import Window, stretches
from cacheblame_detector.savings.forecast import Sample, forecast
from cacheblame_detector.savings.report import TimeSpan
from cacheblame_detector.savings.results import Savings

_LOADED_AT_ONCE = 2_000


def replay(store: Store, window: Window) -> Savings:
    snapshots, misses = [], []
    with store.read() as connection:
        loader = Loader(connection, window.project)
        for start_us, end_us, most in stretches(window):
            snapshots += (stretch := _latest(loader, start_us, end_us, most))
            during = findings.c.time_us.between(min((each.time_us for each in stretch), default=end_us), end_us)
            columns = findings.c["request_id", "incident_id", "cause"]
            misses += fetch(connection, select(*columns).where(findings.c.project == window.project, during))
    del loader
    sample = _sample(store, window, snapshots) if window.is_sampled else None
    return forecast(snapshots, store.detector.prices, misses, sample)


def replay_in_a_process(store: Store, window: Window) -> Savings:
    if hasattr(os, "nice"):
        os.nice(19)  # ingest and judging come first
    gc.disable()  # it makes many objects and no garbage, and the process ends with it
    return replay(store, window)


def save(store: Store, window: Window, savings: Savings) -> None:
    body = msgspec.json.encode(savings).decode()
    with store.write() as connection:
        if _lock_if_stored(connection, window.project):
            connection.execute(delete(forecasts).where(forecasts.c.project == window.project))
            connection.execute(
                insert(forecasts), {"project": window.project, "signature": window.signature, "body": body}
            )


def _latest(loader: Loader, start_us: int, end_us: int, most: int) -> list[Snapshot]:
    latest = (
        select(requests.c.time_us, requests.c.tiebreak)
        .where(requests.c.project == loader.bulk.project, requests.c.time_us.between(start_us, end_us))
        .order_by(requests.c.time_us.desc(), requests.c.tiebreak.desc())
        .limit(most)
    )
    positions = sorted((row.time_us, row.tiebreak) for row in fetch(loader.bulk.connection, latest))
    batches = (positions[start : start + _LOADED_AT_ONCE] for start in range(0, len(positions), _LOADED_AT_ONCE))
    return [snapshot for batch in batches for snapshot in loader.snapshots(batch).values()]


def _sample(store: Store, window: Window, snapshots: list[Snapshot]) -> Sample:
    """Scales the stretches up to the input tokens of the whole window."""
    whole = traffic.summary(
        store, Filter(project=window.project, since_us=window.since_us, until_us=window.until_us + 1)
    )
    tokens = whole.input_tokens + whole.cache_read_tokens + whole.cache_write_tokens
    scale = tokens / (sum(snapshot.usage.prompt_tokens for snapshot in snapshots) or 1)
    return Sample(
        TimeSpan(window.since_us / 1e6, window.until_us / 1e6), {each.position: max(scale, 1) for each in snapshots}
    )


def _lock_if_stored(connection: Connection, project: str) -> bool:
    """A project that was deleted during the replay must leave nothing behind."""
    return bool(
        connection.execute(select(projects.c.project).where(projects.c.project == project).with_for_update()).first()
    )
