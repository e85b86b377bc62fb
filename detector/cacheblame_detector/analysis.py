"""Judges a whole set of snapshots at once, in memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from cacheblame.model.dedupe import distinct_calls
from cacheblame.model.events import EventKind, Limits
from cacheblame.model.snapshot import CompactionLevel, Snapshot, Usage
from cacheblame_detector.baseline.history import MemoryHistory
from cacheblame_detector.baseline.index_keys import index_keys
from cacheblame_detector.detector import DEFAULT_LIMITS, Detector
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.grouping import Incident
from cacheblame_detector.results import Finding, Summary, Verdict, known_sum, time_of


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


def analyze(
    snapshots: Iterable[Snapshot], detector: Detector, limits: Limits = DEFAULT_LIMITS, predict: bool = False
) -> Analysis:
    if predict:  # a mock's ids and usage mean nothing
        calls = [msgspec.structs.replace(snapshot, usage=Usage(), steps=(), summed=False) for snapshot in snapshots]
    else:
        calls = distinct_calls(snapshots)
    findings: list[Finding] = []
    events: list[RequestEvent] = []
    identities: set[tuple[str, int]] = set()
    members: dict[str, tuple[Snapshot, list[Finding]]] = {}
    savings: dict[tuple[str, str | None], float] = defaultdict(float)
    costs: list[float | None] = []
    for snapshot, verdict in verdicts(calls, detector, limits, predict):
        costs.append(None if predict else detector.prices.cost_usd(snapshot))
        savings[_environment(snapshot)] += verdict.longer_lifetime_saving_usd
        if finding := verdict.finding:
            findings.append(finding)
            members.setdefault(finding.incident_id, (snapshot, []))[1].append(finding)
        for event in verdict.events:
            if not event.identity or (snapshot.project, event.identity) not in identities:
                identities.add((snapshot.project, event.identity))
                fields = msgspec.structs.asdict(event)
                del fields["identity"]
                caused = finding.incident_id if finding and event_causes(event.kind, finding.cause) else None
                events.append(
                    RequestEvent(request_id=snapshot.id, time=time_of(snapshot), incident_id=caused, **fields)
                )
    incidents = [Incident.of(found, first, savings[_environment(first)]) for first, found in members.values()]
    incidents.sort(key=lambda incident: (-(incident.lost_usd or 0), -incident.lost_tokens, incident.id))
    return Analysis(_summary(calls, costs, findings), findings, incidents, events)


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
        verdict = detector.predict(snapshot, history) if predict else detector.judge(snapshot, history, limits)
        history.add(snapshot, index_keys(snapshot))
        if verdict.finding and verdict.baseline:
            diff = build_diff(verdict.baseline, snapshot, history.text)
            verdict = msgspec.structs.replace(verdict, finding=verdict.finding.with_diff(diff))
        yield snapshot, verdict


def _environment(snapshot: Snapshot) -> tuple[str, str | None]:
    return snapshot.project, snapshot.tags.get("environment")


def _summary(calls: list[Snapshot], costs: list[float | None], findings: list[Finding]) -> Summary:
    unmeasured = [call.usage.prompt_tokens for call in calls if call.usage.cache_read_tokens is None]
    return Summary.of(
        requests=len(calls),
        input_tokens=sum(call.usage.input_tokens or 0 for call in calls),
        cache_read_tokens=sum(call.usage.cache_read_tokens or 0 for call in calls),
        cache_write_tokens=sum(call.usage.cache_write_tokens or 0 for call in calls),
        output_tokens=sum(call.usage.output_tokens or 0 for call in calls),
        cost_usd=known_sum(costs),
        unpriced_requests=costs.count(None),
        unmeasured_requests=len(unmeasured),
        unmeasured_tokens=sum(unmeasured),
        unpriced_findings=sum(finding.lost_usd is None for finding in findings),
        lost_tokens=sum(finding.lost_tokens for finding in findings),
        lost_usd=known_sum(finding.lost_usd for finding in findings),
    )
