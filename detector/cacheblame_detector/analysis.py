"""Judges a whole set of snapshots at once, in memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from functools import cache
from typing import NamedTuple

import msgspec

from cacheblame.model.dedupe import distinct_calls
from cacheblame.model.events import EventKind, Limits
from cacheblame.model.snapshot import CompactionLevel, Snapshot, Usage
from cacheblame_detector.baseline.history import MemoryHistory
from cacheblame_detector.baseline.index_keys import IndexKeys
from cacheblame_detector.detector import DEFAULT_LIMITS, Detector
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.grouping import Grouping, Incident
from cacheblame_detector.preceding_events import PrecedingEvent, preceding_events
from cacheblame_detector.results import Finding, NotFlagged, Summary, Verdict, time_of
from cacheblame_detector.savings.forecast import forecast
from cacheblame_detector.savings.results import Savings
from cacheblame_detector.savings.totals import expiry_of
from cacheblame_detector.savings.wording import expiry_advice
from cacheblame_detector.totals import JudgedRequest, Totals, add_up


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


class Judgment(msgspec.Struct, frozen=True):
    """What the verdicts on a set of requests add up to."""

    summary: Summary
    findings: list[Finding]
    incidents: list[Incident]  # costliest first
    budget_events: list[RequestEvent]
    totals: Totals
    preceding_events: list[PrecedingEvent]
    not_flagged: dict[NotFlagged, int]  # how many requests have no finding for each reason


class Analysis(Judgment, frozen=True):
    """What `analyze --json` prints."""

    savings: Savings


class TimeRange(NamedTuple):
    """What to report on. Earlier requests still serve as baselines."""

    since_us: int | None = None
    until_us: int | None = None
    zone: tzinfo | None = None  # of the days in the totals; None is the machine's

    def holds(self, snapshot: Snapshot) -> bool:
        return (self.since_us or 0) <= snapshot.time_us and (self.until_us is None or snapshot.time_us < self.until_us)


ALL_TIME = TimeRange()


def analyze(
    snapshots: Iterable[Snapshot],
    detector: Detector,
    limits: Limits = DEFAULT_LIMITS,
    predict: bool = False,
    period: TimeRange = ALL_TIME,
    start: Callable[[Callable[[], Judgment]], Callable[[], Judgment]] = cache,
) -> Analysis:
    """`start` may run the judging beside the forecast of savings. It returns a function that gives the result."""
    if predict:  # a mock's ids and usage mean nothing
        calls = [msgspec.structs.replace(snapshot, usage=Usage(), steps=(), summed=False) for snapshot in snapshots]
    else:
        calls = distinct_calls(snapshots)
    judging = start(lambda: _judge(calls, detector, limits, predict, period))

    def findings() -> Iterator[Finding]:  # the forecast asks for them only after its replays
        yield from judging().findings

    savings = forecast(filter(period.holds, calls), detector.prices, findings())
    judgment = judging()
    incidents = [
        msgspec.structs.replace(each, advice=expiry_advice(expiry_of(each.id, savings.workloads)))
        if each.cause == "expired"
        else each
        for each in judgment.incidents
    ]
    return Analysis(**msgspec.structs.asdict(msgspec.structs.replace(judgment, incidents=incidents)), savings=savings)


def _judge(calls: list[Snapshot], detector: Detector, limits: Limits, predict: bool, period: TimeRange) -> Judgment:
    findings: list[Finding] = []
    events: list[RequestEvent] = []
    identities: set[tuple[str, int]] = set()
    grouping = Grouping()
    judged: list[JudgedRequest] = []
    for snapshot, verdict in verdicts(calls, detector, limits, predict):
        if not period.holds(snapshot):
            continue
        judged.append(JudgedRequest(snapshot, verdict, None if predict else detector.prices.cost_usd(snapshot)))
        grouping.add(snapshot, verdict)
        if finding := verdict.finding:
            findings.append(finding)
        for event in verdict.events:
            if not event.identity or (snapshot.project, event.identity) not in identities:
                identities.add((snapshot.project, event.identity))
                fields = msgspec.structs.asdict(event)
                del fields["identity"]
                caused = finding.incident_id if finding and event_causes(event.kind, finding.cause) else None
                events.append(
                    RequestEvent(request_id=snapshot.id, time=time_of(snapshot), incident_id=caused, **fields)
                )
    summary, totals = add_up(judged, period.zone)
    not_flagged = dict(Counter(reason for each in judged if (reason := each.verdict.not_flagged)))
    return Judgment(summary, findings, grouping.incidents(), events, totals, preceding_events(judged), not_flagged)


def event_causes(kind: str, cause: str) -> bool:
    """Whether a budget event is behind a finding on the same request."""
    if kind == "compaction":
        return cause == "compacted"
    return kind == "tool_result_rewritten" and cause in ("messages_changed", "compacted")


def verdicts(
    calls: list[Snapshot], detector: Detector, limits: Limits = DEFAULT_LIMITS, predict: bool = False
) -> Iterator[tuple[Snapshot, Verdict]]:
    """Each call with its verdict, in order of position."""
    histories: dict[str, MemoryHistory] = defaultdict(MemoryHistory)
    for snapshot in sorted(calls, key=lambda snapshot: snapshot.position):
        history = histories[snapshot.project]
        history.keep_texts(snapshot)
        keys = IndexKeys(snapshot)
        verdict = detector.predict(snapshot, history) if predict else detector.judge(snapshot, history, limits, keys)
        history.add(snapshot, keys.listed())
        if verdict.finding and verdict.baseline:
            diff = build_diff(verdict.baseline, snapshot, history.text)
            verdict = msgspec.structs.replace(verdict, finding=verdict.finding.with_diff(diff))
        yield snapshot, verdict
