"""A heat map of result sizes: a row for each tool, with what is over its limit in another colour."""

from collections import defaultdict
from collections.abc import Sequence

from dash import html
from dash.development.base_component import Component

from cacheblame.model.events import Limits
from cacheblame_collector.db.tables import SIZE_CLASSES
from cacheblame_collector.queries.results import SizeClass
from cacheblame_dashboard.formatting import compact, exact
from cacheblame_dashboard.labels import BLUE, VERMILION, YELLOW
from cacheblame_dashboard.parts.elements import Child, blank, card, legend, name, text
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.formatting import percent

_TOOL_ROWS = 12
_TITLE = "Results by size, in characters"
_WITHIN, _AROUND, _OVER = ("Within the limit", BLUE), ("Some may be over", YELLOW), ("Over the limit", VERMILION)


def sizes_card(url: PageUrl, classes: Sequence[SizeClass], limits: Limits | None) -> Component:
    """The tools that return the most text come first."""
    if not classes:
        return card(_TITLE, blank("No tool result of known size in this range."))
    cells: dict[str, dict[int, SizeClass]] = defaultdict(dict)
    for each in classes:
        cells[each.tool][each.least] = each
    totals = {tool: sum(each.size for each in own.values()) for tool, own in cells.items()}
    everything = sum(totals.values()) or 1
    paging = Paging(url, len(totals), _TOOL_ROWS, "sizes_page")

    def limit(tool: str) -> int | None:
        return limits.tools.get(tool, limits.tool_result) if limits else None

    def total(tool: str) -> Component:
        return text("", compact(totals[tool]), text("muted share", percent(totals[tool] / everything, 0)))

    def size_column(least: int, below: int) -> Column[str]:
        def cell(tool: str) -> Child:
            own = cells[tool].get(least)
            return _cell(own, limit(tool), max(each.results for each in cells[tool].values())) if own else None

        return Column(_heading(least, below - 1), cell, "heat")

    columns: list[Column[str]] = [
        Column("Tool", lambda tool: name(tool, absent="unnamed")),
        Column("Total", total, "number"),
        *(size_column(*bounds) for bounds in sorted({(each.least, each.below) for each in classes})),
        Column("Limit", lambda tool: exact(limit(tool)) if limits else None, "number"),
    ]
    looks = {_look(each, limit(each.tool)) for each in classes}
    key = legend(look for look in (_WITHIN, _AROUND, _OVER) if look in looks)
    listing = table(columns, paging.of(sorted(totals, key=lambda tool: -totals[tool])), "")
    aside = key if limits else text("muted", "Choose a project to see them against its limits")
    return card(_TITLE, listing, paging.pager("tool"), aside=aside, style="flush")


def _look(sizes: SizeClass, limit: int | None) -> tuple[str, str]:
    """Only the count and the sum of a class are known, so one that has the limit inside it goes by its mean."""
    if limit is None or sizes.below - 1 <= limit:
        return _WITHIN
    if sizes.size > limit * sizes.results:
        return _OVER
    largest_possible = sizes.size - (sizes.results - 1) * sizes.least
    return _AROUND if largest_possible > limit else _WITHIN


def _cell(sizes: SizeClass, limit: int | None, peak: int) -> Component:
    label, colour = look = _look(sizes, limit)
    strength = (0.12 if look == _WITHIN else 0.35) + 0.35 * sizes.results / peak
    mean = f"{exact(sizes.size / sizes.results)} characters on average"
    style = {"background": f"color-mix(in srgb, {colour} {strength:.0%}, transparent)"}
    return html.Div(exact(sizes.results), style=style, title=mean if limit is None else f"{label}: {mean}")


def _heading(least: int, most: int) -> str:
    low, high = (f"{size // 1000}k" if size >= 1000 else str(size) for size in (least - 1, most))
    return "empty" if not most else f"over {low}" if most == SIZE_CLASSES[-1] else f"{low}\N{EN DASH}{high}"
