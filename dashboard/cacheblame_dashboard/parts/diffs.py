"""A unified diff as a table, side by side or in one column. A long one is paged."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.formatting import counted
from cacheblame_dashboard.parts.elements import Child, card, switch, text
from cacheblame_dashboard.parts.tables import pager
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.diff.words import DiffLine, parse_diff

_PAGE_LINES = 150  # on the screen, where a long row takes several
_LINE_LENGTH = 50
_MAX_SPANS = 40  # of a line; the rest of its changes are highlighted as one
_HUNK = re.compile(r"@@ -(\d+),\d+ \+(\d+),\d+ @@ ?(.*)")
_CHANGES = ("removed", "added")


class _Line(NamedTuple):
    line: DiffLine
    old_number: int | None = None
    new_number: int | None = None
    note: str = ""  # of a header


_ABSENT = _Line(DiffLine("context", ""))


def diff_card(url: PageUrl, diff: str, *, title: str = "What changed") -> Component:
    lines = _numbered(parse_diff(diff))
    two_sided = {row.line.kind for row in lines}.issuperset(_CHANGES)
    split = (url.choice("view", ("split", "unified")) or ("split" if two_sided else "unified")) == "split"
    rows = list(_paired(lines)) if split else [(line, line) for line in lines]
    pages = _pages(rows)
    start, end = pages[min(url.page_number("part"), len(pages)) - 1]
    columns = ["gutter", "", "gutter", ""] if split else ["gutter", "gutter", ""]
    body = html.Tbody([_row(old, new, split) for old, new in rows[start:end]])
    table = html.Table([html.Colgroup([html.Col(className=style) for style in columns]), body])
    views = [
        ("Side by side", url.changed({"view": "split", "part": None}), split),
        ("Unified", url.changed({"view": "unified", "part": None}), not split),
    ]
    note = f"Rows {start + 1:,} to {end:,} of {len(rows):,}"
    return card(
        title,
        html.Div(table, className="diff", id=f"diff-{title}-{start}"),  # a new id scrolls a new page to its top
        pager(url, end < len(rows), note=note, name="part") if len(pages) > 1 else None,
        aside=switch("Layout", views),
        style="flush",
    )


def _numbered(lines: Sequence[DiffLine]) -> list[_Line]:
    """One header for each part, with its note; a fold for the unchanged lines between hunks; numbers for the rest."""
    rows: list[_Line] = []
    old = new = 1
    header = 0
    for line in lines:
        if line.kind == "header":
            if line.text.startswith("+++ "):
                old, new, header = 1, 1, len(rows)
                rows.append(_Line(line._replace(text=line.text.removeprefix("+++ b/"))))
        elif line.kind == "hunk" and (hunk := _HUNK.match(line.text)):
            if hunk[1] == hunk[2] == "0":  # the diff was cut short, and the note says by how much
                rows.append(_Line(line._replace(text=hunk[3])))
                continue
            if int(hunk[1]) > old:
                rows.append(_Line(line._replace(text=counted(int(hunk[1]) - old, "unchanged line"))))
            rows[header] = rows[header]._replace(note=hunk[3])
            old, new = int(hunk[1]), int(hunk[2])
        else:
            in_old, in_new = line.kind != "added", line.kind != "removed"
            rows.append(_Line(line, old if in_old else None, new if in_new else None))
            old, new = old + in_old, new + in_new
    return rows


def _paired(rows: Sequence[_Line]) -> Iterator[tuple[_Line, _Line]]:
    for changed, group in groupby(rows, lambda row: row.line.kind in _CHANGES):
        run = list(group)
        old, new = ([row for row in run if not changed or row.line.kind == kind] for kind in _CHANGES)
        yield from zip_longest(old, new, fillvalue=_ABSENT)


def _pages(rows: Sequence[tuple[_Line, _Line]]) -> list[tuple[int, int]]:
    starts, height = [0], 0
    for index, row in enumerate(rows):
        if height >= _PAGE_LINES:
            starts.append(index)
            height = 0
        height += 1 + max(len(side.line.text) for side in row) // _LINE_LENGTH
    return list(pairwise([*starts, len(rows)]))


def _row(old: _Line, new: _Line, split: bool) -> Component:
    if old.line.kind in ("header", "hunk"):
        words: list[Child] = [old.line.text, text("note", old.note)]
        return html.Tr(html.Td(words, colSpan=4 if split else 3, className=old.line.kind))
    before = html.Td(old.old_number, className=f"gutter {_style(old)}")
    after = html.Td(new.new_number, className=f"gutter {_style(new)}")
    return html.Tr([before, _code(old), after, _code(new)] if split else [before, after, _code(new)])


def _style(row: _Line) -> str:
    return "absent" if row is _ABSENT else row.line.kind


def _code(row: _Line) -> Component:
    content, spans = row.line.text, list(row.line.spans)
    if len(spans) > _MAX_SPANS:
        spans[_MAX_SPANS - 1 :] = [(spans[_MAX_SPANS - 1][0], spans[-1][1])]
    pieces: list[Child] = []
    position = 0
    for start, end in spans:
        pieces += [content[position:start], html.Mark(content[start:end])]
        position = end
    return html.Td([*pieces, content[position:]], className=f"code {_style(row)}")
