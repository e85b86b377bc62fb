"""A diff as a table, side by side or in one column. A long one is paged."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.parts.elements import Child, card, switch, text
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.diff.parts import Diff, Part
from cacheblame_detector.diff.words import Span, with_changed_words
from cacheblame_detector.formatting import counted

_PAGE_LINES = 150  # on the screen, where a long row takes several
_LINE_LENGTH = 50
_MAX_SPANS = 40  # of a line; the rest of its changes are highlighted as one
_CHANGES = ("removed", "added")


class _Row(NamedTuple):
    kind: str  # of a line; or "header" for a part's name, "fold" for what is left out, "absent" for an empty side
    text: str = ""
    spans: Sequence[Span] = ()
    old_number: int | None = None
    new_number: int | None = None
    note: str = ""  # of a header


def diff_card(url: PageUrl, diff: Diff, *, title: str = "What changed", parameter: str = "diff_page") -> Component:
    lines = [row for part in diff for row in _rows(part)]
    two_sided = {row.kind for row in lines}.issuperset(_CHANGES)
    split = (url.choice("view", ("split", "unified")) or ("split" if two_sided else "unified")) == "split"
    rows = list(_paired(lines)) if split else [(line, line) for line in lines]
    pages = _pages(rows)
    paging = Paging(url, len(pages), 1, parameter)
    start, end = pages[paging.start]
    columns = ["gutter", "", "gutter", ""] if split else ["gutter", "gutter", ""]
    body = html.Tbody([_table_row(old, new, split) for old, new in rows[start:end]])
    table = html.Table([html.Colgroup([html.Col(className=style) for style in columns]), body])
    views = [
        ("Side by side", url.in_place({"view": "split", parameter: None}), split),
        ("Unified", url.in_place({"view": "unified", parameter: None}), not split),
    ]
    note = f"Rows {start + 1:,} to {end:,} of {len(rows):,}"
    return card(
        title,
        html.Div(table, className="diff", id=f"diff-{title}-{start}"),  # a new id scrolls a new page to its top
        paging.pager_saying(note),
        aside=switch("Layout", views),
        style="flush",
    )


def _rows(part: Part) -> Iterator[_Row]:
    """A header, then the numbered lines of each hunk, with a fold for the unchanged lines between hunks."""
    yield _Row("header", part.name, note=part.note)
    old = 0
    for hunk in part.hunks:
        if hunk.old_offset > old:
            yield _Row("fold", counted(hunk.old_offset - old, "unchanged line"))
        old, new = hunk.old_offset, hunk.new_offset
        for line, spans in with_changed_words(hunk.lines):
            in_old, in_new = line.kind != "added", line.kind != "removed"
            old, new = old + in_old, new + in_new
            yield _Row(line.kind, line.text, spans, old if in_old else None, new if in_new else None)
    if part.omitted_hunks:
        yield _Row("fold", counted(part.omitted_hunks, "more change"))


def _paired(rows: Sequence[_Row]) -> Iterator[tuple[_Row, _Row]]:
    for changed, group in groupby(rows, lambda row: row.kind in _CHANGES):
        run = list(group)
        old, new = ([row for row in run if not changed or row.kind == kind] for kind in _CHANGES)
        yield from zip_longest(old, new, fillvalue=_Row("absent"))


def _pages(rows: Sequence[tuple[_Row, _Row]]) -> list[tuple[int, int]]:
    starts, height = [0], 0
    for index, row in enumerate(rows):
        if height >= _PAGE_LINES:
            starts.append(index)
            height = 0
        height += 1 + max(len(side.text) for side in row) // _LINE_LENGTH
    return list(pairwise([*starts, len(rows)]))


def _table_row(old: _Row, new: _Row, split: bool) -> Component:
    if old.kind in ("header", "fold"):
        words: list[Child] = [old.text, text("note", old.note)]
        return html.Tr(html.Td(words, colSpan=4 if split else 3, className=old.kind))
    before = html.Td(old.old_number, className=f"gutter {old.kind}")
    after = html.Td(new.new_number, className=f"gutter {new.kind}")
    return html.Tr([before, _code(old), after, _code(new)] if split else [before, after, _code(new)])


def _code(row: _Row) -> Component:
    spans = list(row.spans)
    if len(spans) > _MAX_SPANS:
        spans[_MAX_SPANS - 1 :] = [(spans[_MAX_SPANS - 1][0], spans[-1][1])]
    pieces: list[Child] = []
    position = 0
    for start, end in spans:
        pieces += [row.text[position:start], html.Mark(row.text[start:end])]
        position = end
    return html.Td([*pieces, row.text[position:]], className=f"code {row.kind}")
