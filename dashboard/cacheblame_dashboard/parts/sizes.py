"""A heat map of result sizes: a row for each tool, with what is over its limit in another colour."""

from collections.abc import Sequence

import msgspec
import pandas as pd
from dash import html
from dash.development.base_component import Component

from cacheblame.model.events import Limits
from cacheblame_collector.db.tables import SIZE_CLASSES
from cacheblame_collector.queries.results import SizeClass
from cacheblame_dashboard.formatting import compact, exact
from cacheblame_dashboard.labels import BLUE, VERMILION
from cacheblame_dashboard.parts.elements import Child, blank, card, legend, name
from cacheblame_dashboard.parts.tables import Column, table

_MAX_TOOLS = 12
_TITLE = "Results by size, in characters"


def sizes_card(classes: Sequence[SizeClass], limits: Limits | None) -> Component:
    if not classes:
        return card(_TITLE, blank("No tool result of known size in this range."))
    frame = pd.DataFrame(msgspec.to_builtins(classes))
    # Tools with the largest results come first, since those are the ones that meet a limit.
    ranked = frame.sort_values(["least", "results"], ascending=False).tool.drop_duplicates()
    counts = frame.groupby(["tool", "least"]).results.sum().to_dict()
    peaks = frame.groupby("tool").results.max().to_dict()

    def limit(tool: str) -> int | None:
        return limits.tools.get(tool, limits.tool_result) if limits else None

    def size_column(least: int, below: int) -> Column[str]:
        def cell(tool: str) -> Child:
            if not (count := counts.get((tool, least))):
                return None
            allowed = limit(tool)
            colour = VERMILION if allowed is not None and least > allowed else BLUE
            strength = (0.35 if colour == VERMILION else 0.12) + 0.35 * count / peaks[tool]
            style = {"background": f"color-mix(in srgb, {colour} {strength:.0%}, transparent)"}
            return html.Div(exact(count), style=style)

        return Column(_heading(least, below - 1), cell, "heat")

    columns: list[Column[str]] = [
        Column("Tool", lambda tool: name(tool, absent="unnamed")),
        *(size_column(*bounds) for bounds in sorted({(each.least, each.below) for each in classes})),
    ]
    if limits:
        columns.append(Column("Limit", lambda tool: exact(limit(tool)), "number"))
    key = legend([("Results", BLUE), ("Over the tool's limit", VERMILION)]) if limits else None
    return card(_TITLE, table(columns, ranked.head(_MAX_TOOLS).tolist(), ""), aside=key, style="flush")


def _heading(least: int, most: int) -> str:
    if most == SIZE_CLASSES[-1]:
        return f"over {compact(least - 1)}"
    return f"{compact(least - 1)} to {compact(most)}" if most else "empty"
