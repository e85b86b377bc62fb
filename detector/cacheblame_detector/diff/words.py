"""Changes within lines: which words differ, and what cannot be seen."""

import re
import unicodedata
from itertools import accumulate, groupby, pairwise
from typing import Literal, NamedTuple

from rapidfuzz.distance import Prefix

from cacheblame_detector.diff.sequences import changed_runs

Span = tuple[int, int]
LineKind = Literal["header", "hunk", "context", "removed", "added"]

_GLANCE = 200  # characters that settle nearly every comparison
_WORD = re.compile(r"\w+|\s+|.")
_UNSEEN = re.compile("[\\s\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff]")
_SIGNS = {" ": "·", "\t": "→", "\r": "␍"}
_HUNK = re.compile(r"@@ -\d+,(\d+) \+\d+,(\d+) @@")
_KINDS: dict[str, LineKind] = {"-": "removed", "+": "added"}


class DiffLine(NamedTuple):
    kind: LineKind
    text: str  # without the sign of a context, removed or added line
    spans: tuple[Span, ...] = ()  # of the changed words in `text`


def looks_the_same(old: str, new: str) -> bool:
    start = max(Prefix.similarity(old, new) - 1, 0)
    before, after = (_as_seen(text[start : start + _GLANCE])[:-1] for text in (old, new))
    return (before.startswith(after) or after.startswith(before)) and _as_seen(old[start:]) == _as_seen(new[start:])


def _as_seen(text: str) -> str:
    return _UNSEEN.sub("", unicodedata.normalize("NFC", text))


def make_visible(line: str) -> str:
    return "".join(
        _SIGNS.get(char) or (ascii(char)[1:-1] if _UNSEEN.match(char) or unicodedata.combining(char) else char)
        for char in line
    )


def changed_spans(old_line: str, new_line: str) -> tuple[list[Span], list[Span]]:
    """Empty for lines that have too little in common for highlights to help."""
    old, new = _WORD.findall(old_line), _WORD.findall(new_line)
    old_at, new_at = (list(accumulate(map(len, words), initial=0)) for words in (old, new))
    runs = changed_runs(old, new)
    removed = [(old_at[run.old_start], old_at[run.old_end]) for run in runs if run.old_end > run.old_start]
    added = [(new_at[run.new_start], new_at[run.new_end]) for run in runs if run.new_end > run.new_start]
    common = len(old_line) - sum(end - start for start, end in removed)
    return (removed, added) if common >= min(len(old_line), len(new_line)) / 3 else ([], [])


def parse_diff(diff: str) -> list[DiffLine]:
    """The lines of a diff from `unified_diff`, with the changed words of each replaced line."""
    lines: list[DiffLine] = []
    left = 0  # counted, since a removed line may itself start with "--"
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        if left > 0:
            kind = _KINDS.get(line[:1], "context")
            left -= 2 if kind == "context" else 1
            lines.append(DiffLine(kind, line[1:]))
        elif hunk := _HUNK.match(line):
            left = int(hunk[1]) + int(hunk[2])
            lines.append(DiffLine("hunk", line))
        else:
            lines.append(DiffLine("header", line))
    groups = [list(group) for _, group in groupby(lines, key=lambda line: line.kind)]
    for removed, added in pairwise(groups):
        if (removed[0].kind, added[0].kind) == ("removed", "added"):
            for index, (old, new) in enumerate(zip(removed, added, strict=False)):
                old_spans, new_spans = changed_spans(old.text, new.text)
                removed[index], added[index] = (
                    old._replace(spans=tuple(old_spans)),
                    new._replace(spans=tuple(new_spans)),
                )
    return [line for group in groups for line in group]
