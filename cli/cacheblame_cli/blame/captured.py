"""Briefs and blame for calls that are in memory: those of capture files, of `cacheblame run` and of a test."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from cacheblame.model.snapshot import Snapshot
from cacheblame_cli.blame.blamer import Blamer
from cacheblame_detector.fixes.brief import Brief, Example, incident_brief, recommendation_brief
from cacheblame_detector.fixes.suspects import Suspect
from cacheblame_detector.grouping import Incident
from cacheblame_detector.results import Finding, time_of
from cacheblame_detector.savings.results import Recommendation


class CapturedBriefs:
    """Does no work until a brief is asked for, since a report shows only a few. `paths` are the capture files."""

    def __init__(
        self,
        snapshots: Sequence[Snapshot],
        incidents: Sequence[Incident],
        findings: Sequence[Finding],
        recommendations: Sequence[Recommendation] = (),
        paths: Collection[Path] = (),
    ) -> None:
        self._snapshots, self._paths = snapshots, paths
        self._findings = findings
        self.incidents = {each.id: each for each in incidents}
        self.recommendations = {each.id: each for each in recommendations}
        self._suspects: dict[str, Suspect | None] = {}

    def brief(self, id: str) -> Brief:
        """Of an incident or a recommendation."""
        if recommendation := self.recommendations.get(id):
            return recommendation_brief(
                recommendation, self._example(recommendation.request_id, recommendation.baseline_id)
            )
        incident, finding = self.incidents[id], self._first_findings[id]
        example = self._example(finding.request_id, finding.baseline_id, finding.time)
        return incident_brief(incident, finding, example, self._release_before(incident))

    def suspect(self, id: str) -> Suspect | None:
        """The likeliest line, if the current folder is in a repository that has one."""
        if id not in self._suspects:
            brief = self.brief(id)
            blamer = self._blamer if brief.can_be_blamed else None
            self._suspects[id] = next(iter(blamer.blame(brief, thorough=False).suspects), None) if blamer else None
        return self._suspects[id]

    @property
    def root(self) -> Path:
        """The folder that a suspect's path is relative to."""
        return self._blamer.root if self._blamer else Path.cwd()

    @cached_property
    def _blamer(self) -> Blamer | None:
        return Blamer.in_current_repository(self._paths)

    @cached_property
    def _first_findings(self) -> dict[str, Finding]:
        return {finding.incident_id: finding for finding in reversed(self._findings)}

    @cached_property
    def _by_id(self) -> dict[str, list[Snapshot]]:
        found: dict[str, list[Snapshot]] = {}
        for snapshot in self._snapshots:
            found.setdefault(snapshot.id, []).append(snapshot)
        return found

    def _example(self, request_id: str, baseline_id: str | None, time: str | None = None) -> Example:
        """A mock or a recording may give several calls one id, and a log may repeat a capture's call."""
        request, baseline = (
            max(
                self._by_id.get(id or "", ()), key=lambda each: (bool(each.system), time_of(each) == time), default=None
            )
            for id in (request_id, baseline_id)
        )
        texts = {key: text for each in (request, baseline) if each for key, text in each.texts().items()}
        return Example(request, baseline, texts.get)

    def _release_before(self, incident: Incident) -> str | None:
        if not incident.release:
            return None
        where = incident.project, incident.environment
        peers = (each for each in self._snapshots if (each.project, each.tags.get("environment")) == where)
        names = list(dict.fromkeys(each.tags.get("release") for each in sorted(peers, key=lambda each: each.time_us)))
        return dict(zip(names[1:], names, strict=False)).get(incident.release)
