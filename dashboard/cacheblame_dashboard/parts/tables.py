"""Tables, sorted and paged on the server through links."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.parts.elements import Child, attributes, blank, box, figure, link, text
from cacheblame_dashboard.urls import PageUrl

Row = TypeVar("Row")
PAGE_ROWS = 25


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], Child]
    style: Literal["", "wide", "number", "heat"] = ""  # a wide column takes the room that the others leave
    sort: str | None = None


@dataclass(frozen=True)
class Order:
    url: PageUrl
    by: str
    descending: bool | None  # None: the list can only be had in descending order


def table(columns: Sequence[Column[Row]], rows: Sequence[Row], empty: str, order: Order | None = None) -> Component:
    """A column whose cells are all None is left out."""
    if not rows:
        return blank(empty)
    filled = [(column, list(map(column.cell, rows))) for column in columns]
    shown = [(column, values) for column, values in filled if any(value is not None for value in values)]
    head = html.Thead(html.Tr([_heading(column, order) for column, _ in shown]))
    body = html.Tbody([html.Tr([_cell(column, values[row]) for column, values in shown]) for row in range(len(rows))])
    return box("table", html.Table([head, body]))


def _cell(column: Column[Row], value: Child) -> Component:
    return html.Td(
        figure(value) if column.style == "number" and isinstance(value, str) else value, className=column.style
    )


def _heading(column: Column[Row], order: Order | None) -> Component:
    if not (order and column.sort):
        return html.Th(column.title, className=column.style, scope="col")
    chosen = column.sort == order.by
    href = order.url.changed({"sort": column.sort, "order": "asc" if chosen and order.descending else None})
    direction = attributes(aria_sort=("ascending" if order.descending is False else "descending") if chosen else None)
    return html.Th(link(column.title, href), className=column.style, scope="col", **direction)


def pager(url: PageUrl, more: bool, *, note: str, name: str = "page") -> Component | None:
    number = url.page_number(name)
    if number == 1 and not more:
        return None
    place = {kept: url.get(kept) for kept in ("page", "cursor")}
    back, onward = (url.changed({**place, name: str(number + step)}) for step in (-1, 1))
    return box(
        "pager",
        text("muted", note),
        _page_link("Previous", back if number > 1 else None),
        _page_link("Next", onward if more else None),
    )


def cursor_pager(url: PageUrl, cursor: str | None, *, onward: str = "Older", back: str = "Newest") -> Component | None:
    if not (cursor or url.get("cursor")):
        return None
    first = url.changed({}) if url.get("cursor") else None
    return box("pager", _page_link(back, first), _page_link(onward, cursor and url.changed({"cursor": cursor})))


def _page_link(label: str, href: str | None) -> Component:
    return link(label, href, "button") if href else text("button disabled", label)
