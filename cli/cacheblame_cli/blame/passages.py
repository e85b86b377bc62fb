"""The first change in a diff, with the text around it."""

import re
from itertools import takewhile
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from cacheblame_detector.diff.parts import Part
from cacheblame_detector.diff.words import changed_spans

_MAX_CHANGED_LINES = 6
_MADE_VISIBLE = str.maketrans({"·": " ", "→": "\t", "␍": "\r", "¶": None})
_WORD = re.compile(r"\b[^\W\d_]{3,}\b")
_WORD_PAIR = re.compile(r"\b(?=([^\W\d_]+ [^\W\d_]+))")
# A date is written with words, and they belong to the value and not to its template.
_DATE_WORD = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|(jan|feb)(r?uary)?|mar(ch)?|apr(il)?|may|june?|july?"
    r"|aug(ust)?|(sep(tem)?|oct(o)?|nov(em)?|dec(em)?)(ber)?|utc|gmt|[a-z]{1,2}[sd]t|cet",
    re.IGNORECASE,
)


class Passage(NamedTuple):
    """One side of a change. It differs from the other side first at `start`, and again agrees with it from `end`."""

    text: str
    start: int
    end: int

    def distance(self, start: int, end: int) -> int:
        """How many words lie between the change and a stretch of the text."""
        between = self.text[end : self.start] if end <= self.start else self.text[self.end : start]
        if end <= self.start:  # the start of the word that changes is part of the change
            between = re.sub(r"\w+\Z", "", between)
        return sum(not _DATE_WORD.fullmatch(word) for word in _WORD.findall(between))

    @property
    def changed_line(self) -> str:
        return self.text[self.text.rfind("\n", 0, self.start) + 1 :].partition("\n")[0]

    def has_fixed_words(self) -> bool:
        """Whether the changed line is more than a value."""
        line_start, line_end = self.text.rfind("\n", 0, self.start) + 1, f"{self.text}\n".find("\n", self.end)
        return self.distance(line_start, line_start) + self.distance(line_end + 1, line_end + 1) > 1

    def phrases(self) -> list[str]:
        """The pairs of words nearest to the change, of which its template most likely has one."""
        before = _WORD_PAIR.findall(self.text, max(self.start - 300, 0), self.start)
        return before[-4:] + _WORD_PAIR.findall(self.text, self.end, self.end + 300)[:2]

    def is_on_changed_line(self, start: int, end: int) -> bool:
        return "\n" not in self.text[min(end, self.start) : max(start, self.start)]


def passages_of(part: Part, lead: str = "") -> list[Passage]:
    """The new side, then the old, but for a side that lacks the changed lines. `lead` precedes the first hunk."""
    lines = part.hunks[0].lines
    before = [line.text for line in takewhile(lambda line: line.kind == "context", lines)]
    changed = list(takewhile(lambda line: line.kind != "context", lines[len(before) :]))
    rest = lines[len(before) + len(changed) :]
    added, removed = ([_as_sent(line.text) for line in changed if line.kind == kind] for kind in ("added", "removed"))
    lead += "".join(f"{line}\n" for line in before)
    passages = []
    for own, other, foreign in ((added, removed, "removed"), (removed, added, "added")):
        if own:
            after = [line.text for line in rest if line.kind != foreign] if len(own) <= _MAX_CHANGED_LINES else []
            start, end = _first_change("\n".join(own[:_MAX_CHANGED_LINES]), "\n".join(other[:_MAX_CHANGED_LINES]))
            text = lead + "\n".join([*own[:_MAX_CHANGED_LINES], *after[:_MAX_CHANGED_LINES]])
            passages.append(Passage(text, len(lead) + start, len(lead) + end))
    return passages


def _as_sent(line: str) -> str:
    return line.translate(_MADE_VISIBLE) if line.endswith("¶") else line


def _first_change(own: str, other: str) -> tuple[int, int]:
    start = Prefix.similarity(own, other) if other else len(own) - len(own.lstrip())
    ends = [end for _, end in changed_spans(other, own)[1] if end >= start]
    return start, ends[0] if ends else start if other and len(own) < len(other) else len(own)
