"""Menus and forms. Each changes the address, or sends an action, through assets/dashboard.js."""

from collections.abc import Collection, Mapping
from typing import Any

from dash import dcc, html
from dash.development.base_component import Component

from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.filters import TAGS, Filter, Tag
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.parts.elements import Child, attributes, box, link, name
from cacheblame_dashboard.period import PRESETS
from cacheblame_dashboard.urls import PageUrl


def form(does: str, *children: Child, style: str = "", **data: str) -> Component:
    carried = attributes(data_does=does, **{f"data_{key}": value for key, value in data.items()})
    return html.Form(list(children), className=style, **carried)


def field(field_name: str, value: str, kind: Any = "text", **options: Any) -> Component:
    return dcc.Input(name=field_name, value=value, type=kind, className="field", autoComplete="off", **options)


def search_box(address: PageUrl, prompt: str) -> Component:
    return form("filter", field("q", address.get("q") or "", "search", placeholder=prompt), style="search")


def menu(label: str, shown: str | None, *options: Child, narrowed: bool = False) -> Component:
    summary = html.Summary([label, name(shown)] if shown else label)
    return html.Details([summary, box("options", *options)], className="menu set" if narrowed else "menu")


def filter_menu(address: PageUrl, parameter: str, values: Mapping[str, str]) -> Component:
    """Narrows a page to one of `values`, which map what the address holds to what the viewer reads."""
    chosen = address.get(parameter)
    options = [
        link(words, address.changed({parameter: value}), current=value == chosen)
        for value, words in [(None, f"All {parameter}s"), *values.items()]
    ]
    return menu(parameter.capitalize(), chosen and values.get(chosen, chosen), *options, narrowed=bool(chosen))


def scope_controls(visit: PageContext, tags: Collection[Tag] = TAGS, *, timed: bool = True) -> list[Child]:
    """Project, tags and time range. A menu with nothing to choose between is left out."""
    address = visit.address
    period = Filter(project=visit.project, since_us=visit.period.since_us, until_us=visit.period.until_us)
    values = traffic.tag_values(visit.store, period if timed else Filter(project=visit.project))
    return [
        project_menu(visit),
        *(
            filter_menu(address, tag, {value: value for value in values[tag]})
            for tag in tags
            if values[tag] or address.get(tag)
        ),
        range_menu(visit) if timed else None,
    ]


def project_menu(visit: PageContext) -> Component | None:
    if visit.grant.project:
        return name(visit.grant.project)
    if visit.projects in ([], [visit.project]) or (len(visit.projects) == 1 and not visit.project):
        return None
    return filter_menu(visit.address, "project", {project: project for project in visit.projects})


def range_menu(visit: PageContext) -> Component:
    period = visit.period
    labels = {preset: label for preset, (label, _) in PRESETS.items()} | {"all": "All time"}
    options = [
        link(label, visit.address.changed({"range": preset, "from": None, "to": None}), current=preset == period.name)
        for preset, label in labels.items()
    ]
    ends = {"from": visit.local(period.since_us), "to": visit.local(period.until_us)}
    fields = [
        html.Label([end.capitalize(), field(end, f"{time:%Y-%m-%dT%H:%M}", "datetime-local", required=True)])
        for end, time in ends.items()
    ]
    shown = labels.get(period.name) or " to ".join(formatting.minute(time, visit.now) for time in ends.values())
    return menu("", shown, *options, form("range", *fields, html.Button("Apply", className="button")))
