"""Tiles, each with one large figure."""

from collections.abc import Callable
from typing import TypeAlias

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.parts.elements import Child, attributes, box, figure, text
from cacheblame_detector.formatting import percent

Formatter: TypeAlias = Callable[[float | None], str]


def tile(label: str, value: str, *notes: Child) -> Component:
    content = [box("label", label), box("value", figure(value)), box("note", *notes)]
    return html.Div(content, className="card tile", role="group", **attributes(aria_label=label))


def change_tile(label: str, new: float | None, old: float | None, formatter: Formatter, *notes: Child) -> Component:
    """A figure against its earlier value. A percentage is a hit rate, the one figure that is better high."""
    if new is None or old is None:
        return tile(label, formatter(new), f"Before: {formatter(old)}", *notes)
    if formatter(new) == formatter(old):
        return tile(label, formatter(new), "Same as before", *notes)
    gap = abs(new - old)
    if formatter is percent:
        size = f"{100 * gap:.1f} points"
    else:
        size = formatter(gap) if formatter is exact or gap > 9 * old else percent(gap / old, 0)
    mood = "good" if (new > old) == (formatter is percent) else "bad"
    return tile(
        label, formatter(new), text(mood, f"{'▲' if new > old else '▼'} {size}"), f"from {formatter(old)}", *notes
    )
