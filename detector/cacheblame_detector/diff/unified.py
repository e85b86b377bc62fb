"""A diff as unified text: for the API, `--json` and diff files, and as retention stores it."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from cacheblame_detector.diff.parts import Diff, Hunk, Line, LineKind, Part

SIGNS: dict[LineKind, str] = {"context": " ", "removed": "-", "added": "+"}
_KINDS = {sign: kind for kind, sign in SIGNS.items()}
_OMISSION = re.compile(r"… ([\d,]+) more lines")
_HUNK_HEADER = re.compile(r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@ ?(.*)")


def unified_text(diff: Diff) -> str:
    lines: list[str] = []
    for _, item in unified_outline(diff):
        lines += [item] if isinstance(item, str) else [SIGNS[line.kind] + line.text for line in item.lines]
    return "".join(f"{line}\n" for line in lines)


def unified_outline(diff: Diff) -> Iterator[tuple[Literal["part", "hunk"], str | Hunk]]:
    """The header lines of the unified text, with each hunk in the place of its own lines."""
    for part in diff:
        yield "part", f"--- a/{part.name}"
        yield "part", f"+++ b/{part.name}"
        for hunk in part.hunks:
            old, new = _range(hunk.old_offset, hunk, "added"), _range(hunk.new_offset, hunk, "removed")
            yield "hunk", f"@@ -{old} +{new} @@ {part.note}".rstrip()
            yield "hunk", hunk
        if part.omitted_changes:
            yield "hunk", f"@@ -0,0 +0,0 @@ {part.omitted_changes} more changes"


def _range(offset: int, hunk: Hunk, other_side: LineKind) -> str:
    """By the format's convention, an empty range starts at the line before it."""
    count = sum(line.kind != other_side for line in hunk.lines)
    return f"{offset + bool(count)},{count}"


def read_unified(text: str) -> Diff:
    """Reads back what `unified_text` wrote. Only a stored diff, whose requests are gone, needs this."""
    parts: list[Part] = []
    rows = iter(text.split("\n"))
    for row in rows:
        if row.startswith("+++ b/"):
            parts.append(Part(row.removeprefix("+++ b/"), ()))
        elif header := _HUNK_HEADER.fullmatch(row):
            old_start, old_count, new_start, new_count = map(int, header.groups()[:4])
            if not old_count + new_count:
                parts[-1] = replace(parts[-1], omitted_changes=int(header[5].split()[0]))
                continue
            lines = tuple(_read_lines(rows, old_count + new_count))
            hunk = Hunk(old_start - bool(old_count), new_start - bool(new_count), lines)
            parts[-1] = replace(parts[-1], hunks=(*parts[-1].hunks, hunk), note=header[5])
    return tuple(parts)


def _read_lines(rows: Iterator[str], count: int) -> Iterator[Line]:
    """Lines are counted off, since one may look like a header. A context line counts for both sides."""
    while count > 0:
        row = next(rows)
        omission = _OMISSION.fullmatch(row, 1)
        line = Line(_KINDS[row[0]], row[1:], int(omission[1].replace(",", "")) if omission else 0)
        count -= 2 if line.kind == "context" else 1
        yield line
