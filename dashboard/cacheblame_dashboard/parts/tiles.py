"""Tiles, each with one large figure."""

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.parts.amounts import Amount
from cacheblame_dashboard.parts.elements import Child, attributes, box, figure, text
from cacheblame_detector.formatting import percent


def tile(label: str, value: str, *notes: Child) -> Component:
    content = [box("label", label), box("value", figure(value)), box("note", *notes)]
    return html.Div(content, className="card tile", role="group", **attributes(aria_label=label))


def amount_tile(label: str, amount: Amount, *notes: Child) -> Component:
    caveat = box("caveat", amount.caveat) if amount.caveat else None
    return tile(label, amount.formatter(amount.value), *notes, caveat)


def change_tile(label: str, new: Amount, old: Amount, *notes: Child) -> Component:
    """A figure against its earlier value. A percentage is a hit rate, the one figure that is better high."""
    now, before = new.formatter(new.value), old.formatter(old.value)
    if new.value is None or old.value is None or (old.caveat and not new.caveat):
        return amount_tile(label, new, f"Before: {before}" + (f", {old.caveat}" if old.caveat else ""), *notes)
    if now == before:
        return amount_tile(label, new, "Same as before", *notes)
    gap, rose = abs(new.value - old.value), new.value > old.value
    if new.formatter is percent:
        size = f"{100 * gap:.1f} points"
    else:
        size = new.formatter(gap) if gap > 9 * old.value else percent(gap / old.value, 0)
    mood = "good" if rose == (new.formatter is percent) else "bad"
    return amount_tile(label, new, text(mood, f"{'▲' if rose else '▼'} {size}"), f"from {before}", *notes)
