"""Compares two lists of lines, and shortens the result to the changes and the lines around them."""

from collections.abc import Sequence

from rapidfuzz.distance import Postfix, Prefix

from cacheblame_detector.diff.parts import Hunk, Line, Part
from cacheblame_detector.diff.sequences import ChangedRun, changed_runs
from cacheblame_detector.diff.words import looks_the_same, make_visible

_CONTEXT_LINES = 2
_LONG_LINE = 400
_MARGIN = 120  # characters kept on each side of a change in a long line
_LONGEST_CHANGE = 2_000


def diff_lines(name: str, old: Sequence[str], new: Sequence[str], note: str = "", most_lines: int = 1_000) -> Part:
    """The part has no hunks if the lines are equal. Of a change longer than `most_lines`, the middle is left out."""
    groups: list[list[ChangedRun]] = []
    for run in changed_runs(old, new):
        if groups and run.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT_LINES:
            groups[-1].append(run)
        else:
            groups.append([run])
    hunks: list[Hunk] = []
    length = 2  # of the unified text, with its header lines
    for runs in groups:
        if length > 3 * most_lines:
            break
        hunks.append(_hunk(runs[: most_lines // 2], old, new, most_lines))
        length += 1 + len(hunks[-1].lines)
    return Part(" ".join(name.split()), tuple(hunks), " ".join(note.split()), len(groups) - len(hunks))


def _hunk(runs: list[ChangedRun], old: Sequence[str], new: Sequence[str], most_lines: int) -> Hunk:
    lead = min(_CONTEXT_LINES, runs[0].old_start)
    at = runs[0].old_start - lead
    lines: list[Line] = []
    for run in runs:
        lines += _context(old[at : run.old_start])
        lines += _change(old[run.old_start : run.old_end], new[run.new_start : run.new_end], most_lines)
        at = run.old_end
    following = zip(
        old[at : at + _CONTEXT_LINES], new[runs[-1].new_end : runs[-1].new_end + _CONTEXT_LINES], strict=False
    )
    lines += _context([before for before, after in following if before == after])
    return Hunk(runs[0].old_start - lead, runs[0].new_start - lead, tuple(lines))


def _context(lines: Sequence[str]) -> list[Line]:
    return [Line("context", _clip(line, _LONG_LINE)) for line in lines]


def _change(old: Sequence[str], new: Sequence[str], most_lines: int) -> list[Line]:
    removed, added = _shorten(old, most_lines), _shorten(new, most_lines)
    for index, (before, after) in enumerate(zip(removed, added, strict=False)):
        removed[index], added[index] = _around_change(before, after)
    if looks_the_same("".join(removed), "".join(added)):
        removed, added = ([make_visible(line) + "¶" for line in lines] for lines in (removed, added))
    return [
        *(Line("removed", _clip(line, _LONGEST_CHANGE)) for line in removed),
        *(Line("added", _clip(line, _LONGEST_CHANGE)) for line in added),
    ]


def _shorten(lines: Sequence[str], most: int) -> list[str]:
    if len(lines) <= most:
        return list(lines)
    tail = most // 4
    return [*lines[: most - tail], f"… {len(lines) - most:,} more lines", *lines[-tail:]]


def _around_change(old: str, new: str) -> tuple[str, str]:
    if max(len(old), len(new)) <= _LONG_LINE:
        return old, new
    head = Prefix.similarity(old, new)
    tail = max(Postfix.similarity(old[head:], new[head:]) - _MARGIN, 0)
    head = max(head - _MARGIN, 0)
    before, after = (f"{'…' * bool(head)}{line[head : len(line) - tail]}{'…' * bool(tail)}" for line in (old, new))
    return before, after


def _clip(line: str, most: int) -> str:
    return line if len(line) <= most else f"{line[: most * 3 // 4]} … {line[-most // 4 :]}"
