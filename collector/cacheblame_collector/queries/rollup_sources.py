"""Pairs each rollup table with the table whose rows it sums, so that a query can read from either."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, FromClause, Table, case, func, literal_column

from cacheblame_collector.db import tables

_ONE: ColumnElement[int] = literal_column("1")
_ZERO: ColumnElement[int] = literal_column("0")


@dataclass(frozen=True)
class RollupSource:
    table: Table
    count: str  # the column of `table` that counts rows
    rows: Table
    tiebreak: str  # the column of `rows` that orders those of one instant
    # What one row adds to a column of `table`. By default that is the row's own column of the same name.
    measures: Mapping[str, ColumnElement[Any]] = field(default_factory=dict)
    by_tag: Table | None = None  # the same sums, or some of them, for each custom tag

    def row_value(self, name: str) -> ColumnElement[Any]:
        if name == self.count:
            return _ONE
        if name == "tag_value":
            return tables.request_tags.c.tag_value
        return self.measures[name] if name in self.measures else self.rows.c[name]


def same_request(one: FromClause, other: FromClause) -> ColumnElement[bool]:
    same = [one.c[name] == other.c[name] for name in ("project", "time_us", "tiebreak")]
    return same[0] & same[1] & same[2]


def _one_if(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return case((condition, _ONE), else_=_ZERO)


_UNMEASURED = tables.requests.c.cache_read_tokens.is_(None)
_INPUT, _WRITTEN = (func.coalesce(tables.requests.c[name], _ZERO) for name in ("input_tokens", "cache_write_tokens"))

USAGE = RollupSource(
    tables.usage_rollups,
    "requests",
    tables.requests,
    "tiebreak",
    {
        "unpriced_requests": _one_if(tables.requests.c.cost_usd.is_(None)),
        "unmeasured_requests": _one_if(_UNMEASURED),
        "unmeasured_tokens": case((_UNMEASURED, _INPUT.cast(BigInteger) + _WRITTEN), else_=_ZERO),
        "composed_requests": _one_if(tables.requests.c.history_weight.is_not(None)),
    },
    tables.tag_usage_rollups,
)
LOSSES = RollupSource(
    tables.loss_rollups,
    "findings",
    tables.findings,
    "tiebreak",
    {"unpriced_findings": _one_if(tables.findings.c.lost_usd.is_(None))},
    tables.tag_loss_rollups,
)
EVENTS = RollupSource(
    tables.event_rollups,
    "events",
    tables.budget_events,
    "id",
    {"tool": func.coalesce(tables.budget_events.c.tool, "")},
)
