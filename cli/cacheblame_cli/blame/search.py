"""Decides what to look for, from an incident's cause and diff."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cacheblame_cli.blame.checkout import Candidate, Checkout
from cacheblame_cli.blame.code import PATTERNS, pattern_lines, setting_lines, tool_definitions
from cacheblame_cli.blame.fragments import fragment_index
from cacheblame_cli.blame.passages import Passage, passages_of
from cacheblame_cli.blame.templates import Match, find_templates
from cacheblame_cli.blame.trail import Trail
from cacheblame_cli.blame.uses import follow
from cacheblame_detector.diff.parts import Part
from cacheblame_detector.fixes.brief import Brief

_SETTINGS = ("model_changed", "settings_changed", "scope_changed")
_WITHOUT_TEXT = ("text not captured", "differs outside its text", "under another call id", "reordered")
_PASSES_TOOLS = re.compile(r"""\b(bind_)?tools\b["']?\s*[=:(]""")
_FOLLOWED_MATCHES = 3
_CALL_SCORE = 0.25  # below that of any line that is found for what it says
_DEFINITION_LINES = 40


class SearchResult(NamedTuple):
    candidates: list[Candidate]
    passages: Sequence[Passage] = ()  # the text that was searched for, if any
    beside: Sequence[Candidate] = ()  # lines that only stand next to that text, or hand it on


def search(checkout: Checkout, trail: Trail, brief: Brief) -> SearchResult:
    part = brief.changed_part()
    if pattern := PATTERNS.get((brief.cause, brief.place)) or PATTERNS.get((brief.cause, "")):
        return SearchResult([*_by_pattern(checkout, trail, *pattern), *_calls(trail, brief)])
    if brief.cause in _SETTINGS:
        return SearchResult([*_settings(checkout, trail, brief, part), *_calls(trail, brief)])
    if brief.cause == "tools_changed" and part:
        return _tool(checkout, trail, part)
    is_text = brief.cause in ("system_changed", "messages_changed") and brief.place != "media field"
    found = _text(checkout, trail, part if is_text else None, brief.lead)
    # Messages are mostly the user's and the model's words, so not to find them says nothing of where they come from.
    if brief.cause == "system_changed" and (found.passages or not brief.opening):
        return found
    return SearchResult([*found.candidates, *_calls(trail, brief)])


def phrases_in(brief: Brief) -> set[str]:
    """What a file must hold to be worth a search: words beside the change, or the tool's name."""
    part = brief.changed_part()
    if not part or brief.cause not in ("tools_changed", "system_changed", "messages_changed"):
        return set()
    name = part.name.partition(" ")[2] if brief.cause == "tools_changed" else ""
    return {name}.union(*(passage.phrases() for passage in passages_of(part, brief.lead))) - {""}


def _calls(trail: Trail, brief: Brief) -> Iterator[Candidate]:
    for number, (file, line) in enumerate(trail.calls):
        yield Candidate(
            file, line, _CALL_SCORE * 0.9**number, "made the call before it" if number else "makes the call"
        )
        if brief.cause == "tools_changed":
            for tools_line, _ in file.matching_lines(_PASSES_TOOLS):
                yield Candidate(file, tools_line, _CALL_SCORE * 1.1, "passes the tools")


def _by_pattern(checkout: Checkout, trail: Trail, pattern: str, reason: str) -> list[Candidate]:
    """Such code is common, so a match far from the call is believed only if it is the only one."""
    if near := list(pattern_lines(trail.related, pattern, reason)):
        return near
    anywhere = list(pattern_lines([file for file in checkout.files.values() if file.role == "source"], pattern, reason))
    return anywhere if trail.related and len({each.file for each in anywhere}) == 1 else []


