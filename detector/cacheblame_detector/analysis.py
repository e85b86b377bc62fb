"""Judges a whole set of snapshots at once, in memory."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import tzinfo
from math import inf
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from cacheblame.model.dedupe import distinct_calls
from cacheblame.model.events import BudgetEvent, EventKind, Limits
from cacheblame.model.snapshot import CompactionLevel, Snapshot, Usage, in_order
from cacheblame_detector.baseline.history import MemoryHistory
from cacheblame_detector.baseline.index_keys import IndexKeys
from cacheblame_detector.detector import DEFAULT_LIMITS, Detector
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.grouping import Grouping, Incident
from cacheblame_detector.preceding_events import PrecedingEvent, PrecedingEvents
from cacheblame_detector.results import Finding, NotFlagged, Verdict, time_of
from cacheblame_detector.savings.forecast import Replays
from cacheblame_detector.savings.results import Savings
from cacheblame_detector.savings.totals import expiry_of
from cacheblame_detector.savings.wording import expiry_advice
from cacheblame_detector.summary import Summary
from cacheblame_detector.totals import Tally, Totals

EXAMPLES = 3  # of an incident's findings


class RequestEvent(msgspec.Struct, frozen=True, kw_only=True):
    """A budget event, with the request in which it was seen."""

    request_id: str
    time: str | None
    kind: EventKind
    tool: str | None
    location: str | None
    size: int | None
    limit: int | None
    level: CompactionLevel | None
    incident_id: str | None  # of the finding that it caused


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


class Judged(NamedTuple):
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


def analyze(
    snapshots: Iterable[Snapshot],
    detector: Detector,
    limits: Limits = DEFAULT_LIMITS,
    predict: bool = False,
    period: TimeRange = ALL_TIME,
    every_diff: bool = True,
    start: Callable[[Callable[[], Judged]], Callable[[], Judged]] = lambda work: work,
) -> Analysis:
    """Without `every_diff`, only each incident's first `EXAMPLES` findings and its costliest are sure to have a diff.

    `start` may run the judging elsewhere, beside the rest. It returns a function that waits for the result.
    """
    if predict:  # a mock's ids and usage mean nothing
        calls = in_order(replace(each, usage=Usage(), steps=(), summed=False) for each in snapshots)
    else:
        calls = in_order(distinct_calls(snapshots))
    span = period.slice_of(calls)
    needs_diff = (lambda _: True) if every_diff else _Examples()
    wait = start(lambda: _gather(verdicts(calls[: span.stop], detector, limits, predict, span.start, needs_diff)))
    replays = Replays(calls[span], detector.prices)
    tally = Tally(calls[span], (lambda _: None) if predict else detector.prices.cost_usd, period.zone)
    judged = wait()
    findings = list(judged.findings.values())
    savings = replays.savings(findings)
    summary, totals = tally.with_losses(judged.findings)
    incidents = [
        replace(each, advice=expiry_advice(expiry_of(each.id, savings.workloads))) if each.cause == "expired" else each
        for each in judged.incidents
    ]
    events, preceding = judged.budget_events, judged.preceding_events
    return Analysis(summary, findings, incidents, events, totals, preceding, judged.not_flagged, savings)


def _gather(judged: Iterable[tuple[Snapshot, Verdict]]) -> Judged:
    findings: dict[int, Finding] = {}
    events: list[RequestEvent] = []
    identities: set[tuple[str, int]] = set()
    not_flagged: list[NotFlagged] = []
    grouping, preceding = Grouping(), PrecedingEvents()
    for number, (snapshot, verdict) in enumerate(judged):
        grouping.add(snapshot, verdict)
        preceding.add(snapshot, verdict)
        if finding := verdict.finding:
            findings[number] = finding
        if verdict.not_flagged:
            not_flagged.append(verdict.not_flagged)
        for event in verdict.events:
            if not event.identity or (snapshot.project, event.identity) not in identities:
                identities.add((snapshot.project, event.identity))
                events.append(_request_event(event, snapshot, finding))
    return Judged(findings, grouping.incidents(), events, preceding.events(), dict(Counter(not_flagged)))


def _request_event(event: BudgetEvent, request: Snapshot, finding: Finding | None) -> RequestEvent:
    fields = asdict(event)
    del fields["identity"]
    caused = finding.incident_id if finding and event_causes(event.kind, finding.cause) else None
    return RequestEvent(request_id=request.id, time=time_of(request), incident_id=caused, **fields)


def event_causes(kind: str, cause: str) -> bool:
    """Whether a budget event is behind a finding on the same request."""
    if kind == "compaction":
        return cause == "compacted"
    return kind == "tool_result_rewritten" and cause in ("messages_changed", "compacted")


def verdicts(
    calls: Sequence[Snapshot],
    detector: Detector,
    limits: Limits = DEFAULT_LIMITS,
    predict: bool = False,
    first: int = 0,
    needs_diff: Callable[[Finding], bool] = lambda _: True,
) -> Iterator[tuple[Snapshot, Verdict]]:
    """Each call from the one at index `first` on, with its verdict. The calls must be in order of position."""
    histories: dict[str, MemoryHistory] = defaultdict(MemoryHistory)
    for index, snapshot in enumerate(calls):
        history, keys = histories[snapshot.project], IndexKeys(snapshot)
        history.keep_texts(snapshot)
        if index >= first:
            verdict = (
                detector.predict(snapshot, history) if predict else detector.judge(snapshot, history, limits, keys)
            )
            if verdict.finding and verdict.baseline and needs_diff(verdict.finding):
                diff = build_diff(verdict.baseline, snapshot, history.text)
                verdict = replace(verdict, finding=verdict.finding.with_diff(diff))
            yield snapshot, verdict
        history.add(snapshot, keys.listed())


class _Examples:
    """Picks the findings that a report for people can show: each incident's first few, and its costliest."""

    def __init__(self) -> None:
        self._seen = Counter[str]()
        self._costliest: dict[str, tuple[float, int]] = {}

    def __call__(self, finding: Finding) -> bool:
        id = finding.incident_id
        self._seen[id] += 1
        if is_costliest := id not in self._costliest or costliness(finding) > self._costliest[id]:
            self._costliest[id] = costliness(finding)
        return is_costliest or self._seen[id] <= EXAMPLES


def costliness(finding: Finding) -> tuple[float, int]:
    return finding.cost_usd or 0, finding.lost_tokens
