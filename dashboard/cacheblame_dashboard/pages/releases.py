"""Two releases side by side: what a request costs in each, and how their prompts differ."""

from collections import Counter

from dash import html
from dash.development.base_component import Component
from msgspec.structs import replace

from cacheblame_collector.queries import compare, traffic
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.releases import releases, releases_by_project
from cacheblame_collector.queries.results import Comparison, Loss, PromptChange, Side
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact, shortened
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.amounts import Amount
from cacheblame_dashboard.parts.controls import MAX_CHOICES, menu, project_menu, scope_controls
from cacheblame_dashboard.parts.diffs import chosen_detail, diff_card
from cacheblame_dashboard.parts.elements import Child, blank, box, card, cause_label, link, name, notice, text, tokens
from cacheblame_dashboard.parts.listings import summary_columns
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.tiles import change_tile, tile
from cacheblame_detector.formatting import counted, dollars, short_release, unit_price

_RELEASE_ROWS = 15
_CHANGES = 10


def draw(context: PageContext) -> View:
    """Each release is taken over all of its time, so that a narrow range cannot leave one side empty."""
    url = context.url
    where = replace(context.all_time, release=None)
    project = context.project or _likeliest_project(context, where)
    where = replace(where, project=project)
    known = [release.release for release in releases(context.store, where)]
    _, *tag_menus = scope_controls(context, ("model", "source", "environment"), timed=False)
    controls = [_project_menu(context, project), *tag_menus]
    after = url.get("after") or (known[-1] if known else None)
    earlier = known[: known.index(after)] if after in known else known
    others = [release for release in known if release != after]
    before = url.get("before") or next(iter(earlier[-1:] or others), None)
    if not (before and after):
        advice = "The hook tags each call with the running commit. Where it finds none, set CACHEBLAME_RELEASE."
        return View("Releases", [notice("A comparison needs two releases", advice)], controls)

    def choose(side: str, current: str) -> Component:
        pair = {"before": before, "after": after}
        options = (
            link(short_release(each), url.changed(pair | {side: each}), current=each == current)
            for each in reversed(known[-MAX_CHOICES:])
        )
        return menu(side.capitalize(), short_release(current), *options)

    chooser = box(
        "controls", choose("before", before), choose("after", after), text("muted", "Each over all of its traffic")
    )
    body = [chooser, *_compared(context, where, before, after), _history(context, where, known)]
    return View("Releases", body, controls)


def _likeliest_project(context: PageContext, where: Filter) -> str | None:
    """Releases follow each other only within a project. This is the one with those named, or else the latest pair."""
    by_project = releases_by_project(context.store, where)
    if len(by_project) < 2:
        return next(iter(by_project), None)
    named = {context.url.get("before"), context.url.get("after")}
    rank = {each.release: number for number, each in enumerate(releases(context.store, where))}

    def likelihood(project: str) -> tuple[int, bool, int]:
        own = by_project[project]
        return len(own & named), len(own) > 1, max((rank.get(release, 0) for release in own), default=-1)

    return max(sorted(by_project), key=likelihood)


def _project_menu(context: PageContext, project: str | None) -> Child:
    if len(context.projects) < 2 or not project:
        return project_menu(context)
    reset = dict.fromkeys(("in", "before", "after"))
    options = (
        link(each, context.url.changed(reset | {"project": each}), current=each == project) for each in context.projects
    )
    return menu("Project", project, *options)


def _compared(context: PageContext, where: Filter, before: str, after: str) -> list[Child]:
    try:
        comparison = compare.compare(context.store, where, before, after, chosen_detail(context.url))
    except NotFoundError as error:  # answered here, beside the menus that can put it right
        latest = link("Compare the latest two", context.url.changed({"before": None, "after": None}), "button")
        return [notice("Nothing to compare", str(error), latest)]
    return [
        box("card answer", box("", *_answer(comparison))),
        _tiles(comparison.before, comparison.after),
        box("row", *(_causes(context, where, side) for side in (comparison.before, comparison.after))),
        *_changes(context, comparison),
    ]


