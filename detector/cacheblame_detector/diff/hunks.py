"""Compares two lists of lines. A short diff counts whatever it leaves out."""

from collections.abc import Sequence
from itertools import takewhile

from cacheblame_detector.diff.long_lines import LONG_LINE, LONGEST_CHANGE, around_changes, clip
from cacheblame_detector.diff.parts import Detail, Hunk, Line, LineKind, Part
from cacheblame_detector.diff.sequences import ChangedRun, changed_runs
from cacheblame_detector.diff.words import looks_the_same, make_visible

_CONTEXT_LINES = 2
MAX_LINES = 1_000


def diff_lines(
    name: str,
    old: Sequence[str],
    new: Sequence[str],
    note: str = "",
    max_lines: int = MAX_LINES,
    detail: Detail = "short",
) -> Part:
    """The part has no hunks if the lines are equal.

    A short part shows `max_lines` of each side of a change, and stops after about three times as many in all.
    """
    runs = changed_runs(old, new)
    most = max_lines if detail == "short" else None
    shown = _first_runs(runs, most) if most else runs
    context = len(old) if detail == "text" else _CONTEXT_LINES
    groups: list[list[ChangedRun]] = []
    for run in shown:
        if groups and run.old_start - groups[-1][-1].old_end <= 2 * context:
            groups[-1].append(run)
        else:
            groups.append([run])
    return Part(
        name=" ".join(name.split()),
        hunks=tuple(_hunk(group, old, new, context, most) for group in groups),
        note=" ".join(note.split()),
        omitted_changes=len(runs) - len(shown),
        shortened=most is not None and (shown != runs or any(_is_long(run, old, new, most) for run in shown)),
    )


def _first_runs(runs: list[ChangedRun], most: int) -> list[ChangedRun]:
    lines = 0
    for index, run in enumerate(runs):
        if lines >= 3 * most:
            return runs[:index]
        lines += min(run.old_end - run.old_start, most) + min(run.new_end - run.new_start, most) + _CONTEXT_LINES
    return runs


def _is_long(run: ChangedRun, old: Sequence[str], new: Sequence[str], most: int) -> bool:
    sides = old[run.old_start : run.old_end], new[run.new_start : run.new_end]
    return any(len(lines) > most or max(map(len, lines), default=0) > LONG_LINE for lines in sides)


def _hunk(runs: list[ChangedRun], old: Sequence[str], new: Sequence[str], context: int, most: int | None) -> Hunk:
    def unchanged(texts: Sequence[str]) -> list[Line]:
        return [Line("context", clip(text, LONG_LINE) if most else text) for text in texts]

    lead = min(context, runs[0].old_start)
    at = runs[0].old_start - lead
    lines: list[Line] = []
    for run in runs:
        lines += unchanged(old[at : run.old_start])
        lines += _change(old[run.old_start : run.old_end], new[run.new_start : run.new_end], most)
        at = run.old_end
    following = zip(old[at : at + context], new[runs[-1].new_end : runs[-1].new_end + context], strict=False)
    lines += unchanged([pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], following)])
    return Hunk(runs[0].old_start - lead, runs[0].new_start - lead, tuple(lines))


def _change(old: Sequence[str], new: Sequence[str], most: int | None) -> list[Line]:
    removed, added = _ends(old, most), _ends(new, most)
    if most:
        for index, pair in enumerate(zip(removed, added, strict=False)):
            removed[index], added[index] = around_changes(*pair)
    if looks_the_same("".join(removed), "".join(added)):
        removed, added = ([make_visible(text) + "¶" for text in texts] for texts in (removed, added))
    return [*_side("removed", removed, len(old), most), *_side("added", added, len(new), most)]


def _ends(texts: Sequence[str], most: int | None) -> list[str]:
    """Of too many lines, the first three quarters of `most` and the last quarter."""
    return list(texts) if not most or len(texts) <= most else [*texts[: most - most // 4], *texts[-(most // 4) :]]


def _side(kind: LineKind, texts: list[str], total: int, most: int | None) -> list[Line]:
    lines = [Line(kind, clip(text, LONGEST_CHANGE) if most else text) for text in texts]
    if omitted := total - len(texts):
        lines.insert(-(len(texts) // 4), Line(kind, f"… {omitted:,} more lines", omitted))
    return lines
