"""A brief: all that is known of one thing to fix, in one place. `blame`, `--markdown` and the pages read it."""

import re
from collections.abc import Callable
from typing import Literal

import msgspec

from cacheblame.model.call_site import CallSite, call_site_of
from cacheblame.model.prompt import Block
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.diff.compare import differences
from cacheblame_detector.diff.parts import Diff, Part
from cacheblame_detector.fixes.edits import edit_for_finding, edit_for_recommendation
from cacheblame_detector.fixes.snippets import Edit, Snippet, snippet_for
from cacheblame_detector.formatting import counted, dollars
from cacheblame_detector.grouping import Incident
from cacheblame_detector.results import Cause, Finding, owner_of
from cacheblame_detector.savings import wording
from cacheblame_detector.savings.results import Change, Recommendation

TextOf = Callable[[int], str | None]

_OPENING, _LEAD = 400, 2_000  # characters
# The code behind a recommendation is looked for as it is for the misses that it would end.
_CAUSES: dict[Change, Cause] = {
    "one_scope": "scope_changed",
    "stable_tools": "tools_changed",
    "stable_system": "system_changed",
    "stable_settings": "settings_changed",
    "stable_opening": "messages_changed",
    "append_only": "messages_changed",
    "longer_prefix": "below_minimum",
    "markers": "marker_misplaced",
    "remove_markers": "marker_misplaced",
    "longer_lifetime": "expired",
    "shorter_lifetime": "marker_misplaced",
    "honour_markers": "marker_misplaced",
    "cache_key": "marker_missing",
    "pin_replica": "marker_missing",
}


class Example(msgspec.Struct, frozen=True):
    """A request that shows the fault, and the one that it was compared with. Retention may have deleted either."""

    request: Snapshot | None
    baseline: Snapshot | None
    text: TextOf


class Brief(msgspec.Struct, frozen=True, kw_only=True):
    """Only `diff`, `opening` and `lead` quote the prompt."""

    id: str
    kind: Literal["incident", "recommendation"]
    title: str
    project: str
    cause: Cause
    place: str = ""  # see `Reason.place`
    location: str = ""
    stakes: str  # what it costs, or what following it saves
    evidence: tuple[str, ...]
    fix: str
    diff: Diff
    release: str | None = None  # the first that had the fault
    previous_release: str | None = None
    # The rest is known from an example request.
    request_id: str
    model: str = ""
    source: str = ""
    is_recorded: bool = False  # whether its prompt was seen, as it is not in an agent's log
    opening: str = ""  # the start of its system prompt, which tells one agent's code from another's
    lead: str = ""  # the lines before the diff's first hunk, in which a template's last fixed words may be
    request_release: str | None = None
    call_site: CallSite | None = None
    baseline_call_site: CallSite | None = None
    snippet: Snippet | None = None

    @property
    def releases(self) -> tuple[str | None, ...]:
        """The last without the fault, the first with it, and the example request's."""
        return self.previous_release, self.release, self.request_release

    @property
    def can_be_blamed(self) -> bool:
        """Whether the application's code may hold the cause, and enough was recorded to look for it."""
        return self.is_recorded and owner_of(self.cause) in ("app", "idle")

    @property
    def proof(self) -> str:
        """Commands that fail while the fault is there."""
        limit = " --max-avoidable 2%" if self.kind == "recommendation" else ""
        return f"cacheblame run --capture after.jsonl -- YOUR COMMAND\ncacheblame check after.jsonl{limit}"

    def changed_part(self) -> Part | None:
        """The part of the diff that the cause is about. Other differences may come before it."""
        place = re.split("[ :]", self.location)[0]
        named = [part for part in self.diff if part.name == self.location.partition(":")[0]]
        named += [part for part in self.diff if part.name.partition(" ")[0] == place]
        return next((part for part in (*named, *self.diff) if part.hunks), None)


def incident_brief(incident: Incident, finding: Finding, example: Example, previous_release: str | None) -> Brief:
    """`finding` is the example's, with its diff."""
    lost = f"{incident.lost_tokens:,} tokens"
    lost += "" if incident.lost_usd is None else f" and {dollars(incident.lost_usd)}"
    brief = Brief(
        id=incident.id,
        kind="incident",
        title=incident.title,
        project=incident.project,
        cause=finding.cause,
        place=finding.place,
        location=finding.location,
        stakes=f"{counted(incident.findings, 'request')} lost {lost}.",
        evidence=(finding.summary, *finding.evidence),
        fix=finding.fix,
        diff=finding.diff_parts or (),
        release=incident.release,
        previous_release=previous_release,
        request_id=finding.request_id,
    )
    return _with_example(brief, example, edit_for_finding(finding, example.request) if example.request else None)


def recommendation_brief(recommendation: Recommendation, example: Example) -> Brief:
    request, baseline = example.request, example.baseline
    cause, place, location = _CAUSES[recommendation.change], "", ""
    if recommendation.change == "markers" and request and not request.markers:
        cause = "marker_missing"
    if request and baseline:
        reasons = [difference.reason for difference in differences(baseline, request)]
        if reason := next((each for each in reasons if each.cause == cause), next(iter(reasons), None)):
            cause, place, location = reason.cause, reason.place, reason.location
    brief = Brief(
        id=recommendation.id,
        kind="recommendation",
        title=recommendation.title,
        project=recommendation.project,
        cause=cause,
        place=place,
        location=location,
        stakes=f"It saves {wording.saving(recommendation)}.",
        evidence=recommendation.evidence,
        fix=recommendation.fix,
        diff=build_diff(baseline, request, example.text) if request and baseline else (),
        request_id=recommendation.request_id,
    )
    return _with_example(brief, example, edit_for_recommendation(recommendation, cause, place))


def _with_example(brief: Brief, example: Example, edit: Edit | None) -> Brief:
    if not (request := example.request):
        return msgspec.structs.replace(brief, is_recorded=bool(brief.diff))
    site = call_site_of(request, example.text)
    system = request.system.all_blocks() if request.system else []
    return msgspec.structs.replace(
        brief,
        model=request.model,
        source=request.tags.get("source", ""),
        is_recorded=bool(request.system or (request.messages and request.markers is not None)),
        opening=(example.text(system[0].fingerprint) or "")[:_OPENING] if system else "",
        lead=_lead(brief.changed_part(), system, example.text),
        request_release=request.tags.get("release"),
        call_site=site,
        baseline_call_site=example.baseline and call_site_of(example.baseline, example.text),
        snippet=edit and snippet_for(edit, request, site.libraries if site else ()) if request.messages else None,
    )


def _lead(part: Part | None, system: list[Block], text: TextOf) -> str:
    block = next((block for block in system if part and block.path == part.name), None)
    lines = (text(block.fingerprint) or "").split("\n")[: part.hunks[0].new_offset] if block and part else []
    return "".join(f"{line}\n" for line in lines)[-_LEAD:]
