"""Plotly charts. Figures are plain dictionaries: building `graph_objects` would cost more than a page's queries.

The style sheet colours axes and labels, so a figure is the same in both themes.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from html import escape
from typing import Any, TypeAlias

from dash import dcc, html
from dash.development.base_component import Component

from cacheblame_dashboard.formatting import shortened
from cacheblame_dashboard.labels import GREY
from cacheblame_dashboard.parts.elements import attributes

Spec: TypeAlias = dict[str, Any]

_CONFIG: Any = {"displayModeBar": False, "showSendToCloud": False, "showTips": False, "doubleClick": False}
_FONT = '-apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif'
_AXIS = {"zeroline": False, "fixedrange": True, "automargin": True, "ticklabelstandoff": 6}
# Plotly's own "~s" would write a thousand million as G.
COUNT_AXIS = {"rangemode": "tozero", "exponentformat": "B", "minexponent": 2, "nticks": 5}


def chart_text(name: str, length: int = 60) -> str:
    """A user's text for a label or hover, where Plotly would read tags and entities."""
    return escape(shortened(name, length), quote=False)


def wall_clock(time: datetime) -> str:
    """Plotly knows no time zones: it draws the clock time that it is given."""
    return f"{time:%Y-%m-%d %H:%M:%S}"


def hovers(rows: Iterable[Sequence[str]]) -> Spec:
    """A trace's hover texts, each of a heading and further lines. No template is applied to them."""
    return {"hovertext": ["<br>".join([f"<b>{head}</b>", *rest]) for head, *rest in rows], "hoverinfo": "text"}


def chart(title: str, traces: list[Spec], layout: Spec, *, height: int, kind: str = "still") -> Component:
    """`kind` says what the pointer does: "zoom" drags out a time range, "open" follows a point's `customdata`."""
    axes = {name: _AXIS | axis for name, axis in layout.items() if "axis" in name}
    base = {
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "font": {"family": _FONT, "size": 11, "color": GREY},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": False,
        "barmode": "stack",
        "bargap": 0.22,
        "hovermode": "x",
        "hoverlabel": {
            "bgcolor": "#1d222c",
            "bordercolor": "#454d5e",
            "align": "left",
            "font": {"family": _FONT, "size": 12, "color": "#f2f4f8"},
        },
    }
    graph = dcc.Graph(
        id={"chart": kind, "title": title},
        figure={"data": traces, "layout": base | layout | axes},
        config=_CONFIG,
        responsive=True,
        style={"height": height},
    )
    # The frame holds the room while Plotly loads, so that the page does not jump.
    return html.Div(
        graph, className=f"chart {kind}", style={"height": height}, role="img", **attributes(aria_label=title)
    )
