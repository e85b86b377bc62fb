"""Recognises the usual things that change in a prompt: a clock, a date, an id or a counter."""

import re
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from cacheblame.model.prompt import Section
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.diff.alignment import split
from cacheblame_detector.diff.compare import comparable
from cacheblame_detector.diff.words import looks_the_same
from cacheblame_detector.results import Reason

_REACH = 80  # characters searched on each side of the first change: more than any time or id is long
_SECTIONS: dict[str, Section] = {"tools_changed": "tools", "system_changed": "system", "messages_changed": "messages"}
_NOT_IN_TEXT = ("set", "order", "key order")  # places at which no one text changed


class VolatileText(NamedTuple):
    what: str
    fix: str


CLOCK = VolatileText("it holds a clock", "Take the time out, or give the model a tool that tells it.")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_PATTERNS = (
    (
        r"(?:\d{4}-\d\d-\d\d[T ])?\b\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?"
        r"|\d{4}-\d\d-\d\dT[\d:.]+|\b1\d{9}(?:\d{3}|\.\d+)?\b",
        CLOCK,
    ),
    (
        rf"\b\d{{4}}-\d\d-\d\d\b|\b\d\d?[/.]\d\d?[/.]\d{{2,4}}\b|\b{_MONTH} \d\d?\b|\b\d\d? {_MONTH}"
        r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b",
        VolatileText("it holds a date", "Fix the date when the conversation starts."),
    ),
    (
        r"\b(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{8,}",
        VolatileText("it holds an id", "Move the id out of the shared text."),
    ),
    (r"\d[\d,.]*", VolatileText("it holds a counter", "Move the number out of the shared text.")),
)
_BILLING_LINE = VolatileText(
    "it is Claude Code's billing line, which only Anthropic's own API ignores",
    "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0, or have the server or gateway drop that line.",
)
_INVISIBLE = VolatileText("only whitespace or invisible characters differ", "Build the text the same way every time.")


def volatile_text_behind(old: Snapshot, new: Snapshot, reason: Reason, history: History) -> VolatileText | None:
    """What kind of text changed in a tool, system block or message, if both versions' text was kept."""
    section = _SECTIONS.get(reason.cause)
    in_text = reason.place == "text" if section == "messages" else reason.place not in _NOT_IN_TEXT
    pair = comparable(old, new, section) if section and in_text else None
    if not pair:
        return None
    parted = split(*pair)
    before, after = (history.text(blocks[0].fingerprint) if blocks else None for blocks in (parted.old, parted.new))
    return volatile_text_in(before, after) if before and after else None


def volatile_text_in(old: str, new: str) -> VolatileText | None:
    """What the first change between two texts lies in."""
    if old == new:
        return None
    if looks_the_same(old, new):
        return _INVISIBLE
    at = Prefix.similarity(old, new)
    if new.startswith("x-anthropic-billing-header:", new.rfind("\n", 0, at) + 1):
        return _BILLING_LINE
    start = max(at - _REACH, 0)
    for pattern, kind in _PATTERNS:
        if all(_covers(pattern, text[start : at + _REACH], at - start) for text in (old, new)):
            return kind
    return None


def _covers(pattern: str, text: str, at: int) -> bool:
    return any(found.start() <= at <= found.end() for found in re.finditer(pattern, text))
