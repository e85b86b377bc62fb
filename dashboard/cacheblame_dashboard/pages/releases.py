"""Two releases side by side: what a request costs in each, and how their prompts differ."""

import msgspec
from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import compare, traffic
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.results import Comparison, Loss, Side
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact, shortened
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.controls import menu, scope_controls
from cacheblame_dashboard.parts.diffs import diff_card
from cacheblame_dashboard.parts.elements import Child, blank, box, card, cause_label, link, name, notice, text, tokens
from cacheblame_dashboard.parts.listings import summary_columns
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.tiles import change_tile, tile
from cacheblame_detector.formatting import counted, dollars, percent, unit_price

_LATEST = 15


def draw(context: PageContext) -> View:
    """Each release is taken over all of its time, so that a narrow range cannot leave one side empty."""
    url = context.url
    where = msgspec.structs.replace(context.all_time, release=None)
    known = [release.release for release in traffic.releases(context.store, where)]
    controls = scope_controls(context, ("model", "source", "environment"), timed=False)
    after = url.get("after") or (known[-1] if known else None)
    earlier = known[: known.index(after)] if after in known else []
    before = url.get("before") or (earlier[-1] if earlier else None)
    if not (before and after):
        advice = "Pass release= to cacheblame.watch(), or set CACHEBLAME_RELEASE, and each deployment can be compared."
        return View("Releases", [notice("A comparison needs two releases", advice)], controls)
    chosen = {"before": before, "after": after}
    menus = [
        menu(
            side.capitalize(),
            current,
            *(
                link(release, url.changed({**chosen, side: release}), current=release == current)
                for release in reversed(known)
            ),
        )
        for side, current in chosen.items()
    ]
    chooser = box("controls", *menus, text("muted", "Each over all of its traffic"))
    return View(
        "Releases", [chooser, *_compared(context, where, before, after), _history(context, where, known)], controls
    )


def _compared(context: PageContext, where: Filter, before: str, after: str) -> list[Child]:
    try:
        comparison = compare.compare(context.store, where, before, after)
    except NotFoundError as error:  # answered here, beside the menus that can put it right
        return [notice("Nothing to compare", str(error))]
    return [
        box("card answer", box("", *_answer(comparison))),
        _tiles(comparison.before, comparison.after),
        box("row", *(_causes(context, side) for side in (comparison.before, comparison.after))),
        *_changes(context, comparison),
    ]


def _answer(comparison: Comparison) -> tuple[Component, Component]:
    old, new, change = comparison.before, comparison.after, comparison.cost_change_usd
    before, after = shortened(old.release, 40), shortened(new.release, 40)
    if change is None:
        title = f"The cost of {after} against {before} is not known"
        return html.H2(title), html.P("Requests of one or both have no known price.")
    title = f"{after} saved {dollars(abs(change))} against {before}"
    if change > 0:
        title = f"{after} cost {dollars(change)} more than {before} would have"
    # Lighter or heavier traffic must not hide what a release did to the cache.
    if old.lost_per_request_usd is not None and new.summary.lost_usd is not None:
        lost = new.summary.lost_usd - old.lost_per_request_usd * (new.summary.requests - new.summary.unpriced_requests)
        if lost * change < 0:
            title += f", but lost {dollars(abs(lost))} {'more' if lost > 0 else 'less'} to cache misses"
    requests = counted(new.summary.requests, "request")
    return html.H2(title), html.P(f"Its {requests}, against as many at the mean cost of a request in {before}.")


def _tiles(before: Side, after: Side) -> Component:
    old, new = before.summary, after.summary
    return box(
        "tiles",
        change_tile("Hit rate", new.hit_rate, old.hit_rate, percent),
        change_tile("Cost per request", after.cost_per_request_usd, before.cost_per_request_usd, unit_price),
        change_tile("Loss per request", after.lost_per_request_usd, before.lost_per_request_usd, unit_price),
        tile("Requests", exact(new.requests), f"Before: {exact(old.requests)}"),
    )


def _causes(context: PageContext, side: Side) -> Component:
    def cause(loss: Loss) -> Component:
        href = context.url.to(
            "/incidents", cause=loss.name, release=side.release, range="all", **{"from": None, "to": None}
        )
        return link(cause_label(loss.name), href)

    columns: list[Column[Loss]] = [
        Column("Cause", cause, "wide"),
        Column("Misses", lambda loss: exact(loss.findings), "number"),
        Column("Tokens lost", lambda loss: tokens(loss.lost_tokens), "number"),
        Column("Lost", lambda loss: dollars(loss.lost_usd), "number"),
    ]
    return card(f"Loss in {shortened(side.release, 40)}", table(columns, side.causes, "No cache miss."), style="flush")


def _changes(context: PageContext, comparison: Comparison) -> list[Child]:
    changes = comparison.changes
    if not changes:
        return [card("What changed", blank("No difference is known in the system prompt, tools or settings."))]
    return [
        diff_card(
            context.url, change.diff_parts, title=f"What changed in {shortened(change.source or change.project, 60)}"
        )
        for change in changes
    ]


def _history(context: PageContext, where: Filter, known: list[str]) -> Component:
    totals = {share.value: share.summary for share in traffic.breakdown(context.store, where, "release")}
    previous = dict(zip(known[1:], known, strict=False))

    def opened(release: str) -> Component:
        pair = {"before": previous.get(release), "after": release}
        return name(release, context.url.changed(pair) + "#content" if release in previous else None)

    columns: list[Column[str]] = [Column("Release", opened, "wide"), *summary_columns(totals.__getitem__)]
    rows = [release for release in reversed(known) if release in totals][:_LATEST]
    return card("Latest releases", table(columns, rows, "No release matches."), style="flush")
