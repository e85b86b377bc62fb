"""Tables, sorted on the server through links."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.parts.elements import Child, attributes, blank, box, figure, link
from cacheblame_dashboard.urls import PageUrl

Row = TypeVar("Row")
INCOMPLETE = "incomplete"  # the class of a figure that leaves something out, which the style sheet gives a star
FOOTNOTE = "* Leaves out requests whose price or cache use is unknown."


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], Child]
    style: Literal["", "wide", "number", "heat"] = ""  # a wide column takes the room that the others leave
    sort: str | None = None
    needs: Literal[0, 600, 900] = 0  # in a table of fewer pixels than this, the column gives its room to the others

    @property
    def class_name(self) -> str:
        return f"{self.style} needs-{self.needs}" if self.needs else self.style


@dataclass(frozen=True)
class Sorting:
    url: PageUrl
    by: str
    descending: bool | None  # None: the list can only be had in descending order


def table(columns: Sequence[Column[Row]], rows: Sequence[Row], empty: Child, order: Sorting | None = None) -> Component:
    """A column whose cells are all None is left out."""
    if not rows:
        return blank(empty)
    filled = [(column, list(map(column.cell, rows))) for column in columns]
    shown = [(column, values) for column, values in filled if any(value is not None for value in values)]
    head = html.Thead(html.Tr([_heading(column, order) for column, _ in shown]))
    body = html.Tbody([html.Tr([_cell(column, values[row]) for column, values in shown]) for row in range(len(rows))])
    starred = any(getattr(value, "className", None) == INCOMPLETE for _, values in shown for value in values)
    return box("table", html.Table([head, body]), *([box("footnote", FOOTNOTE)] if starred else []))


def _cell(column: Column[Row], value: Child) -> Component:
    return html.Td(
        figure(value) if column.style == "number" and isinstance(value, str) else value, className=column.class_name
    )


def _heading(column: Column[Row], order: Sorting | None) -> Component:
    if not (order and column.sort):
        return html.Th(column.title, className=column.class_name, scope="col")
    chosen = column.sort == order.by
    href = order.url.changed({"sort": column.sort, "order": "asc" if chosen and order.descending else None})
    direction = attributes(aria_sort=("ascending" if order.descending is False else "descending") if chosen else None)
    return html.Th(link(column.title, href), className=column.class_name, scope="col", **direction)
