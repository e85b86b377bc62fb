"""Remembers recent spans in the database, so that nested spans of one call meet whichever collector gets each."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection

from cacheblame.model.snapshot import DEFAULT_PROJECT, Position, Snapshot
from cacheblame.otlp.nesting import Arrival, Span, resolve
from cacheblame.parsing.times import MINUTE_US
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.projects import lock_project
from cacheblame_collector.db.requests import load_requests, remove_requests
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.transaction import project_transaction

_KEPT_US = 60 * MINUTE_US  # the spans of one call end together, and exporters retry for minutes
_BY_TRACE = ("trace_id",)


def resolve_nesting(store: Store, arrivals: Iterable[Arrival], project: str | None) -> list[Snapshot]:
    """The calls among the signals, named so that each counts once. `project`, if given, overrides their tags."""
    calls: list[Snapshot] = []
    by_project: dict[str, list[Arrival]] = defaultdict(list)
    for signal, call in arrivals:
        if not signal.is_event:
            by_project[project or signal.project or DEFAULT_PROJECT].append((signal, call))
        elif call:
            calls.append(call)
    for name, spans in by_project.items():
        with store.write() as connection:
            calls += _resolve(store, connection, name, spans)
    return calls


def _resolve(store: Store, connection: Connection, project: str, spans: list[Arrival]) -> list[Snapshot]:
    bulk, table, now = Bulk(connection, project), tables.spans, now_us()
    traces = {(signal.trace_id,) for signal, _ in spans}
    if any(call for _, call in spans) or any(name for (name,) in bulk.select(table, ("call_id",), _BY_TRACE, traces)):
        lock_project(connection, project)  # of two collectors at once, the second then sees the first's spans
    rows = sorted(bulk.select(table, ("seen_us", *Span._fields), _BY_TRACE, traces))
    resolved = resolve(spans, [Span(*row[1:]) for row in rows])
    if remembered := [(*span, now) for span in resolved.spans]:
        bulk.insert_values(table, (*Span._fields, "seen_us"), remembered, "ON CONFLICT DO NOTHING")
        connection.execute(table.delete().where(table.c.project == bulk.project, table.c.seen_us < now - _KEPT_US))
    if sums := resolved.sums and bulk.select(tables.requests, POSITION, ("id",), list(zip(resolved.sums))):
        with project_transaction(store, connection, project) as transaction:
            remove_requests(transaction, load_requests(transaction, [Position(*row) for row in sums]))
    return resolved.calls
