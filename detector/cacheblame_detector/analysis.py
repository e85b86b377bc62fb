"""Analyzes a whole set of snapshots in memory: its findings, incidents, totals and savings."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from math import inf
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cacheblame.model.dedupe import distinct_calls
from cacheblame.model.events import Limits
from cacheblame.model.snapshot import Snapshot, Usage, in_order
from cacheblame_detector.causes.cache_state import without_false_zeros
from cacheblame_detector.detector import DEFAULT_LIMITS, Detector
from cacheblame_detector.grouping import Grouping, Incident
from cacheblame_detector.judging import Cores, Judging, OneCore, Verdicts
from cacheblame_detector.preceding_events import PrecedingEvent, PrecedingEvents
from cacheblame_detector.request_events import RequestEvent, RequestEvents
from cacheblame_detector.results import Finding, NotFlagged
from cacheblame_detector.savings.forecast import Replays
from cacheblame_detector.savings.results import Savings
from cacheblame_detector.savings.totals import expiry_of
from cacheblame_detector.savings.wording import expiry_advice
from cacheblame_detector.summary import Summary
from cacheblame_detector.totals import Totals, TotalsBuilder


class Analysis(msgspec.Struct, frozen=True):
    """What `analyze --json` prints."""

    summary: Summary
    findings: list[Finding]
    incidents: list[Incident]  # costliest first
    budget_events: list[RequestEvent]
    totals: Totals
    preceding_events: list[PrecedingEvent]
    not_flagged: dict[NotFlagged, int]  # how many requests have no finding for each reason
    savings: Savings


class _Judged(NamedTuple):
    """The part of an analysis that comes from verdicts."""

    findings: dict[int, Finding]  # by the request's number among those reported on
    incidents: list[Incident]
    budget_events: list[RequestEvent]
    preceding_events: list[PrecedingEvent]
    not_flagged: dict[NotFlagged, int]


class TimeRange(NamedTuple):
    """What to report on. Earlier requests still serve as baselines."""

    since_us: int | None = None
    until_us: int | None = None
    zone: tzinfo | None = None  # of the days in the totals; None is the machine's

    def slice_of(self, calls: Sequence[Snapshot]) -> slice:
        """Where it lies among calls that are in order."""
        start, end = self.since_us or 0, inf if self.until_us is None else self.until_us
        return slice(*(bisect_left(calls, each, key=attrgetter("time_us")) for each in (start, end)))


ALL_TIME = TimeRange()
_ONE_CORE = OneCore()


def analyze(
    snapshots: Iterable[Snapshot],
    detector: Detector,
    limits: Limits = DEFAULT_LIMITS,
    predict: bool = False,
    period: TimeRange = ALL_TIME,
    every_diff: bool = True,
    cores: Cores = _ONE_CORE,
) -> Analysis:
    """`Judging` explains `predict` and `every_diff`. On several cores, it runs beside the forecast and the totals."""
    if predict:  # a mock's ids and usage mean nothing
        calls = in_order(replace(each, usage=Usage(), steps=(), summed=False) for each in snapshots)
    else:
        # As in the collector, also after merging: one record may have the markers, and another the zeros.
        calls = in_order(map(without_false_zeros, distinct_calls(map(without_false_zeros, snapshots))))
    span = period.slice_of(calls)
    verdicts = Judging(calls, detector, limits, predict, every_diff).shared_out(span.start, span.stop, cores)
    wait = cores.start(lambda: _gather(verdicts))
    replays = Replays(calls[span], detector.prices)
    usage = TotalsBuilder(calls[span], (lambda _: None) if predict else detector.prices.cost_usd, period.zone)
    judged = wait()
    findings = list(judged.findings.values())
    savings = replays.savings(findings)
    summary, totals = usage.with_losses(judged.findings)
    incidents = [
        replace(each, advice=expiry_advice(expiry_of(each.id, savings.workloads))) if each.cause == "expired" else each
        for each in judged.incidents
    ]
    events, preceding = judged.budget_events, judged.preceding_events
    return Analysis(summary, findings, incidents, events, totals, preceding, judged.not_flagged, savings)


def _gather(verdicts: Verdicts) -> _Judged:
    findings: dict[int, Finding] = {}
    not_flagged: list[NotFlagged] = []
    grouping, preceding, budgets = Grouping(), PrecedingEvents(), RequestEvents()
    for number, (snapshot, verdict) in enumerate(verdicts):
        grouping.add(snapshot, verdict)
        preceding.add(snapshot, verdict)
        if verdict.events:
            budgets.add(snapshot, verdict)
        if verdict.finding:
            findings[number] = verdict.finding
        if verdict.not_flagged:
            not_flagged.append(verdict.not_flagged)
    return _Judged(findings, grouping.incidents(), budgets.events, preceding.events(), dict(Counter(not_flagged)))
