"""Spend and loss for each value of a custom tag, such as a customer."""

from dash.development.base_component import Component

from cacheblame_collector.queries import traffic
from cacheblame_collector.queries.results import Share
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.links import to_tag
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import amounts
from cacheblame_dashboard.parts.controls import menu, no_match, scope_controls, search_box
from cacheblame_dashboard.parts.elements import box, link, name, notice, text
from cacheblame_dashboard.parts.listings import summary_columns
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.parts.tables import Column, Sorting, table

_SORTS = ("cost_usd", "lost_usd", "requests")
_HOW = 'To see what each customer or feature costs, tag its calls, as in cacheblame.context(customer="acme").'


def draw(context: PageContext) -> View:
    url = context.url
    names = traffic.tag_names(context.store, context.where)
    # A tag that narrows the page has one value there, and `agent` is mostly ids, so another is the better default.
    tag = url.get("by") or min(
        names, key=lambda each: (each in dict(context.where.custom_tags), each == "agent"), default=None
    )
    if tag is None:
        return View("Tags", [notice("No custom tags in this range", _HOW)], scope_controls(context))
    sort, search = url.choice("sort", _SORTS) or "cost_usd", (url.get("q") or "").strip().casefold()
    shares = traffic.breakdown(context.store, context.where, tag)
    shares = sorted(
        (each for each in shares if search in each.value.casefold()),
        key=lambda each: -(getattr(each.summary, sort) or 0),
    )

    def value(share: Share) -> Component:
        return name(share.value, to_tag(url, tag, share.value)) if share.value else text("muted", "Without this tag")

    columns: list[Column[Share]] = [
        Column(tag, value, "wide"),
        Column("Misses", lambda share: exact(amounts.misses(share.summary, share.findings)), "number", needs=600),
        *summary_columns(lambda share: share.summary, sortable=True),
    ]
    paging = Paging(url, len(shares))
    rows = table(columns, paging.of(shares), no_match(url, "No value matches."), Sorting(url, sort, None))
    choices = (link(each, url.changed({"by": each, "q": None}), current=each == tag) for each in names)
    toolbar = box("controls", menu("Tag", tag, *choices), search_box(url, "Search values"))
    return View("Tags", [toolbar, box("card flush", rows, paging.pager("value"))], scope_controls(context))
