"""Formats two lists of lines as one part of a unified diff, cut down to what matters."""

from collections.abc import Sequence

from rapidfuzz.distance import Postfix, Prefix

from cacheblame_detector.diff.sequences import ChangedRun, changed_runs
from cacheblame_detector.diff.words import looks_the_same, make_visible

_CONTEXT_LINES = 2
_LONG_LINE = 400
_MARGIN = 120  # characters kept on each side of a change in a long line
_LONGEST_CHANGE = 2_000


def format_part(
    name: str, old: Sequence[str], new: Sequence[str], note: str = "", most_lines: int = 1_000
) -> list[str]:
    """`note` follows each hunk header. Of a change longer than `most_lines`, the middle is left out."""
    hunks: list[list[ChangedRun]] = []
    for run in changed_runs(old, new):
        if hunks and run.old_start - hunks[-1][-1].old_end <= 2 * _CONTEXT_LINES:
            hunks[-1].append(run)
        else:
            hunks.append([run])
    name, note = " ".join(name.split()), " ".join(note.split())
    lines = [f"--- a/{name}", f"+++ b/{name}"] if hunks else []
    for number, runs in enumerate(hunks):
        if len(lines) > 3 * most_lines:
            return [*lines, f"@@ -0,0 +0,0 @@ {len(hunks) - number} more changes"]
        lines += _hunk(runs[: most_lines // 2], old, new, note, most_lines)
    return lines


def _hunk(runs: list[ChangedRun], old: Sequence[str], new: Sequence[str], note: str, most_lines: int) -> list[str]:
    lead = min(_CONTEXT_LINES, runs[0].old_start)
    at = runs[0].old_start - lead
    body: list[str] = []
    for run in runs:
        body += _context(old[at : run.old_start])
        body += _change(old[run.old_start : run.old_end], new[run.new_start : run.new_end], most_lines)
        at = run.old_end
    following = zip(
        old[at : at + _CONTEXT_LINES], new[runs[-1].new_end : runs[-1].new_end + _CONTEXT_LINES], strict=False
    )
    body += _context([before for before, after in following if before == after])
    old_count, new_count = (sum(line[0] != sign for line in body) for sign in "+-")
    old_start = runs[0].old_start - lead + bool(old_count)
    new_start = runs[0].new_start - lead + bool(new_count)
    return [f"@@ -{old_start},{old_count} +{new_start},{new_count} @@ {note}".rstrip(), *body]


def _context(lines: Sequence[str]) -> list[str]:
    return [f" {_clip(line, _LONG_LINE)}" for line in lines]


def _change(old: Sequence[str], new: Sequence[str], most_lines: int) -> list[str]:
    removed, added = _shorten(old, most_lines), _shorten(new, most_lines)
    for index, (before, after) in enumerate(zip(removed, added, strict=False)):
        removed[index], added[index] = _around_change(before, after)
    if looks_the_same("".join(removed), "".join(added)):
        removed, added = ([make_visible(line) + "¶" for line in lines] for lines in (removed, added))
    return [f"{sign}{_clip(line, _LONGEST_CHANGE)}" for sign, lines in (("-", removed), ("+", added)) for line in lines]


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
