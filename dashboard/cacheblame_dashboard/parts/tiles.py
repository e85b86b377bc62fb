"""Headline figures."""

from collections.abc import Callable
from typing import TypeAlias

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.formatting import exact, percent
from cacheblame_dashboard.parts.elements import Child, attributes, box, figure, text

Notation: TypeAlias = Callable[[float | None], str]


def tile(label: str, value: str, *notes: Child) -> Component:
    content = [box("label", label), box("value", figure(value)), box("note", *notes)]
    return html.Div(content, className="card tile", role="group", **attributes(aria_label=label))


def change_tile(label: str, new: float | None, old: float | None, write: Notation, *notes: Child) -> Component:
    """A figure against its earlier value. A percentage is a hit rate, the one figure that is better high."""
    if new is None or old is None:
        return tile(label, write(new), f"Before: {write(old)}", *notes)
    if write(new) == write(old):
        return tile(label, write(new), "Same as before", *notes)
    gap = abs(new - old)
    if write is percent:
        size = f"{100 * gap:.1f} points"
    else:
        size = write(gap) if write is exact or gap > 9 * old else percent(gap / old, 0)
    mood = "good" if (new > old) == (write is percent) else "bad"
    return tile(label, write(new), text(mood, f"{'▲' if new > old else '▼'} {size}"), f"from {write(old)}", *notes)
