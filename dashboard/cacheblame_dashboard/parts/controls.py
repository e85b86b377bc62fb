"""Menus and forms. Each changes the URL, or sends an action, through assets/dashboard.js."""

from collections.abc import Collection, Mapping
from typing import Literal

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.filters import TAGS, Tag
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.parts.elements import Child, attributes, box, link, name, text
from cacheblame_dashboard.period import PRESETS
from cacheblame_dashboard.urls import PageUrl

MAX_CHOICES = 100  # of a tag's menu; a table leads to every value


def form(does: str, *children: Child, style: str = "", **data: str) -> Component:
    carried = attributes(data_does=does, **{f"data_{key}": value for key, value in data.items()})
    return html.Form(list(children), className=style, **carried)


def field(
    field_name: str,
    value: str,
    kind: str = "text",
    placeholder: str = "",
    flag: Literal["", "disabled", "required"] = "",
) -> Component:
    """Describes an input, which assets/forms.js makes, so that what is typed outlasts a refresh."""
    described = {"name": field_name, "value": value, "type": kind, "placeholder": placeholder, "flag": flag}
    return html.Data(className="field", **attributes(**{f"data_{key}": each for key, each in described.items()}))


def search_box(url: PageUrl, prompt: str) -> Component:
    return form("filter", field("q", url.get("q") or "", "search", placeholder=prompt), style="search")


def menu(label: str, shown: str | None, *options: Child, narrowed: bool = False) -> Component:
    summary = html.Summary([label, name(shown)] if shown else label)
    return html.Details([summary, box("options", *options)], className="menu set" if narrowed else "menu")


def filter_menu(url: PageUrl, parameter: str, values: Mapping[str, str]) -> Component:
    """Narrows a page to one of `values`, which map each value of the URL parameter to its label."""
    chosen = url.get(parameter)
    options = [
        link(words, url.changed({parameter: value}), current=value == chosen)
        for value, words in [(None, f"All {parameter}s"), *values.items()]
    ]
    return menu(parameter.capitalize(), chosen and values.get(chosen, chosen), *options, narrowed=bool(chosen))


def scope_controls(
    context: PageContext, tags: Collection[Tag] = TAGS, *, timed: bool = True, by_tag: bool = True
) -> list[Child]:
    """Project, tags and time range. A menu with nothing to choose between is left out."""
    url = context.url
    values = traffic.tag_values(context.store, context.project, (context.where if timed else context.all_time).period)

    def tag_menu(tag: Tag) -> Component:
        offered = sorted({*values[tag][:MAX_CHOICES], url.get(tag) or ""} - {""})
        return filter_menu(url, tag, {value: formatting.tag_value(tag, value) for value in offered})

    return [
        project_menu(context),
        *(tag_menu(tag) for tag in tags if values[tag] or url.get(tag)),
        _custom_tag_menu(url) if by_tag else None,
        range_menu(context) if timed else None,
    ]


def _custom_tag_menu(url: PageUrl) -> Component | None:
    """Shows the custom tag that narrows the page. Its values may be thousands, so they are chosen on the Tags page."""
    if not (chosen := url.get("tag")):
        return None
    tag, _, value = chosen.partition(":")
    options = [link("Any value", url.changed({"tag": None})), link("Choose another", url.to("/tags", by=tag, tag=None))]
    return menu(tag, value or "none", *options, narrowed=True)


def project_menu(context: PageContext) -> Component | None:
    if context.grant.project or context.url.get("in"):
        return name(context.project) if context.grant.project or len(context.projects) > 1 else None
    if context.projects in ([], [context.project]) or (len(context.projects) == 1 and not context.project):
        return None
    return filter_menu(context.url, "project", {project: project for project in context.projects})


def no_match(url: PageUrl, sentence: str) -> Component:
    """What an empty list says, with a way back to the full one."""
    return text("", f"{sentence} ", link("Show everything", url.unfiltered()))


def range_menu(context: PageContext) -> Component:
    period = context.period
    labels = {preset: label for preset, (label, _) in PRESETS.items()} | {"all": "All time"}
    options = [
        link(label, context.url.changed({"range": preset, "from": None, "to": None}), current=preset == period.name)
        for preset, label in labels.items()
    ]
    ends = {"from": context.local(period.since_us), "to": context.local(period.until_us)}
    fields = [
        html.Label([end.capitalize(), field(end, f"{time:%Y-%m-%dT%H:%M}", "datetime-local", flag="required")])
        for end, time in ends.items()
    ]
    shown = labels.get(period.name) or " to ".join(formatting.minute(time, context.now) for time in ends.values())
    return menu("", shown, *options, form("range", *fields, html.Button("Apply", className="button")))
