"""Changes within lines: which words differ, and differences in invisible characters."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from rapidfuzz.distance import Prefix

from cacheblame_detector.diff.parts import Line
from cacheblame_detector.diff.sequences import changed_runs

Span = tuple[int, int]

_GLANCE = 200  # characters that settle nearly every comparison
_WORD = re.compile(r"\w+|\s+|.")
_UNSEEN = re.compile("[\\s\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff]")
_SIGNS = {" ": "·", "\t": "→", "\r": "␍"}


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


def counterparts(lines: Sequence[Line]) -> dict[int, int]:
    """Pairs the nth line that a change removes with the nth that it adds. Each one's index maps to the other's."""
    pairs: list[tuple[int, int]] = []
    for _, group in groupby(range(len(lines)), key=lambda at: lines[at].kind == "context"):
        run = list(group)
        pairs += zip(*([at for at in run if lines[at].kind == kind] for kind in ("removed", "added")), strict=False)
    return dict(pairs) | {added: removed for removed, added in pairs}


def changed_spans(old_line: str, new_line: str) -> tuple[list[Span], list[Span]]:
    """Empty for lines that have too little in common for highlights to help."""
    old, new = _WORD.findall(old_line), _WORD.findall(new_line)
    old_at, new_at = (list(accumulate(map(len, words), initial=0)) for words in (old, new))
    runs = changed_runs(old, new)
    removed = [(old_at[run.old_start], old_at[run.old_end]) for run in runs if run.old_end > run.old_start]
    added = [(new_at[run.new_start], new_at[run.new_end]) for run in runs if run.new_end > run.new_start]
    common = len(old_line) - sum(end - start for start, end in removed)
    return (removed, added) if common >= min(len(old_line), len(new_line)) / 3 else ([], [])


def with_changed_words(lines: Sequence[Line]) -> Iterator[tuple[Line, list[Span]]]:
    spans: dict[int, list[Span]] = {}
    for old, new in counterparts(lines).items():
        if old < new:
            spans[old], spans[new] = changed_spans(lines[old].text, lines[new].text)
    return ((line, spans.get(at, [])) for at, line in enumerate(lines))
