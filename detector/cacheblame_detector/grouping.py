"""Incidents: the findings that share a workload, a cause and a place, and so have one fix."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import msgspec

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.variants import find_variant
from cacheblame_detector.episodes import MIN_REQUESTS, Count, Episode, slot_of, stops
from cacheblame_detector.places import folded_place, is_in_a_tool, title_of
from cacheblame_detector.results import Cause, Finding, Owner, Reason, Verdict, owner_of
from cacheblame_detector.summary import known_sum
from cacheblame_detector.workloads import is_same_workload, sender_of, workload_id

State = Literal["open", "resolved", "regressed", "muted"]


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    cause: Cause
    owner: Owner
    title: str
    findings: int
    lost_tokens: int
    lost_usd: float | None
    unpriced_findings: int = 0  # which `lost_usd` leaves out
    first_seen: str | None
    last_seen: str | None
    project: str
    environment: str | None
    release: str | None  # this and `source` are those that began its latest episode
    source: str | None
    advice: str | None = None
    state: State = "open"
    episodes: tuple[Episode, ...] = ()  # oldest first


def workload_of_miss(request: Snapshot, baseline: Snapshot, reason: Reason, history: History) -> int:
    variant = None if is_sender_wide(reason.cause) else find_variant(request, history)
    # A faulty tool may be written for each tenant, so the tools cannot then tell one workload from another.
    return workload_id(request, baseline, variant, by_tools=not is_in_a_tool(reason))


def incident_id(workload: int, reason: Reason, request: Snapshot) -> str:
    scope = sender_of(request) if is_sender_wide(reason.cause) else workload
    return f"{fingerprint((scope, reason.cause, folded_place(reason, request))):016x}"[-12:]


def is_sender_wide(cause: str) -> bool:
    """Whether the fix lies outside the prompt, so that one incident covers all prompts of a source and environment.

    An application that writes a prompt for each user would otherwise have an expiry incident for each.
    """
    return owner_of(cause) != "app" or cause == "marker_ignored"


def state_after(episodes: Sequence[Episode]) -> State:
    return "resolved" if episodes[-1].ended else "regressed" if len(episodes) > 1 else "open"


class _Member(NamedTuple):
    request: Snapshot
    workload: int
    finding: Finding


class Grouping:
    """Gathers incidents in memory, from verdicts that are added in order of position."""

    def __init__(self) -> None:
        self._members: dict[str, list[_Member]] = defaultdict(list)
        self._requests: dict[int, Counter[tuple[int, str]]] = {}  # of each workload, by slot and release
        self._first_requests: dict[object, dict[int, Snapshot]] = defaultdict(dict)  # by sender and workload

    def add(self, request: Snapshot, verdict: Verdict) -> None:
        if (workload := verdict.workload) is None:
            return
        if workload not in self._requests:
            self._requests[workload] = Counter()
            self._first_requests[sender_of(request)][workload] = request
        self._requests[workload][_slot_and_release(request)] += 1
        if verdict.finding:
            self._members[verdict.finding.incident_id].append(_Member(request, workload, verdict.finding))

    def incidents(self) -> list[Incident]:
        """The costliest first."""
        found = [self._incident(members) for members in self._members.values()]
        return sorted(found, key=lambda incident: (-(incident.lost_usd or 0), -incident.lost_tokens, incident.id))

    def _incident(self, members: list[_Member]) -> Incident:
        (request, _, finding), whole, episodes = members[0], _episode(members), tuple(self._episodes(members))
        return Incident(
            id=finding.incident_id,
            cause=finding.cause,
            owner=finding.owner,
            title=title_of([member.finding for member in members]),
            findings=whole.findings,
            lost_tokens=whole.lost_tokens,
            lost_usd=whole.lost_usd,
            unpriced_findings=whole.unpriced_findings,
            first_seen=whole.first_seen,
            last_seen=whole.last_seen,
            project=request.project,
            environment=request.tags.get("environment"),
            release=episodes[-1].release,
            source=episodes[-1].source,
            state="muted" if finding.owner == "expected" else state_after(episodes),
            episodes=episodes,
        )

    def _episodes(self, members: list[_Member]) -> Iterator[Episode]:
        findings = Counter(_slot_and_release(member.request) for member in members)
        requests = [Count(*key, n) for each in self._workloads(members) for key, n in self._requests[each].items()]
        found = stops([Count(*key, n) for key, n in findings.items()], requests, members[0].finding.owner)
        ends = [stop.until_us for stop in found]
        for number, own in groupby(members, key=lambda member: bisect_right(ends, member.request.time_us)):
            episode = _episode(list(own))
            yield found[number].mark(episode) if number < len(found) else episode

    def _workloads(self, members: list[_Member]) -> set[int]:
        """The ids of an incident's workload: its own, and those that an edit or a tenant's name gives it."""
        latest = members[-1]
        of_sender = self._first_requests[sender_of(latest.request)]
        if is_sender_wide(latest.finding.cause):
            return set(of_sender)
        alike = {
            workload
            for workload, first in of_sender.items()
            if self._requests[workload].total() >= MIN_REQUESTS and is_same_workload(latest.request, first)
        }
        return {latest.workload, workload_id(latest.request), *alike} & self._requests.keys()


def _slot_and_release(request: Snapshot) -> tuple[int, str]:
    return slot_of(request.time_us), request.tags.get("release", "")


def _episode(members: Sequence[_Member]) -> Episode:
    findings, tags = [member.finding for member in members], members[0].request.tags
    return Episode(
        first_seen=next((each.time for each in findings if each.time), None),
        last_seen=next((each.time for each in reversed(findings) if each.time), None),
        release=tags.get("release") or None,
        source=tags.get("source") or None,
        findings=len(findings),
        lost_tokens=sum(each.lost_tokens for each in findings),
        lost_usd=known_sum(each.lost_usd for each in findings),
        unpriced_findings=sum(each.lost_usd is None for each in findings),
    )
