"""Small pieces of a page. Text goes in as children, which the browser never reads as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from dash import html
from dash.development.base_component import Component

from cacheblame_dashboard.formatting import compact, exact
from cacheblame_dashboard.labels import cause_colour
from cacheblame_detector.formatting import CAUSE_NAMES, UNKNOWN

Child: TypeAlias = Component | str | None


def attributes(**values: object) -> dict[str, Any]:
    """`aria-*` and `data-*` attributes, named with underscores. None leaves one out."""
    return {name.replace("_", "-"): value for name, value in values.items() if value is not None}


def box(style: str, *children: Child) -> Component:
    return html.Div(list(children), className=style)


def text(style: str, *children: Child) -> Component:
    return html.Span(list(children), className=style)


def link(label: Child, href: str, style: str = "", *, current: bool = False) -> Component:
    return html.A(label, href=href, className=style, **attributes(aria_current="true" if current else None))


def card(title: str, *children: Child, aside: Child = None, style: str = "") -> Component:
    header = html.Header([html.H2(title), aside])
    return html.Section([header, *children], className=f"card {style}", **attributes(aria_label=title))


def blank(message: Child) -> Component:
    return html.P(message, className="blank")


def notice(title: str, message: str, *actions: Child) -> Component:
    return box("card notice", html.H2(title), html.P(message), *actions)


def name(value: str | None, href: str | None = None, *, absent: str = "not set") -> Component:
    """A user's name for something, cut to fit and whole on hover."""
    if not value:
        return text("muted", absent)
    if href:
        return html.A(value, href=href, title=value, className="name")
    return html.Span(value, title=value, className="name")


def optional_name(value: str | None) -> Child:
    """For a column that is left out if no row has one."""
    return name(value) if value else None


def figure(value: str) -> Child:
    return text("muted", value) if value == UNKNOWN else value


def tokens(count: int | None) -> Component:
    return html.Span(figure(compact(count)), title=exact(count))


def swatch(colour: str, shape: str = "") -> Component:
    return html.I(className=f"swatch {shape}", style={"color": colour})


def legend(entries: Iterable[tuple[str, ...]]) -> Component:
    """Each entry is a label, a colour and optionally a shape."""
    return box("legend", *(text("", swatch(*look), label) for label, *look in entries))


def cause_label(cause: str) -> Component:
    return text("cause", swatch(cause_colour(cause), "dot"), CAUSE_NAMES[cause])


def badge(state: str, words: str = "") -> Component:
    return text(f"badge {state}", words or state)


def meter(parts: Iterable[tuple[float, str]]) -> Component:
    """A bar of coloured parts, each with its share of the full width."""
    return box("meter", *(html.I(style={"width": f"{share:.2%}", "background": hue}) for share, hue in parts if share))


def facts(values: Mapping[str, Child]) -> Component:
    pairs = [
        (html.Dt(label), html.Dd(name(value) if isinstance(value, str) else value))
        for label, value in values.items()
        if value
    ]
    return html.Dl([part for pair in pairs for part in pair], className="facts")


def switch(label: str, options: Sequence[tuple[str, str, bool]]) -> Component:
    """A row of tabs. Each option is a label, a link and whether it is the current one."""
    links = [link(words, href, current=current) for words, href, current in options]
    return html.Nav(links, className="switch", **attributes(aria_label=label))