def _settings(checkout: Checkout, trail: Trail, brief: Brief, part: Part | None) -> Iterator[Candidate]:
    name = brief.location.removeprefix("extra_body: ").partition(",")[0] or "model"
    lines = [line for hunk in part.hunks for line in hunk.lines] if part else []
    old, new = (
        {word for line in lines if line.kind == kind for word in re.findall(r"\w[\w.-]+", line.text)}
        for kind in ("removed", "added")
    )
    for candidate, has_value in setting_lines(checkout, name, old - new - {"null"}, new - old - {"null"}):
        if has_value or candidate.file in trail.related:
            yield candidate


def _tool(checkout: Checkout, trail: Trail, part: Part) -> SearchResult:
    name = part.name.partition(" ")[2]
    definitions = tool_definitions(checkout, name) if name else []
    if part.note.startswith(("added", "removed")):
        calls = [Candidate(*call, _CALL_SCORE, "sends a tool that is not defined here") for call in trail.calls[:1]]
        return SearchResult(definitions or calls)
    trail.related.extend(each.file for each in definitions if each.score > 0.6 and trail.is_run(each.file))
    text = _text(checkout, trail, part, "")

    def is_in_definition(line: Candidate) -> bool:
        return any(line.file is each.file and -5 <= line.line - each.line <= _DEFINITION_LINES for each in definitions)

    lines = [each._replace(score=each.score * (1.5 if is_in_definition(each) else 0.8)) for each in text.candidates]
    return text._replace(candidates=[*lines, *(each._replace(score=each.score * 0.45) for each in definitions)])


def _text(checkout: Checkout, trail: Trail, part: Part | None, lead: str) -> SearchResult:
    if not part or any(note in part.note for note in _WITHOUT_TEXT):
        return SearchResult([])
    return search_text(checkout, trail, passages_of(part, lead))


def search_text(checkout: Checkout, trail: Trail, passages: Sequence[Passage]) -> SearchResult:
    candidates: list[Candidate] = []
    beside: list[Candidate] = []
    for number, passage in enumerate(passages):
        matches = _templates(checkout, trail, passage)
        matches.sort(key=lambda match: -match.candidate.score * trail.weight(*match.candidate[:2]))
        for rank, match in enumerate(matches):
            followed = list(follow(checkout, match, trail.related)) if rank < _FOLLOWED_MATCHES else []
            is_template = not match.is_beside or (match.is_on_changed_line and not match.distance)
            # Where the changed line has words of its own that are not here, its template is not here either.
            is_handed_on = match.is_beside and not is_template and passage.has_fixed_words()
            side = 0.9**number  # the request that missed counts for more than its baseline
            (candidates if is_template else beside).append(_scaled(match.candidate, side))
            (beside if is_handed_on else candidates).extend(_scaled(each, side) for each in followed)
    return SearchResult(candidates, passages, beside)


def _templates(checkout: Checkout, trail: Trail, passage: Passage) -> list[Match]:
    """What a caller makes and passes down is only a value. The fault lies with the template that takes it in."""

    def find(passage: Passage) -> Iterator[Match]:
        return find_templates(fragment_index(checkout), passage, trail.is_run, trail.related.__contains__)

    def is_before_a_hole(match: Match, passage: Passage) -> bool:
        is_before = match.start < passage.start and passage.is_on_changed_line(match.start, match.start)
        return is_before and match.variable is not None and not match.distance

    matches = []
    for match in find(passage):
        if is_before_a_hole(match, passage) and trail.is_in_a_caller(*match.candidate[:2]):
            value = passage._replace(start=match.start)
            outer = [
                each for each in find(value) if is_before_a_hole(each, value) and trail.is_run(each.candidate.file)
            ]
            if outer := [each for each in outer if not trail.is_in_a_caller(*each.candidate[:2])]:
                made = match.candidate._replace(
                    score=match.candidate.score * 0.6, reason="makes the value that changes"
                )
                matches += [*outer, match._replace(candidate=made)]
                continue
        matches.append(match)
    return matches


def _scaled(candidate: Candidate, factor: float) -> Candidate:
    return candidate._replace(score=candidate.score * factor)