def _answer(comparison: Comparison) -> tuple[Component, Component]:
    old, new, change = comparison.before, comparison.after, comparison.cost_change_usd
    before, after = _name(old), _name(new)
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
    unpriced = new.summary.unpriced_requests
    requests = counted(new.summary.requests - unpriced, "priced request" if unpriced else "request")
    return html.H2(title), html.P(f"Its {requests}, against as many at the mean cost of a request in {before}.")


def _name(side: Side) -> str:
    return shortened(short_release(side.release), 40)


def _tiles(before: Side, after: Side) -> Component:
    def cost(side: Side) -> Amount:
        return Amount(side.cost_per_request_usd, unit_price, amounts.spend(side.summary).caveat)

    def loss(side: Side) -> Amount:
        return Amount(side.lost_per_request_usd, unit_price, amounts.lost(side.summary).caveat)

    return box(
        "tiles",
        change_tile("Hit rate", amounts.hit_rate(after.summary), amounts.hit_rate(before.summary)),
        change_tile("Cost per request", cost(after), cost(before)),
        change_tile("Loss per request", loss(after), loss(before)),
        tile("Requests", exact(after.summary.requests), f"Before: {exact(before.summary.requests)}"),
    )


def _causes(context: PageContext, where: Filter, side: Side) -> Component:
    def cause(loss: Loss) -> Component:
        href = context.url.to(
            "/incidents",
            project=where.project if len(context.projects) > 1 else None,
            cause=loss.name,
            release=side.release,
            range="all",
            **{"from": None, "to": None},
        )
        return link(cause_label(loss.name), href)

    columns: list[Column[Loss]] = [
        Column("Cause", cause, "wide"),
        Column("Misses", lambda loss: exact(loss.findings), "number"),
        Column("Tokens lost", lambda loss: tokens(loss.lost_tokens), "number"),
        Column("Lost", lambda loss: amounts.lost_by(loss).cell(), "number"),
    ]
    return card(f"Loss in {_name(side)}", table(columns, side.causes, "No cache miss."), style="flush")


def _changes(context: PageContext, comparison: Comparison) -> list[Child]:
    changes, unmatched = comparison.changes, comparison.unmatched_workloads
    note = f"Not compared: {counted(unmatched, 'prompt')} with no counterpart found in the other release."
    if not changes:
        nothing = "No difference is known in the system prompt, tools or settings."
        return [card("What changed", blank(f"{nothing} {note}" if unmatched else nothing))]
    per_source = Counter(change.source for change in changes)

    def title(change: PromptChange) -> str:
        which = f": “{shortened(change.opening, 60)}”" if change.opening and per_source[change.source] > 1 else ""
        return f"What changed in {shortened(change.source or change.project, 60)}{which}"

    paging = Paging(context.url, len(changes), _CHANGES, "changes_page")
    cards = [
        diff_card(context.url, change.diff_parts, title=title(change), parameter=f"diff{number}_page")
        for number, change in enumerate(paging.of(changes), paging.start)
    ]
    return [*cards, paging.pager("changed workload"), box("footnote", note) if unmatched else None]


def _history(context: PageContext, where: Filter, known: list[str]) -> Component:
    totals = {share.value: share.summary for share in traffic.breakdown(context.store, where, "release")}
    previous = dict(zip(known[1:], known, strict=False))

    def opened(release: str) -> Component:
        pair = {"before": previous.get(release), "after": release}
        return name(short_release(release), context.url.changed(pair) + "#content" if release in previous else None)

    columns: list[Column[str]] = [Column("Release", opened, "wide"), *summary_columns(totals.__getitem__)]
    rows = [release for release in reversed(known) if release in totals]
    paging = Paging(context.url, len(rows), _RELEASE_ROWS, "releases_page")
    listing = table(columns, paging.of(rows), "No release matches.")
    return card("Latest releases", listing, paging.pager("release"), style="flush")
