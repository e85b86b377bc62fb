"""Cells, columns and tables that several pages share."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import TypeVar

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.db.tables import OTHER
from cacheblame_collector.queries import incidents
from cacheblame_collector.queries.filters import Tag
from cacheblame_collector.queries.results import StoredEvent, StoredIncident
from cacheblame_collector.queries.slots import slot_edges
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.labels import EVENTS, cause_colour
from cacheblame_dashboard.links import to_conversation, to_incident, to_request
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.controls import form
from cacheblame_dashboard.parts.elements import (
    Child,
    badge,
    box,
    cause_label,
    link,
    name,
    optional_name,
    swatch,
    text,
    tokens,
)
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_detector.formatting import short_release
from cacheblame_detector.summary import Summary

Row = TypeVar("Row")
_STATE_VERBS = {"resolved": "Resolve", "muted": "Mute"}


def when(context: PageContext, time: str | None, *, relative: bool = False) -> Component:
    if not time:
        return text("muted", "no time")
    local = context.local(time)
    words = formatting.ago(local, context.now) if relative else f"{formatting.minute(local, context.now)}:{local:%S}"
    return html.Time(words, dateTime=time, title=f"{local:%Y-%m-%d %H:%M:%S %Z}")


def subject(title: Child, *details: Child) -> Component:
    """A row's name, with smaller facts under it."""
    return box("subject", title, box("details", *(text("", detail) for detail in details if detail)))


def tag_link(context: PageContext, tag: Tag, value: str) -> Component:
    """Narrows the page to a value of a tag, unless it is the one that stands for all the rarer values."""
    return name(formatting.tag_value(tag, value), None if value == OTHER else context.url.changed({tag: value}))


def summary_columns(of: Callable[[Row], Summary], *, sortable: bool = False) -> list[Column[Row]]:
    return [
        Column("Requests", lambda row: exact(of(row).requests), "number", "requests" if sortable else None),
        Column("Hit rate", lambda row: amounts.hit_rate(of(row)).cell(), "number"),
        Column("Spend", lambda row: amounts.spend(of(row)).cell(), "number", "cost_usd" if sortable else None),
        Column("Lost", lambda row: amounts.lost(of(row)).cell(), "number", "lost_usd" if sortable else None),
    ]


def incident_columns(context: PageContext, rows: Sequence[StoredIncident]) -> list[Column[StoredIncident]]:
    # A sparkline shows no times, so it is cut in UTC, where the fewest rollups cover it.
    edges = slot_edges(context.period.since_us, context.period.until_us, most=32)
    trends = incidents.trends(context.store, context.where, [row.id for row in rows], edges)
    several_projects = not context.project and len(context.projects) > 1
    priced = not any(row.unpriced_findings for row in rows)

    def title(row: StoredIncident) -> Component:
        return subject(
            name(row.title, to_incident(context.url, row.project, row.id)),
            cause_label(row.cause),
            row.project if several_projects else None,
            row.environment,
            row.source,
            _releases(row),
        )

    return [
        Column("Incident", title, "wide", "title"),
        Column("State", lambda row: badge(row.state), needs=600),
        Column("Trend", lambda row: _sparkline(trends.get(row.id, []), cause_colour(row.cause)), needs=900),
        Column("Last seen", lambda row: when(context, row.last_seen, relative=True), "number", "last_seen", 600),
        Column("Misses", lambda row: exact(row.findings), "number", "findings", 600),
        Column("Tokens lost", lambda row: tokens(row.lost_tokens), "number", "lost_tokens", 900 if priced else 0),
        Column("Lost", lambda row: amounts.lost_by(row).cell(), "number", "lost_usd"),
    ]


def _releases(incident: StoredIncident) -> str | None:
    if stopped_with := incident.episodes[-1].stopped_with:
        return f"stopped with {short_release(stopped_with)}"
    return incident.release and f"since {short_release(incident.release)}"


def state_buttons(context: PageContext, incident: StoredIncident) -> Component | None:
    if not context.grant.allows("triage"):
        return None
    verbs = (
        {"open": "Unmute" if incident.state == "muted" else "Reopen"}
        if incident.state in _STATE_VERBS
        else _STATE_VERBS
    )
    buttons = [html.Button(verb, name="state", value=state, className="button") for state, verb in verbs.items()]
    return form("state", *buttons, style="controls", project=incident.project, incident=incident.id)


def events_table(context: PageContext, events: Sequence[StoredEvent], empty: str) -> Component:
    def opened(event: StoredEvent) -> Component:
        time = when(context, event.time)
        if event.request_key:
            return link(time, to_request(context.url, event.project, event.request_key))
        return (
            link(time, to_conversation(context.url, event.project, event.conversation)) if event.conversation else time
        )

    def caused(event: StoredEvent) -> Child:
        if not event.incident_id:
            return None
        return link("Broke the cache", to_incident(context.url, event.project, event.incident_id, event.request_key))

    def size(event: StoredEvent) -> Child:
        unit = "tokens" if event.kind in ("context_near_limit", "compaction", "memory_extraction") else "chars"
        return None if event.size is None else text("", exact(event.size), text("muted", f" {unit}"))

    def limit(event: StoredEvent) -> Child:
        if event.limit is None:
            return None
        # For a rewritten result the field holds the size that it had before.
        return text("muted", f"was {event.limit:,}") if event.kind == "tool_result_rewritten" else exact(event.limit)

    columns: list[Column[StoredEvent]] = [
        Column("Time", opened),
        Column("Event", lambda event: event_label(event.kind)),
        Column("Tool", lambda event: optional_name(event.tool)),
        Column("Where", lambda event: optional_name(event.location or event.level), "wide", needs=600),
        Column("Effect", caused, needs=600),
        Column("Size", size, "number", needs=600),
        Column("Limit", limit, "number", needs=900),
    ]
    return table(columns, events, empty)


def event_label(kind: str) -> Component:
    label, colour = EVENTS[kind]
    return text("cause", swatch(colour), label)


def _sparkline(counts: Sequence[int], colour: str) -> Component:
    """An image, since a Plotly chart in each row would make the list slow."""
    most = max(counts, default=0) or 1
    bars = "".join(f"M{4 * x + 1.5} 23v-{2 + 20 * count / most:.1f}" for x, count in enumerate(counts) if count)
    width = 4 * len(counts)
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} 24" preserveAspectRatio="none">'
        f'<path d="M0 23.5h{width}" stroke="#8d95a566"/><path d="{bars}" stroke="{colour}" stroke-width="3"/></svg>'
    )
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return html.Img(src=source, alt=f"Misses over time, {most:,} at most", width=112, height=24, className="sparkline")
