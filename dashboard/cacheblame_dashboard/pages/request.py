"""One request against the request that it continues, or against any other."""

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import requests
from cacheblame_collector.queries.results import Request, RequestDiff, StoredFinding
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.links import to_incident, to_request
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import evidence
from cacheblame_dashboard.parts.code import call_site_card
from cacheblame_dashboard.parts.controls import field, form
from cacheblame_dashboard.parts.diffs import chosen_detail, diff_card
from cacheblame_dashboard.parts.elements import Child, box, card, cause_label, link, text
from cacheblame_dashboard.parts.listings import events_table
from cacheblame_detector.formatting import counted, unit_price


def draw(context: PageContext) -> View:
    key, other = context.url.required("id"), (context.url.get("other") or "").strip()
    chooser = form("filter", field("other", "", "search", placeholder="Compare with a request id"), style="search")
    name, body = _pair(context, key, other) if other else _single(context, key)
    return View("Two requests" if other else "Request", body, [chooser], section="Conversations", subject=name)


def _single(context: PageContext, key: str) -> tuple[str, list[Child]]:
    detail = requests.request(context.store, context.project, key)
    request, finding = detail.request, detail.request.finding
    main: list[Child]
    if finding:
        main = [_miss(context, finding)]
    else:
        heading = "No cache miss was found in this request"
        main = [evidence.verdict(heading, None, note=f"{_what_it_read(request)} {detail.why_not_flagged or ''}")]
        if detail.baseline:
            pair = requests.request_diff(context.store, request.project, request.key, detail=chosen_detail(context.url))
            main += _diffs(context, pair)
    main += evidence.evidence_cards(context, finding, detail)
    more = {
        "Output": exact(request.usage.output_tokens),
        "Context": exact(request.context_tokens),
        "Compaction line": exact(request.compaction_line),
        "Environment": request.environment,
    }
    side: list[Child] = [
        evidence.request_card(context, "This request", request, more),
        evidence.baseline_card(context, detail),
    ]
    side.append(call_site_card(context, detail))
    events = card("Budget events", events_table(context, detail.events, ""), style="flush") if detail.events else None
    return request.id, [box("row major", box("stack", *main), box("stack", *side)), events]


def _pair(context: PageContext, key: str, other: str) -> tuple[str, list[Child]]:
    """The diff always leads from the earlier request to the later, since only that way can a cache be broken."""
    detail = chosen_detail(context.url)
    pair = requests.request_diff(context.store, context.project, key, other, detail=detail, chronological=True)
    main = [_pair_verdict(context, pair), *_diffs(context, pair), evidence.dimensions_card(pair.dimensions)]
    side = [evidence.request_card(context, "Earlier", pair.old), evidence.request_card(context, "Later", pair.new)]
    return f"{pair.old.id} and {pair.new.id}", [box("row major", box("stack", *main), box("stack", *side))]


def _pair_verdict(context: PageContext, pair: RequestDiff) -> Component:
    """A miss can have a cause that is no difference in content, such as a marker or idle time, so a finding leads."""
    first = html.Code(pair.locations[0]) if pair.locations else None
    if pair.old.key == pair.new.key:
        return evidence.verdict("These are the same request", None)
    if not (finding := pair.new.finding):
        note = f"No miss was found in the later request. {_what_it_read(pair.new)}"
        if first is None:
            return evidence.verdict("No known difference would break the cache", None, note=note)
        return evidence.verdict("The first difference in cache order", None, first, note=note)
    if finding.baseline_id == pair.old.id:
        return _miss(context, finding)
    own = link("the request that it continues", to_request(context.url, pair.new.project, pair.new.key))
    between: list[Child] = [" The first difference between the two below is ", first, "."] if first is not None else []
    return _miss(context, finding, text("", "This is the later request's miss, judged against ", own, ".", *between))


def _miss(context: PageContext, finding: StoredFinding, note: Child = None) -> Component:
    incident = link("Open the incident", to_incident(context.url, finding.project, finding.incident_id), "button")
    cost = text("muted", f"Cost of the miss: {unit_price(finding.cost_usd)}")
    return evidence.verdict(
        finding.title, finding, cause_label(finding.cause), cost, box("controls", incident), note=note
    )


def _what_it_read(request: Request) -> str:
    if (read := request.usage.cache_read_tokens) is None:
        return "It did not report its use of the cache."
    return f"It read {read:,} of {request.usage.prompt_tokens:,} input tokens from the cache."


def _diffs(context: PageContext, pair: RequestDiff) -> list[Child]:
    appended = f"{counted(pair.appended_messages, 'message')} appended"
    return [
        diff_card(context.url, diff, title=title, parameter=parameter)
        for diff, title, parameter in (
            (pair.diff_parts, "What changed", "diff_page"),
            (pair.appended_parts, appended, "appended_page"),
        )
        if diff
    ]
