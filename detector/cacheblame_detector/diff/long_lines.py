"""Shortens long lines. Whatever is left out is replaced by its length."""

import re
from itertools import accumulate

from rapidfuzz.distance import Postfix, Prefix

from cacheblame_detector.diff.sequences import ChangedRun, changed_runs

LONG_LINE = 400  # characters; a shorter line is always shown whole
LONGEST_CHANGE = 2_000  # about half a screen
_MARGIN = 120  # characters kept on each side of a change
_WORD = re.compile(r"\w+\W*|\W+")


def clip(line: str, most: int) -> str:
    """The start and the end of a line."""
    return line if len(line) <= most else _without_middle(line, most * 3 // 4, most // 4)


def around_changes(old: str, new: str) -> tuple[str, str]:
    """Two versions of a line, without the long stretches in which they agree."""
    if max(len(old), len(new)) <= LONG_LINE:
        return old, new
    before = after = ""
    at = 0
    for run in _changed_characters(old, new):
        same = _without_middle(old[at : run.old_start], _MARGIN if before or after else 0, _MARGIN)
        before += same + old[run.old_start : run.old_end]
        after += same + new[run.new_start : run.new_end]
        at = run.old_end
    end = _without_middle(old[at:], _MARGIN, 0)
    return before + end, after + end


def _changed_characters(old: str, new: str) -> list[ChangedRun]:
    """Words are compared only if the text between the first and the last change is too long to show."""
    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    old_end, new_end = len(old) - tail, len(new) - tail
    if max(old_end, new_end) - head <= LONGEST_CHANGE / 2:
        return [ChangedRun(head, old_end, head, new_end)]
    words = _WORD.findall(old, head, old_end), _WORD.findall(new, head, new_end)
    old_at, new_at = (list(accumulate(map(len, side), initial=head)) for side in words)
    return [
        ChangedRun(old_at[run.old_start], old_at[run.old_end], new_at[run.new_start], new_at[run.new_end])
        for run in changed_runs(*words)
    ]


def _without_middle(text: str, head: int, tail: int) -> str:
    omitted = len(text) - head - tail
    note = f"[… {omitted:,} characters …]"
    return text if omitted <= len(note) else text[:head] + note + text[len(text) - tail :]
