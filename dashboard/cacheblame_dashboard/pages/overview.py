"""The overview: why the bill went up, then the evidence."""

from collections.abc import Sequence

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import findings, incidents, traffic
from cacheblame_collector.queries.filters import TAGS, Tag
from cacheblame_collector.queries.results import Loss, Share, Slot
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import compact
from cacheblame_dashboard.labels import INPUT_KINDS, cause_colour
from cacheblame_dashboard.pages.headline import headline
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.controls import scope_controls
from cacheblame_dashboard.parts.elements import blank, box, card, cause_label, legend, link, meter, notice, text
from cacheblame_dashboard.parts.listings import incident_columns, summary_columns, tag_link
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.timelines import events_card, hit_rate_card, stacked_bars
from cacheblame_detector.formatting import counted, dollars
from cacheblame_detector.results import Summary

_COSTLIEST = 5
_SHARES = 8


def draw(context: PageContext) -> View:
    store, where, url = context.store, context.where, context.url
    totals = traffic.summary(store, where)
    if not totals.requests:
        everything = link("Show everything", url.unfiltered())
        empty = notice("No requests here", "Nothing stored matches this time range and these filters.", everything)
        return View("Overview", [empty], scope_controls(context))
    slots = traffic.series(store, where, context.edges())
    costliest = incidents.incidents(store, where, limit=_COSTLIEST).items
    body = [
        *headline(context, totals, costliest[0] if costliest else None),
        box("row major", hit_rate_card(context, slots, traffic.releases(store, where)), _causes(context)),
        card(
            "Costliest incidents",
            table(incident_columns(context, costliest), costliest, "No incident in this range."),
            aside=link("All incidents", url.to("/incidents")),
            style="flush",
        ),
        box(
            "row",
            _input_tokens(context, slots, totals),
            events_card(context, height=180, aside=link("Budgets", url.to("/budgets"))),
        ),
        box("columns", *(_breakdown(context, tag) for tag in TAGS)),
    ]
    return View("Overview", body, scope_controls(context))


def _causes(context: PageContext) -> Component:
    losses = findings.losses(context.store, context.where, by="cause")
    priced = any(loss.lost_usd for loss in losses)
    sizes = [(loss.lost_usd or 0) if priced else loss.lost_tokens for loss in losses]

    def row(loss: Loss, size: float) -> Component:
        content = [cause_label(loss.name), text("muted", f"cost {dollars(loss.cost_usd)}, not lost")]
        if loss.name != "compacted":
            bar = meter([(size / (max(sizes) or 1), cause_colour(loss.name))])
            content[1:] = [text("muted", counted(loss.findings, "miss")), html.B(dollars(loss.lost_usd)), bar]
        href = context.url.to("/incidents", cause=loss.name)
        return html.A(content, href=href, title=f"{loss.lost_tokens:,} tokens lost")

    rows = list(map(row, losses, sizes))
    return card("Loss by cause", box("ranking", *rows) if rows else blank("No cache miss in this range."))


def _input_tokens(context: PageContext, slots: Sequence[Slot], totals: Summary) -> Component:
    series = {look: [getattr(slot.summary, kind) for slot in slots] for kind, look in INPUT_KINDS.items()}
    key = [(f"{label} {compact(getattr(totals, kind))}", colour) for kind, (label, colour) in INPUT_KINDS.items()]
    return card("Input tokens", stacked_bars(context, "Input tokens", context.edges(), series, height=180), legend(key))


def _breakdown(context: PageContext, tag: Tag) -> Component | None:
    shares = traffic.breakdown(context.store, context.where, tag)
    if not any(share.value for share in shares):
        return None
    whole = context.url.get("all") == tag
    columns: list[Column[Share]] = [
        Column(tag.capitalize(), lambda share: tag_link(context, tag, share.value), "wide"),
        *summary_columns(lambda share: share.summary),
    ]
    more = link(
        "Show fewer" if whole else f"Show all {len(shares):,}", context.url.changed({"all": None if whole else tag})
    )
    return card(
        f"By {tag}",
        table(columns, shares if whole else shares[:_SHARES], "No requests."),
        aside=more if len(shares) > _SHARES else None,
        style="flush",
    )
