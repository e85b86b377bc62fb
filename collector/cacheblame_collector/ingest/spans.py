"""Remembers recent spans in the database, so that nested spans of one call meet whichever collector gets each."""

from collections import defaultdict
from collections.abc import Iterable

from cacheblame.model.snapshot import DEFAULT_PROJECT, Snapshot
from cacheblame.otlp.nesting import Nesting, Span
from cacheblame.otlp.signals import Signal
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.projects import lock_project
from cacheblame_collector.db.store import Store

_KEPT_US = 60 * tables.MINUTE_US  # the spans of one call end together, and exporters retry for minutes


def resolve_nesting(
    store: Store, signals: Iterable[tuple[Signal, Snapshot | None]], project: str | None
) -> list[Snapshot]:
    """The calls among the signals, named so that each counts once. `project`, if given, overrides their tags."""
    calls: list[Snapshot] = []
    by_project: dict[str, list[tuple[Signal, Snapshot | None]]] = defaultdict(list)
    for signal, call in signals:
        if not signal.is_event:
            by_project[project or signal.text("cacheblame.project") or DEFAULT_PROJECT].append((signal, call))
        elif call:
            calls.append(call)
    for name, spans in by_project.items():
        with store.write() as connection:
            if any(call for _, call in spans):  # of two collectors at once, the second then sees the first's spans
                lock_project(connection, name)
            calls += _resolve(Bulk(connection, name), spans)
    return calls


def _resolve(bulk: Bulk, spans: list[tuple[Signal, Snapshot | None]]) -> list[Snapshot]:
    table, now = tables.spans, now_us()
    traces = {(signal.trace_id,) for signal, _ in spans}
    nesting = Nesting(Span(*row) for row in bulk.select(table, Span._fields, ("trace_id",), traces))
    calls = list(nesting.resolve(spans))
    if rows := [(*span, now) for span in nesting.to_remember]:
        bulk.insert_values(table, (*Span._fields, "seen_us"), rows, "ON CONFLICT DO NOTHING")
        bulk.connection.execute(table.delete().where(table.c.project == bulk.project, table.c.seen_us < now - _KEPT_US))
    return calls
