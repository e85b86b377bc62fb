"""Groups the requests of agent logs by what happened just before them, to show which events lead to misses."""

from collections import defaultdict

import msgspec

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.results import Finding, Verdict
from cacheblame_detector.rules import may_have_lapsed
from cacheblame_detector.summary import known_sum

# Most keys are hints that the log readers give. A request counts under the first that fits, so the rarer come first.
EVENT_TEXT = {
    "compaction": "a compaction",
    "pause": "a pause longer than the cache's lifetime",
    "model_switch": "a change of model",
    "setting_change": "a change of effort or speed",
    "version_change": "an update of the agent",
    "resume": "resuming the session",
    "tool_search": "loading a tool on demand",
    "command": "a command that changes a setting",
    "skill": "a skill or custom command starting or ending",
    "thinking_change": "a change of the thinking setting",
    "deferred_tools_delta": "a change in the tools on offer",
    "mcp_instructions_delta": "an MCP server coming or going",
    "rewind": "a rewind",
    "interrupted": "an interruption",
    "api_error": "an API error",
    "plan_mode": "entering or leaving plan mode",
    "permission_mode": "a change of permission mode",
    "date_change": "a change of date",
    "skill_listing": "a new list of skills",
    "away_summary": "a recap after being away",
    "user_turn": "a message from the user",
    "tool_step": "a tool result, and nothing else",
}
_SAME_AS = {"plan_mode_exit": "plan_mode", "auto_mode": "permission_mode", "auto_mode_exit": "permission_mode"}


class PrecedingEvent(msgspec.Struct, frozen=True, kw_only=True):
    event: str
    description: str
    requests: int  # that came right after it
    misses: int  # among those
    lost_tokens: int
    lost_usd: float | None


class PrecedingEvents:
    def __init__(self) -> None:
        self._outcomes: dict[str, list[Finding | None]] = defaultdict(list)

    def add(self, request: Snapshot, verdict: Verdict) -> None:
        if request.partial and request.tools is None and verdict.baseline:
            self._outcomes[_event_before(verdict.baseline, request, verdict.finding)].append(verdict.finding)

    def events(self) -> list[PrecedingEvent]:
        """Largest loss first. Empty for sources other than logs."""
        events = [_group(event, outcomes) for event, outcomes in self._outcomes.items()]
        return sorted(events, key=lambda each: (-(each.lost_usd or 0), -each.lost_tokens, -each.requests))


def _event_before(old: Snapshot, new: Snapshot, finding: Finding | None) -> str:
    if new.compacted:
        return "compaction"
    if may_have_lapsed(old, new) or (finding and finding.cause == "expired"):
        return "pause"
    if old.model != new.model:
        return "model_switch"
    if old.settings and new.settings and old.settings != new.settings:
        return "setting_change"
    if not new.hints:
        return "tool_step"
    hints = {"command" if hint.startswith("command_") else _SAME_AS.get(hint, hint) for hint in new.hints}
    return next((event for event in EVENT_TEXT if event in hints), "tool_step")


def _group(event: str, outcomes: list[Finding | None]) -> PrecedingEvent:
    findings = [finding for finding in outcomes if finding]
    return PrecedingEvent(
        event=event,
        description=EVENT_TEXT[event],
        requests=len(outcomes),
        misses=len(findings),
        lost_tokens=sum(finding.lost_tokens for finding in findings),
        lost_usd=known_sum(finding.lost_usd for finding in findings) if findings else 0.0,
    )
