"""Savings: the three bills, where the tokens went, what to change, and for one workload its plans side by side."""

from collections.abc import Sequence

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.savings import LiveSavings, savings
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import compact, exact
from cacheblame_dashboard.labels import BLUE, GREY, TOKEN_FLOW_COLOURS
from cacheblame_dashboard.links import to_workload
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.controls import scope_controls
from cacheblame_dashboard.parts.elements import Child, badge, blank, box, card, meter, name, notice, swatch, text
from cacheblame_dashboard.parts.paging import Paging
from cacheblame_dashboard.parts.recommendations import recommendation, what_is_avoidable
from cacheblame_dashboard.parts.tables import Column, table
from cacheblame_dashboard.parts.tiles import tile
from cacheblame_detector.formatting import dollars, percent
from cacheblame_detector.savings import wording
from cacheblame_detector.savings.results import TOKEN_FLOW_LABELS, PlanCost, Savings, TokenFlow, WorkloadSavings
from cacheblame_detector.savings.totals import of_workloads

_RECOMMENDATIONS = 10
_WORKLOADS = 15


def draw(context: PageContext) -> View:
    forecast = savings(context.store, context.all_time)
    if chosen := context.url.get("workload"):
        return _workload_view(context, forecast, chosen)
    controls = scope_controls(context, ("model", "source", "environment"), timed=False, by_tag=False)
    if not forecast.workloads:
        waiting = ("The first replay is under way", "Its results will appear here by themselves.")
        empty = ("Nothing to replay", "No stored traffic matches these filters.")
        return View("Savings", [notice(*(empty if forecast.up_to_date else waiting))], controls)
    title = what_is_avoidable(forecast) if forecast.recommendations else wording.avoidable(forecast).capitalize()
    newer = "" if forecast.up_to_date else " Newer traffic will be in the next replay."
    banner = box("card answer", box("", html.H2(title), html.P(f"From {wording.coverage(forecast)}.{newer}")))
    body = [banner, _bills(forecast), _details(context, forecast), _workloads(context, forecast.workloads)]
    return View("Savings", body, controls)


def _workload_view(context: PageContext, whole: LiveSavings, workload_id: str) -> View:
    if not (workloads := [each for each in whole.workloads if each.id == workload_id]):
        raise NotFoundError("That workload is not in the latest replay.")
    forecast, [workload] = of_workloads([whole], workloads), workloads
    title = wording.workload_name(workload)
    banner = box("card answer", box("", html.H2(title), html.P(f"From {wording.coverage(forecast)}. {workload.note}")))
    body = [banner, _bills(forecast), _plans(workload), _details(context, forecast)]
    return View("Workload", body, section="Savings", subject=title)


def _bills(forecast: Savings) -> Component:
    monthly = f"{dollars(forecast.monthly_saving_usd)} a month" if forecast.monthly_saving_usd else None
    is_known = not wording.has_too_few_requests(forecast)
    best, share = (forecast.best_input_cost_usd, forecast.avoidable_share) if is_known else (None, None)
    return box(
        "tiles",
        tile("With caching off", dollars(forecast.uncached_input_cost_usd), "Input tokens at the full price"),
        tile("As it is", dollars(forecast.input_cost_usd), "Input tokens as billed"),
        tile("At best", dollars(best), "With every recommendation followed"),
        tile("Avoidable", percent(share, 0), monthly or "Of the input bill"),
    )


def _details(context: PageContext, forecast: Savings) -> Component:
    ranks = {each.id: rank for rank, each in enumerate(forecast.recommendations, 1)}
    paging = Paging(context.url, len(ranks), _RECOMMENDATIONS, "changes_page")
    listed = [recommendation(context, each, ranks) for each in paging.of(forecast.recommendations)]
    changes = card(
        "What to change, in this order",
        *(listed or [blank(wording.nothing_to_change(forecast))]),
        paging.pager("recommendation"),
        style="flush",
    )
    return box("row major", box("stack", changes), box("stack", _token_flow(forecast.tokens), _followed(forecast)))


def _token_flow(flow: TokenFlow) -> Component:
    amounts = {key: tokens for key in TOKEN_FLOW_LABELS if (tokens := getattr(flow, key))}
    whole = sum(amounts.values())
    columns: list[Column[str]] = [
        Column("", lambda key: text("", swatch(TOKEN_FLOW_COLOURS[key]), TOKEN_FLOW_LABELS[key]), "wide"),
        Column("Tokens", lambda key: compact(amounts[key]), "number"),
        Column("Share", lambda key: percent(amounts[key] / whole), "number"),
    ]
    bar = box("flow", meter((tokens / whole, TOKEN_FLOW_COLOURS[key]) for key, tokens in amounts.items()))
    return card("Where the input tokens went", bar, table(columns, list(amounts), "No input tokens."), style="flush")


def _followed(forecast: Savings) -> Component | None:
    sentences = [html.P(wording.measured(each)) for each in forecast.followed[:_RECOMMENDATIONS]]
    return card("Followed, and measured", box("prose", *sentences)) if sentences else None


def _plans(workload: WorkloadSavings) -> Component | None:
    if len(workload.plans) < 2:
        return None
    dearest = max(plan.share for plan in workload.plans) or 1

    def description(plan: PlanCost) -> Child:
        return text("", f"{plan.description} ", badge("resolved", "recommended") if plan.recommended else None)

    def bar(plan: PlanCost) -> Child:
        return box("mix", meter([(plan.share / dearest, BLUE if plan.recommended else GREY)]))

    columns: list[Column[PlanCost]] = [
        Column("Plan", description, "wide"),
        Column("", bar, needs=600),
        Column("Input cost", lambda plan: dollars(plan.input_cost_usd), "number"),
        Column("Of today's", lambda plan: percent(plan.share, 0), "number"),
    ]
    keep_alive = box("pager", text("muted", wording.keep_alive(workload.keep_alive))) if workload.keep_alive else None
    return card("Plans, each replayed", table(columns, workload.plans, ""), keep_alive, style="flush")


def _workloads(context: PageContext, workloads: Sequence[WorkloadSavings]) -> Component:
    paging = Paging(context.url, len(workloads), _WORKLOADS, "workloads_page")

    def named(each: WorkloadSavings) -> Child:
        return name(wording.workload_name(each), to_workload(context.url, each.project, each.id))

    columns: list[Column[WorkloadSavings]] = [
        Column("Workload", named, "wide"),
        Column("Project", lambda each: name(each.project) if len(context.projects) > 1 else None, needs=900),
        Column("Requests", lambda each: exact(each.requests), "number", needs=600),
        Column("Caching off", lambda each: dollars(each.uncached_input_cost_usd), "number", needs=600),
        Column("As it is", lambda each: dollars(each.input_cost_usd), "number"),
        Column("At best", lambda each: dollars(each.best_input_cost_usd), "number"),
        Column("Avoidable", lambda each: percent(each.avoidable_share, 0), "number"),
        Column("Replay error", lambda each: wording.replay_error(each) or None, "number", needs=900),
    ]
    return card("Workloads", table(columns, paging.of(workloads), ""), paging.pager("workload"), style="flush")
