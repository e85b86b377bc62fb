"""Adds up judged requests: in all, and by day, session and model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, tzinfo
from functools import cache, partial
from operator import attrgetter
from typing import Any

import msgspec

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.results import Finding
from cacheblame_detector.summary import Summary, known_sum

_QUARTER_HOUR_US = 900_000_000  # every time zone's midnight falls on one
_NOT_COUNTS = ("hit_rate", "cost_usd", "lost_usd")
_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")

_Cell = tuple[str | None, str | None, str | None]


class Total(msgspec.Struct, frozen=True):
    name: str | None  # None for the requests that have no time, session or model
    summary: Summary


class Totals(msgspec.Struct, frozen=True):
    by_day: list[Total]  # latest first
    by_session: list[Total]  # this and the next: largest loss first
    by_model: list[Total]


class TotalsBuilder:
    """Adds each request once, to the cell of its day, session and model. The totals then add up cells.

    Losses come last, so that the rest can be done while the requests are being judged.
    """

    def __init__(
        self, requests: Sequence[Snapshot], cost_of: Callable[[Snapshot], float | None], zone: tzinfo | None
    ) -> None:
        """Days are those of `zone`, or of the machine if it is None."""
        self._requests, self._day = requests, cache(partial(_day, zone=zone))
        cells: dict[_Cell, list[Snapshot]] = defaultdict(list)
        for request in requests:
            cells[self._cell(request)].append(request)
        self._usage = {cell: _usage(members, list(map(cost_of, members))) for cell, members in cells.items()}

    def with_losses(self, findings: Mapping[int, Finding]) -> tuple[Summary, Totals]:
        """`findings` are by the index of their request."""
        lost = defaultdict(list)
        for index, finding in findings.items():
            lost[self._cell(self._requests[index])].append(finding)
        summaries = {cell: Summary.of(**usage, **_losses(lost[cell])) for cell, usage in self._usage.items()}

        def by(column: int) -> list[Total]:
            groups = defaultdict(list)
            for cell, summary in summaries.items():
                groups[cell[column]].append(summary)
            return [Total(name, _sum(members)) for name, members in groups.items()]

        days = sorted(by(0), key=lambda total: total.name or "", reverse=True)
        return _sum(list(summaries.values())), Totals(days, sorted(by(1), key=_loss), sorted(by(2), key=_loss))

    def _cell(self, request: Snapshot) -> _Cell:
        day = None if request.untimed_capture else self._day(request.time_us // _QUARTER_HOUR_US)
        return day, request.tags.get("conversation"), request.model or None


def _day(quarter_hour: int, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(quarter_hour * _QUARTER_HOUR_US / 1e6, zone).date().isoformat()


def _loss(total: Total) -> tuple[float, int, float]:
    return -(total.summary.lost_usd or 0), -total.summary.lost_tokens, -(total.summary.cost_usd or 0)


def _usage(requests: Sequence[Snapshot], costs: list[float | None]) -> dict[str, Any]:
    usages = [request.usage for request in requests]
    unmeasured = [usage.prompt_tokens for usage in usages if usage.cache_read_tokens is None]
    return {name: sum(filter(None, map(attrgetter(name), usages))) for name in _TOKENS} | {
        "requests": len(requests),
        "cost_usd": known_sum(costs),
        "unpriced_requests": costs.count(None),
        "unmeasured_requests": len(unmeasured),
        "unmeasured_tokens": sum(unmeasured),
    }


def _losses(findings: Sequence[Finding]) -> dict[str, Any]:
    return {
        "unpriced_findings": sum(finding.lost_usd is None for finding in findings),
        "lost_tokens": sum(finding.lost_tokens for finding in findings),
        "lost_usd": known_sum(finding.lost_usd for finding in findings),
    }


def _sum(parts: Sequence[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    names = (name for name in Summary.__struct_fields__ if name not in _NOT_COUNTS)
    return Summary.of(
        cost_usd=known_sum(part.cost_usd for part in parts),
        lost_usd=known_sum(part.lost_usd for part in parts),
        **{name: sum(getattr(part, name) for part in parts) for name in names},
    )
