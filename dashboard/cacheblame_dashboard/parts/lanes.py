"""A conversation's requests as bars, with misses and budget events above them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from dash.development.base_component import Component

from cacheblame.parsing.times import parse_time
from cacheblame_collector.queries.results import Request, StoredEvent
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.labels import EVENTS, GREEN, INPUT_KINDS, PINK, VERMILION
from cacheblame_dashboard.links import to_request
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.charts import COUNT_AXIS, Spec, chart, chart_text, hovers
from cacheblame_dashboard.parts.elements import Child, box, card, legend, name, text
from cacheblame_detector.formatting import CAUSE_NAMES, counted, unit_price

_MAX_LANES = 6
Numbered = tuple[int, Request]


def agent_name(agent: str) -> str:
    return f"Subagent {agent}" if agent else "Main agent"


def lanes_card(
    context: PageContext, requests: Sequence[Numbered], events: Sequence[StoredEvent], pager: Child
) -> Component:
    """A chart for the main agent and each of the busiest subagents, all on one axis of request numbers."""
    agents: dict[str, list[Numbered]] = defaultdict(list)
    for numbered in requests:
        agents[numbered[1].agent].append(numbered)
    ranked = sorted(agents, key=lambda agent: (agent != "", -len(agents[agent])))
    lanes = {agent_name(agent): agents[agent] for agent in ranked[: 1 + _MAX_LANES]}
    if rest := ranked[1 + _MAX_LANES :]:
        lanes[counted(len(rest), "less busy subagent")] = [pair for agent in rest for pair in agents[agent]]
    by_request = _events_by_request([request for _, request in requests], events)
    axis = (requests[0][0], max(requests[-1][0], requests[0][0] + 11))
    charts: list[Child] = []
    for label, lane in lanes.items():
        if ranked != [""]:
            charts.append(box("lane", name(label), text("muted", counted(len(lane), "request"))))
        charts.append(_lane(context, label, lane, by_request, axis, first=len(charts) < 2))
    key = [*INPUT_KINDS.values(), ("Miss", VERMILION, "down"), ("Budget event", GREEN, "diamond")]
    if any(request.usage.cache_read_tokens is None for _, request in requests):
        key.insert(len(INPUT_KINDS), amounts.UNMEASURED)
    if any(request.compaction_line for _, request in requests):
        key.append(("Compaction line", PINK, "dashed"))
    return card("Context of each request, in tokens", *charts, pager, aside=legend(key))


def _events_by_request(requests: Sequence[Request], events: Sequence[StoredEvent]) -> dict[str, list[StoredEvent]]:
    """An event that the application reported names no request, so it is drawn at the last one before it."""
    timed = [request for request in requests if request.time]
    times = [parse_time(request.time) for request in timed]
    found: dict[str, list[StoredEvent]] = defaultdict(list)
    for event in events:
        if event.request_key:
            found[event.request_key].append(event)
        elif timed and event.time:
            found[timed[max(bisect_right(times, parse_time(event.time)) - 1, 0)].key].append(event)
    return found


def _lane(
    context: PageContext,
    label: str,
    lane: Sequence[Numbered],
    events: Mapping[str, Sequence[StoredEvent]],
    axis: tuple[int, int],
    *,
    first: bool,
) -> Component:
    numbers, requests = [number for number, _ in lane], [request for _, request in lane]
    sizes = [request.context_tokens or request.usage.prompt_tokens for request in requests]
    lines = [request.compaction_line for request in requests] if first else []
    tallest = max([1, *sizes, *(request.usage.prompt_tokens for request in requests)])
    line = next((line for line in reversed(lines) if line), 0)
    # A line far above the bars would flatten them, so it is then named instead of drawn.
    drawn = 0 < line <= 4 * tallest
    top = max(tallest, line if drawn else 0)
    counts = [amounts.input_tokens(request.usage) for request in requests]
    traces: list[Spec] = [
        {
            "type": "bar",
            "x": numbers,
            "y": [each[kind, colour] for each in counts],
            "width": 0.8,
            "marker": {"color": colour, "line": {"width": 0}},
            "hoverinfo": "skip",
        }
        for kind, colour in counts[0]
    ]
    traces.append(
        {"type": "scatter", "mode": "markers", "x": numbers, "y": sizes, "marker": {"size": 2, "opacity": 0}}
        | {"customdata": [to_request(context.url, request.project, request.key) for request in requests]}
        | hovers(_note(context, number, request, events.get(request.key, ())) for number, request in lane)
    )
    step = top * (0.07 if first else 0.2)
    for symbol, colour, rise, marked in (
        ("triangle-down", VERMILION, step, [bool(request.finding) for request in requests]),
        ("diamond", GREEN, 2 * step, [request.key in events for request in requests]),
    ):
        heights = [size + rise if mark else None for size, mark in zip(sizes, marked, strict=True)]
        marker = {"symbol": symbol, "color": colour, "size": 11}
        traces.append(
            {"type": "scatter", "mode": "markers", "x": numbers, "y": heights, "marker": marker, "hoverinfo": "skip"}
        )
    layout: Spec = {
        "margin": {"l": 48, "r": 12, "t": 18 if first else 4, "b": 22},
        "xaxis": {"range": [axis[0] - 0.6, axis[1] + 0.6], "showgrid": False, "tickformat": "d", "automargin": False},
        "yaxis": COUNT_AXIS | {"range": [0, top + 3 * step], "nticks": 6 if first else 3, "automargin": False},
    }
    if drawn:
        dots = {"color": PINK, "width": 2, "dash": "dot", "shape": "hvh"}
        traces.append({"type": "scatter", "mode": "lines", "x": numbers, "y": lines, "line": dots, "hoverinfo": "skip"})
    elif line:
        words = f"The compaction line is above this chart, at {exact(line)} tokens"
        corner = {"x": 1, "y": 1, "xref": "paper", "yref": "paper", "yanchor": "bottom"}
        layout["annotations"] = [{"text": words, "showarrow": False, **corner}]
    return chart(label, traces, layout, height=260 if first else 96, kind="open")


def _note(context: PageContext, number: int, request: Request, events: Sequence[StoredEvent]) -> list[str]:
    time = f", {formatting.minute(context.local(request.time), context.now)}" if request.time else ""
    lines = [f"Request {number:,}{time}", f"Context: {exact(request.context_tokens)}"]
    lines += [f"{label}: {count:,}" for (label, _), count in amounts.input_tokens(request.usage).items() if count]
    if finding := request.finding:
        lines.append(chart_text(f"▼ {CAUSE_NAMES[finding.cause]}, lost: {unit_price(finding.lost_usd)}"))
    return lines + [chart_text(f"◆ {EVENTS[event.kind][0]} {event.tool or ''}") for event in events[:5]]
