"""Adds up judged requests: in all, and by day, session and model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from functools import cache
from typing import NamedTuple

import msgspec

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.results import Summary, Verdict, known_sum

_QUARTER_HOUR_US = 900_000_000  # every time zone's midnight falls on one
_NOT_COUNTS = ("hit_rate", "cost_usd", "lost_usd")


class JudgedRequest(NamedTuple):
    snapshot: Snapshot
    verdict: Verdict
    cost_usd: float | None


class Total(msgspec.Struct, frozen=True):
    name: str | None  # None for the requests that have no time, session or model
    summary: Summary


class Totals(msgspec.Struct, frozen=True):
    by_day: list[Total]  # latest first
    by_session: list[Total]  # this and the next: largest loss first
    by_model: list[Total]


def add_up(requests: Iterable[JudgedRequest], zone: tzinfo | None) -> tuple[Summary, Totals]:
    """Days are those of `zone`, or of the machine if it is None."""

    @cache
    def day(quarter_hour: int) -> str:
        return datetime.fromtimestamp(quarter_hour * _QUARTER_HOUR_US / 1e6, zone).date().isoformat()

    # Each request is added once, to the cell of its day, session and model. The totals then add up cells.
    cells: dict[tuple[str | None, ...], list[JudgedRequest]] = defaultdict(list)
    for request in requests:
        snapshot = request.snapshot
        date = None if snapshot.untimed_capture else day(snapshot.time_us // _QUARTER_HOUR_US)
        cells[date, snapshot.tags.get("conversation"), snapshot.model or None].append(request)
    summaries = {names: _summary(members) for names, members in cells.items()}

    def by(column: int) -> list[Total]:
        groups = defaultdict(list)
        for names, summary in summaries.items():
            groups[names[column]].append(summary)
        return [Total(name, _sum(members)) for name, members in groups.items()]

    days = sorted(by(0), key=lambda total: total.name or "", reverse=True)
    return _sum(list(summaries.values())), Totals(days, sorted(by(1), key=_loss), sorted(by(2), key=_loss))


def _loss(total: Total) -> tuple[float, int, float]:
    return -(total.summary.lost_usd or 0), -total.summary.lost_tokens, -(total.summary.cost_usd or 0)


def _summary(requests: Sequence[JudgedRequest]) -> Summary:
    usages = [request.snapshot.usage for request in requests]
    costs = [request.cost_usd for request in requests]
    findings = [finding for request in requests if (finding := request.verdict.finding)]
    unmeasured = [usage.prompt_tokens for usage in usages if usage.cache_read_tokens is None]
    return Summary.of(
        requests=len(requests),
        input_tokens=sum(usage.input_tokens or 0 for usage in usages),
        cache_read_tokens=sum(usage.cache_read_tokens or 0 for usage in usages),
        cache_write_tokens=sum(usage.cache_write_tokens or 0 for usage in usages),
        output_tokens=sum(usage.output_tokens or 0 for usage in usages),
        cost_usd=known_sum(costs),
        unpriced_requests=costs.count(None),
        unmeasured_requests=len(unmeasured),
        unmeasured_tokens=sum(unmeasured),
        unpriced_findings=sum(finding.lost_usd is None for finding in findings),
        lost_tokens=sum(finding.lost_tokens for finding in findings),
        lost_usd=known_sum(finding.lost_usd for finding in findings),
    )


def _sum(parts: Sequence[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    names = (name for name in Summary.__struct_fields__ if name not in _NOT_COUNTS)
    return Summary.of(
        cost_usd=known_sum(part.cost_usd for part in parts),
        lost_usd=known_sum(part.lost_usd for part in parts),
        **{name: sum(getattr(part, name) for part in parts) for name in names},
    )
