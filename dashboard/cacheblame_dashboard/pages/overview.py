"""The overview: what is avoidable, why the bill went up, then the evidence."""

from collections.abc import Sequence
from functools import partial

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import findings, incidents, traffic
from cacheblame_collector.queries.filters import TAGS, Tag
from cacheblame_collector.queries.incidents import OPEN_STATES
from cacheblame_collector.queries.releases import releases
from cacheblame_collector.queries.results import Loss, Share, Slot
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import compact
from cacheblame_dashboard.labels import cause_colour
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.controls import scope_controls
from cacheblame_dashboard.parts.elements import blank, box, card, cause_label, legend, link, meter, notice, text
from cacheblame_dashboard.parts.headline import headline
from cacheblame_dashboard.parts.listings import incident_columns, summary_columns, tag_link
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.parts.recommendations import lead
from cacheblame_dashboard.parts.tables import FOOTNOTE, Column, table
from cacheblame_dashboard.parts.timelines import events_card, hit_rate_card, stacked_bars
from cacheblame_detector.formatting import counted, dollars
from cacheblame_detector.summary import Summary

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
    unpriced = amounts.unpriced_share(context) if totals.unpriced_findings else 0
    by_tokens = amounts.ranks_by_tokens(unpriced)
    ranked = partial(
        incidents.incidents, store, where, sort="lost_tokens" if by_tokens else "lost_usd", limit=_COSTLIEST
    )
    # What is still to be fixed comes first.
    costliest = [*ranked(states=OPEN_STATES).items, *ranked(states=("resolved", "muted")).items][:_COSTLIEST]
    banner, tiles = headline(context, totals, costliest[0] if costliest else None, unpriced)
    body = [
        box("answers", lead(context), banner),
        tiles,
        box(
            "row major",
            hit_rate_card(context, slots, releases(store, where)),
            _causes(context, totals, by_tokens),
        ),
        card(
            ("Incidents by tokens lost" if by_tokens else "Costliest incidents") + ", open ones first",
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


def _causes(context: PageContext, totals: Summary, by_tokens: bool) -> Component:
    losses = findings.losses(context.store, context.where, by="cause")
    by_tokens = by_tokens or not any(loss.lost_usd for loss in losses)

    def size(loss: Loss) -> float:
        return loss.lost_tokens if by_tokens else loss.lost_usd or 0

    def row(loss: Loss) -> Component:
        content = [cause_label(loss.name), text("muted", f"cost {dollars(loss.cost_usd)}, not lost")]
        if loss.name != "compacted":
            bar = meter([(size(loss) / (max(map(size, losses)) or 1), cause_colour(loss.name))])
            count = f"{compact(loss.lost_tokens)} tokens" if by_tokens else counted(loss.findings, "miss")
            content[1:] = [text("muted", count), html.B(amounts.lost_by(loss).cell()), bar]
        href = context.url.to("/incidents", cause=loss.name)
        return html.A(content, href=href, title=f"{loss.lost_tokens:,} tokens lost")

    if not losses:
        unknown = totals.unmeasured_requests == totals.requests
        return card(
            "Loss by cause",
            blank("Unknown without counts of cache use." if unknown else "No cache miss in this range."),
        )
    footnote = box("footnote", FOOTNOTE) if any(amounts.lost_by(loss).caveat for loss in losses) else None
    return card("Loss by cause", box("ranking", *map(row, sorted(losses, key=size, reverse=True))), footnote)


def _input_tokens(context: PageContext, slots: Sequence[Slot], totals: Summary) -> Component:
    counts, whole = [amounts.input_tokens(slot.summary) for slot in slots], amounts.input_tokens(totals)
    series = {look: [each[look] for each in counts] for look, count in whole.items() if count}
    if not series:
        return card("Input tokens", blank("No request in this range reported its tokens."))
    key = [(f"{label} {compact(whole[label, colour])}", colour) for label, colour in series]
    return card("Input tokens", stacked_bars(context, "Input tokens", context.edges(), series, height=180), legend(key))


def _breakdown(context: PageContext, tag: Tag) -> Component | None:
    shares = traffic.breakdown(context.store, context.where, tag)
    if not any(share.value for share in shares):
        return None
    paging = Paging(context.url, len(shares), _SHARES, f"{tag}_page")
    columns: list[Column[Share]] = [
        Column(tag.capitalize(), lambda share: tag_link(context, tag, share.value), "wide"),
        *summary_columns(lambda share: share.summary),
    ]
    return card(f"By {tag}", table(columns, paging.of(shares), ""), paging.pager(tag), style="flush")
