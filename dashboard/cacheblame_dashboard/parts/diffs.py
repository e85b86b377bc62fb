"""A diff as a table, side by side or in one column. A long one is paged."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.parts.elements import Child, box, card, link, switch, text
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.diff.parts import Detail, Diff, Part
from cacheblame_detector.diff.words import changed_spans, counterparts
from cacheblame_detector.formatting import counted

_PAGE_LINES = 150  # on the screen, where a long row takes several
_LINE_LENGTH = 50
_MAX_SPANS = 40  # of a line; the rest of its changes are highlighted as one
_CHANGES = ("removed", "added")
_DETAILS: dict[Detail, str] = {"short": "Short", "changes": "All changes", "text": "Whole text"}


class _Row(NamedTuple):
    kind: str  # of a line; or "header" for a part's name, "fold" for what is left out, "absent" for an empty side
    text: str = ""
    old_number: int | None = None
    new_number: int | None = None
    note: str = ""  # of a header
    counterpart: str | None = None  # of a changed line: the line that it replaces or is replaced by
    opens: Detail | None = None  # the detail at which a fold's lines are shown


def chosen_detail(url: PageUrl) -> Detail:
    return url.choice("detail", _DETAILS) or "short"


def diff_card(
    url: PageUrl, diff: Diff, *, title: str = "What changed", parameter: str = "diff_page", kept: bool = False
) -> Component:
    """The diff must have the `chosen_detail`, unless it was `kept` by retention and cannot be made again."""
    lines = [row for part in diff for row in _rows(part)]
    two_sided = {row.kind for row in lines}.issuperset(_CHANGES)
    split = (url.choice("view", ("split", "unified")) or ("split" if two_sided else "unified")) == "split"
    rows = list(_paired(lines)) if split else [(line, line) for line in lines]
    pages = _pages(rows)
    paging = Paging(url, len(pages), 1, parameter)
    start, end = pages[paging.start]

    def link_with(**changes: str) -> str:
        return url.in_place({parameter: None, **changes})

    openers = {} if kept else {detail: link_with(detail=detail) for detail in _DETAILS}
    columns = ["gutter", "", "gutter", ""] if split else ["gutter", "gutter", ""]
    body = html.Tbody([_table_row(old, new, split, openers) for old, new in rows[start:end]])
    table = html.Table([html.Colgroup([html.Col(className=style) for style in columns]), body])
    views = [("Side by side", link_with(view="split"), split), ("Unified", link_with(view="unified"), not split)]
    details = [(_DETAILS[detail], href, detail == chosen_detail(url)) for detail, href in openers.items()]
    folded = chosen_detail(url) != "short" or any(row.opens for row in lines)
    return card(
        title,
        html.Div(table, className="diff", id=f"diff-{parameter}-{start}"),  # a new id scrolls a new page to its top
        paging.pager_saying(f"Rows {start + 1:,} to {end:,} of {len(rows):,}"),
        aside=box("controls", switch("Detail", details) if details and folded else None, switch("Layout", views)),
        style="flush",
    )


def _rows(part: Part) -> Iterator[_Row]:
    """A header, then the numbered lines of each hunk, with a fold wherever something is left out."""
    yield _Row("header", part.name, note=part.note)
    old = 0
    for hunk in part.hunks:
        if hunk.old_offset > old:
            yield _Row("fold", counted(hunk.old_offset - old, "unchanged line"), opens="text")
        old, new = hunk.old_offset, hunk.new_offset
        others = {at: hunk.lines[other].text for at, other in counterparts(hunk.lines).items()}
        for at, line in enumerate(hunk.lines):
            in_old, in_new, length = line.kind != "added", line.kind != "removed", line.omitted or 1
            old, new = old + in_old * length, new + in_new * length
            if line.omitted:
                yield _Row(line.kind, line.text, opens="changes")
            else:
                yield _Row(line.kind, line.text, old if in_old else None, new if in_new else None, "", others.get(at))
    if part.omitted_changes:
        yield _Row("fold", counted(part.omitted_changes, "more change"), opens="changes")
    elif part.shortened:
        yield _Row("fold", "Shortened. Show all changes", opens="changes")


def _paired(rows: Sequence[_Row]) -> Iterator[tuple[_Row, _Row]]:
    for changed, group in groupby(rows, lambda row: row.kind in _CHANGES):
        run = list(group)
        old, new = ([row for row in run if not changed or row.kind == kind] for kind in _CHANGES)
        yield from zip_longest(old, new, fillvalue=_Row("absent"))


def _pages(rows: Sequence[tuple[_Row, _Row]]) -> list[tuple[int, int]]:
    starts, height = [0], 0
    for index, row in enumerate(rows):
        if height >= _PAGE_LINES and row[0].kind != "fold":
            starts.append(index)
            height = 0
        height += 1 + max(len(side.text) for side in row) // _LINE_LENGTH
    return list(pairwise([*starts, len(rows)]))


def _table_row(old: _Row, new: _Row, split: bool, openers: Mapping[Detail, str]) -> Component:
    def cell(row: _Row, style: str, columns: int | None = None) -> Component:
        content = [link(row.text, openers[row.opens])] if row.opens and openers else _highlighted(row)
        return html.Td([*content, text("note", row.note) if row.note else None], className=style, colSpan=columns)

    if old.kind in ("header", "fold"):
        return html.Tr(cell(old, old.kind, 4 if split else 3))
    before = html.Td(old.old_number, className=f"gutter {old.kind}")
    after = html.Td(new.new_number, className=f"gutter {new.kind}")
    return html.Tr([before, *([cell(old, f"code {old.kind}")] if split else []), after, cell(new, f"code {new.kind}")])


def _highlighted(row: _Row) -> list[Child]:
    """Words are compared here, so that only the rows of one page pay for it."""
    if (other := row.counterpart) is None:
        return [row.text]
    spans = changed_spans(row.text, other)[0] if row.kind == "removed" else changed_spans(other, row.text)[1]
    if len(spans) > _MAX_SPANS:
        spans[_MAX_SPANS - 1 :] = [(spans[_MAX_SPANS - 1][0], spans[-1][1])]
    pieces: list[Child] = []
    position = 0
    for start, end in spans:
        pieces += [row.text[position:start], html.Mark(row.text[start:end])]
        position = end
    return [*pieces, row.text[position:]]
