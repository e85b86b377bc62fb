"""Charts over the viewer's time range. Dragging across one narrows the range."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from dash.development.base_component import Component

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.queries import budgets
from cacheblame_collector.queries.results import Release, Slot
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.labels import BLUE, EVENTS, GREY, VERMILION
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.charts import COUNT_AXIS, Spec, chart, chart_text, hovers, wall_clock
from cacheblame_dashboard.parts.elements import Child, blank, box, card, legend
from cacheblame_detector.formatting import counted, dollars, percent, short_release

_MAX_RELEASE_LINES = 40
_LABEL_WIDTH = 0.1  # the share of the axis that a release's label may cover


def stacked_bars(
    context: PageContext,
    title: str,
    edges: Sequence[int],
    series: Mapping[tuple[str, str], Sequence[int]],
    *,
    height: int,
    releases: Sequence[Release] = (),
) -> Component:
    """`series` maps a label and a colour to a count for each slot."""
    notes = hovers(
        [
            _span(context, *slot),
            *(f"{label}: {counts[index]:,}" for (label, _), counts in series.items() if counts[index]),
        ]
        for index, slot in enumerate(pairwise(edges))
    )
    traces = [
        _bars(context, edges, counts, colour) | (notes if index == 0 else {"hoverinfo": "skip"})
        for index, ((_, colour), counts) in enumerate(series.items())
    ]
    tallest = max(map(sum, zip(*series.values(), strict=True)), default=0)
    layout = _layout(context, releases) | {"yaxis": COUNT_AXIS | ({"dtick": 1, "range": [0, 4]} if tallest < 5 else {})}
    return chart(title, traces, layout, height=height, kind="zoom")


def hit_rate_card(context: PageContext, slots: Sequence[Slot], releases: Sequence[Release]) -> Component:
    edges = [slots[0].since_us, *(slot.until_us for slot in slots)]
    rates = [slot.summary.hit_rate for slot in slots]
    title = "Hit rate over time"
    unmeasured = sum(slot.summary.unmeasured_requests for slot in slots)
    if unmeasured and all(rate is None for rate in rates):
        return card(title, blank("Unknown: no request in this range reported its use of the cache."))
    # A line needs two points, so one with no neighbour is drawn as a dot.
    alone = [
        before is None and after is None for before, after in zip([None, *rates], [*rates[1:], None], strict=False)
    ]
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": _middles(context, edges),
        "y": rates,
        "line": {"color": BLUE, "width": 2},
        "marker": {"size": [6 * lone for lone in alone], "opacity": 1, "line": {"width": 0}},
        **hovers(_slot_note(context, slot) for slot in slots),
    }
    misses = _bars(context, edges, [slot.findings for slot in slots], VERMILION) | {"yaxis": "y2", "hoverinfo": "skip"}
    most = max(slot.findings for slot in slots)
    scale = {"tickvals": [most], "ticktext": [counted(most, "miss")]}
    floor = max(0.0, (min((rate for rate in rates if rate is not None), default=0) - 0.05) // 0.2 * 0.2)
    layout = _layout(context, releases, anchor="y2") | {
        "yaxis": {"domain": [0.28, 1], "range": [floor - 0.03, 1.03], "tickformat": ".0%", "nticks": 6},
        "yaxis2": {"domain": [0, 0.17], "range": [0, most or 1], "showgrid": False, **scale},
    }
    key = [("Hit rate", BLUE, "line"), ("Misses", VERMILION), *([("Release", GREY, "dashed")] if releases else [])]
    note = (
        box("footnote", f"Without {counted(unmeasured, 'request')} that did not report cache use.")
        if unmeasured
        else None
    )
    return card(title, chart(title, [line, misses], layout, height=212, kind="zoom"), note, aside=legend(key))


def events_card(context: PageContext, *, height: int, aside: Child = None) -> Component:
    edges = context.edges(45)
    counts = budgets.event_series(context.store, context.where, edges)
    series = {EVENTS[kind]: counts[kind] for kind in counts if any(counts[kind])}
    title = "Budget events"
    if not series:
        return card(title, blank("No budget event in this range."))
    key = [(f"{label} {sum(values):,}", colour) for (label, colour), values in series.items()]
    return card(title, stacked_bars(context, title, edges, series, height=height), legend(key), aside=aside)


def _slot_note(context: PageContext, slot: Slot) -> list[str]:
    totals, loss = slot.summary, amounts.lost(slot.summary)
    return [
        _span(context, slot.since_us, slot.until_us),
        f"Hit rate {percent(totals.hit_rate)} on {counted(totals.requests, 'request')}",
        chart_text(f"{counted(slot.findings, 'miss')}, lost: {dollars(loss.value)}"),
        *filter(None, [loss.caveat]),
    ]


def _span(context: PageContext, since_us: int, until_us: int) -> str:
    since, until = context.local(since_us), context.local(until_us)
    end = f"{until:%H:%M}" if until_us - since_us < DAY_US else formatting.minute(until, context.now)
    return f"{formatting.minute(since, context.now)} to {end}"


def _middles(context: PageContext, edges: Sequence[int]) -> list[str]:
    return [wall_clock(context.local((since + until) // 2)) for since, until in pairwise(edges)]


def _bars(context: PageContext, edges: Sequence[int], counts: Sequence[int], colour: str) -> Spec:
    widths_ms = [0.8 * (until - since) / 1000 for since, until in pairwise(edges)]
    marker = {"color": colour, "line": {"width": 0}}
    return {"type": "bar", "x": _middles(context, edges), "y": list(counts), "width": widths_ms, "marker": marker}


def _layout(context: PageContext, releases: Sequence[Release], anchor: str = "y") -> Spec:
    period = context.period
    axis = {
        "type": "date",
        "range": [wall_clock(context.local(end)) for end in (period.since_us, period.until_us)],
        "anchor": anchor,
        "fixedrange": False,
        "showgrid": False,
        "tickangle": 0,
        "hoverformat": " ",
        "tickformatstops": [
            {"dtickrange": [None, 21_600_000], "value": "%H:%M"},
            {"dtickrange": [21_600_001, 86_399_999], "value": "%b %-d, %H:%M"},
            {"dtickrange": [86_400_000, 2_000_000_000], "value": "%b %-d"},
            {"dtickrange": ["M1", None], "value": "%b\n%Y"},
        ],
    }
    shapes, labels = [], []
    free_below = 1.0  # of releases close together, the latest gets a line and a label, the others a tick
    for release in sorted(releases, key=lambda release: -release.first_seen_us)[:_MAX_RELEASE_LINES]:
        x = wall_clock(context.local(release.first_seen_us))
        place = (release.first_seen_us - period.since_us) / period.length_us
        labelled = place <= free_below
        line = {"color": GREY, "width": 1, "dash": "dot" if labelled else "solid"}
        ends = {"x0": x, "x1": x, "y0": 0 if labelled else 0.97, "y1": 1, "yref": "paper"}
        shapes.append({"type": "line", "layer": "below", "line": line, **ends})
        if labelled:
            free_below = place - _LABEL_WIDTH
            side = "left" if place < 0.05 else "right" if place > 0.95 else "center"
            label = {
                "text": chart_text(short_release(release.release), 14),
                "hovertext": chart_text(release.release),
                "showarrow": False,
            }
            labels.append(label | {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom", "xanchor": side})
    margin = {"l": 8, "r": 12, "t": 18 if labels else 8, "b": 8}
    return {"xaxis": axis, "shapes": shapes, "annotations": labels, "margin": margin}
