"""The evidence about one request, as the incident and request pages show it."""

from collections.abc import Mapping
from itertools import groupby, takewhile

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import requests
from cacheblame_collector.queries.results import Request, RequestDetail
from cacheblame_collector.rollups.tags import BUILT_IN_TAGS
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import duration, exact
from cacheblame_dashboard.labels import BLUE, GREY, VERMILION
from cacheblame_dashboard.links import to_conversation, to_request, to_tag
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.diffs import chosen_detail, diff_card
from cacheblame_dashboard.parts.elements import Child, badge, box, card, facts, legend, name, text
from cacheblame_dashboard.parts.listings import when
from cacheblame_detector.formatting import short_release, unit_price
from cacheblame_detector.results import Finding

_STRIP = {"cached": ("Read from cache", BLUE), "lost": ("Paid for again", VERMILION), "new": ("New", GREY)}


def verdict(
    heading: str, finding: Finding | None, *labels: Child, advice: str | None = None, note: Child = None
) -> Component:
    """What happened and what to do about it."""
    content: list[Child] = [html.H2(heading), box("controls", *labels) if labels else None]
    if finding:
        content += [
            html.P(finding.summary) if finding.summary != heading else None,
            box("fix", html.B("Fix"), text("", finding.fix, html.P(advice) if advice else None)),
        ]
    return html.Section([*content, html.P(note) if note is not None else None], className="card verdict")


def evidence_cards(context: PageContext, finding: Finding | None, detail: RequestDetail | None) -> list[Child]:
    """All that a verdict rests on, the most useful first."""
    return [
        _diff(context, finding, detail) if finding else None,
        _strip(detail) if detail else None,
        _notes(finding) if finding else None,
        dimensions_card(detail.dimensions) if detail else None,
    ]


def _diff(context: PageContext, finding: Finding, detail: RequestDetail | None) -> Component | None:
    if not (diff := finding.diff_parts):
        return None
    if not (detail and detail.baseline):
        return diff_card(context.url, diff, kept=True)
    if (amount := chosen_detail(context.url)) != "short":
        diff = requests.request_diff(
            context.store, detail.request.project, detail.request.key, detail=amount
        ).diff_parts
    return diff_card(context.url, diff)


def _notes(finding: Finding) -> Component | None:
    notes: list[Child] = [html.P(["Where: ", html.Code(finding.location)])] if finding.location else []
    if finding.evidence:
        notes.append(html.Ul([html.Li(sentence) for sentence in finding.evidence]))
    if finding.breaks_next:
        later = html.Ul([html.Li(html.Code(place)) for place in finding.breaks_next])
        notes += [html.P("Once that is fixed, these would break the cache next:"), later]
    if not finding.diff:
        notes.append(html.P("There is no diff: no difference between the two requests is known.", className="muted"))
    return card("Evidence", box("prose", *notes)) if notes else None


def _strip(detail: RequestDetail) -> Component | None:
    """The prompt from start to end, coloured by what the cache did with each part."""
    stretches = detail.strip
    total = sum(stretch.weight for stretch in stretches)
    if not total:
        return None
    parts = [
        html.Div(
            style={"flex": stretch.weight / total, "background": _STRIP[stretch.state][1]},
            title=f"{stretch.section}: {_STRIP[stretch.state][0].lower()}, {stretch.weight / total:.1%} of the prompt",
        )
        for stretch in stretches
    ]
    sections = [
        html.Div(section, title=section, style={"flex": sum(stretch.weight for stretch in group) / total})
        for section, group in groupby(stretches, lambda stretch: stretch.section)
    ]
    cached = sum(stretch.weight for stretch in takewhile(lambda stretch: stretch.state == "cached", stretches)) / total
    pointer = None
    if finding := detail.request.finding:
        words = f"Read {exact(finding.read_tokens)} of {exact(finding.expected_tokens)} expected tokens"
        if finding.owner == "app" and finding.location:
            words += f". The break: {finding.location}"
        side = {"right": f"{1 - cached:.2%}"} if cached > 0.5 else {"left": f"{cached:.2%}"}
        side["maxWidth"] = f"{max(cached, 1 - cached):.2%}"
        pointer = box("break", html.Span(words, style=side, className="late" if cached > 0.5 else ""))
    key = legend(look for state, look in _STRIP.items() if any(stretch.state == state for stretch in stretches))
    return card(
        "The prompt, in cache order", pointer, box("strip", *parts), box("strip sections", *sections), aside=key
    )


def dimensions_card(states: Mapping[str, str]) -> Component | None:
    rows = [box("", html.Code(dimension), badge(state)) for dimension, state in states.items()]
    return card("Cache-key dimensions", box("dimensions", *rows)) if rows else None


def request_card(
    context: PageContext, title: str, request: Request, more: Mapping[str, Child] | None = None
) -> Component:
    url, usage = context.url, request.usage
    values = {
        "Request": name(request.id, to_request(url, request.project, request.key)),
        "Time": when(context, request.time),
        "Conversation": request.conversation
        and name(request.conversation, to_conversation(url, request.project, request.conversation, at=request.key)),
        "Agent": request.agent,
        "Model": request.model,
        "Source": request.source,
        "Release": short_release(request.release),
        **{
            f"Tag {tag}": name(value, to_tag(url, tag, value))
            for tag, value in sorted(request.tags.items())
            if tag not in BUILT_IN_TAGS and tag != "agent"
        },
        "Read from cache": exact(usage.cache_read_tokens),
        "Written to cache": exact(usage.cache_write_tokens),
        "Uncached": exact(amounts.uncached(usage)),
        "Input": exact(usage.input_tokens) if usage.cache_read_tokens is None else None,
        "Cost": unit_price(request.cost_usd),
    }
    return card(title, facts({**values, **(more or {})}))


def baseline_card(context: PageContext, detail: RequestDetail) -> Component:
    """Which request this one was compared with, why, and what the provider itself said."""
    baseline, finding = detail.baseline, detail.request.finding
    values: dict[str, Child] = {}
    if baseline:
        gap = finding.gap_seconds if finding else None
        values = {
            "Request": name(baseline.id, to_request(context.url, baseline.project, baseline.key)),
            "Time": when(context, baseline.time),
            "Gap": None if gap is None else duration(gap),
            "Read from cache": exact(baseline.usage.cache_read_tokens),
            "Written to cache": exact(baseline.usage.cache_write_tokens),
        }
    said = html.Code(detail.diagnosis) if detail.diagnosis else text("muted", "The provider gave none.")
    why = detail.why_compared or "No stored request is continued by this one."
    content = [html.P(why), facts(values), html.H3("The provider's diagnosis"), html.P(said)]
    return card("Compared with", box("prose", *content))
