"""One request against the request that it continues, or against any other."""

from dash import html

from cacheblame_collector.queries import requests
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.links import to_incident
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts import evidence
from cacheblame_dashboard.parts.controls import field, form
from cacheblame_dashboard.parts.diffs import diff_card
from cacheblame_dashboard.parts.elements import Child, box, card, cause_label, link, text
from cacheblame_dashboard.parts.listings import events_table
from cacheblame_detector.formatting import unit_price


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
        labels = [
            cause_label(finding.cause),
            text("muted", f"Cost of the miss: {unit_price(finding.cost_usd)}"),
            box(
                "controls",
                link("Open the incident", to_incident(context.url, request.project, finding.incident_id), "button"),
            ),
        ]
        main = [evidence.verdict(finding.title, finding, *labels)]
    else:
        read = request.usage.cache_read_tokens
        words = detail.why_not_flagged or "It is waiting to be judged."
        if read is not None:
            words = f"It read {read:,} of {request.usage.prompt_tokens:,} input tokens from the cache. {words}"
        diff = requests.request_diff(context.store, request.project, request.key).diff_parts if detail.baseline else ()
        main = [
            evidence.verdict("This request was not flagged", None, words),
            diff_card(context.url, diff) if diff else None,
        ]
    main += evidence.evidence_cards(context, finding, detail)
    more = {
        "Output": exact(request.usage.output_tokens),
        "Context": exact(request.context_tokens),
        "Compaction line": exact(request.compaction_line),
        "Environment": request.environment,
    }
    side = [evidence.request_card(context, "This request", request, more), evidence.baseline_card(context, detail)]
    events = card("Budget events", events_table(context, detail.events, ""), style="flush") if detail.events else None
    return request.id, [box("row major", box("stack", *main), box("stack", *side)), events]


def _pair(context: PageContext, key: str, other: str) -> tuple[str, list[Child]]:
    pair = requests.request_diff(context.store, context.project, key, other)
    if pair.locations:
        heading, first = "The first difference in cache order", html.Code(pair.locations[0])
    else:
        heading, first = "No known difference would break the cache", None
    main = [
        evidence.verdict(heading, None, first),
        diff_card(context.url, pair.diff_parts) if pair.diff_parts else None,
        evidence.dimensions_card(pair.dimensions),
    ]
    side = [evidence.request_card(context, "From", pair.old), evidence.request_card(context, "To", pair.new)]
    return f"{pair.old.id} and {pair.new.id}", [box("row major", box("stack", *main), box("stack", *side))]
