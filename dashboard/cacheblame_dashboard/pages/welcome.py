"""The Connect page: a snippet for each way to send data. It replaces the overview until data arrives."""

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.queries import traffic
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.controls import project_menu
from cacheblame_dashboard.parts.elements import attributes, box, card, link, text

# The title, a sentence and the lines to paste. {url} is this collector's.
_SNIPPETS = (
    (
        "Watch a Python client",
        "For the Anthropic, OpenAI, Google and Bedrock SDKs. Use the client that it returns.",
        'import anthropic, cacheblame\n\nclient = cacheblame.watch(\n    anthropic.Anthropic(), url="{url}"\n)',
    ),
    (
        "Run the proxy",
        "For Claude Code, TypeScript and anything else with a base-URL setting.",
        "cacheblame proxy --upstream https://api.anthropic.com \\\n  --url {url}\n"
        "# Then, in the shell of your agent:\nexport ANTHROPIC_BASE_URL=http://127.0.0.1:8472",
    ),
    (
        "Import agent logs",
        "Claude Code and Codex logs, or capture files. Add --follow to keep reading.",
        "cacheblame import ~/.claude/projects --url {url}",
    ),
    (
        "Export from OpenTelemetry",
        "GenAI and OpenInference spans, and Claude Code's events.",
        "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf\nexport OTEL_EXPORTER_OTLP_ENDPOINT={url}",
    ),
    (
        "Post a snapshot",
        "From any language.",
        "curl {url}/api/v1/snapshots --json '[{{\n"
        '  "tags": {{"conversation": "hello"}},\n'
        '  "dimensions": {{"model": "claude-sonnet-4-5"}},\n'
        '  "usage": {{"input_tokens": 12, "cache_read_tokens": 48000,\n'
        '            "cache_write_tokens": 900, "output_tokens": 200}}}}]\'',
    ),
    (
        "If nothing arrives",
        "Where this service has keys, set CACHEBLAME_KEY to an ingest key; curl and OpenTelemetry send it as a bearer "
        "token. This checks the address and the key, and says what was dropped.",
        "cacheblame doctor --url {url}",
    ),
)


def draw(context: PageContext) -> View:
    snippets = [_snippet(title, words, lines.format(url=context.url.origin)) for title, words, lines in _SNIPPETS]
    return View("Connect a source", [_arrival_status(context), box("row", *snippets)], [project_menu(context)])


def _arrival_status(context: PageContext) -> Component:
    if context.extent:
        latest = formatting.ago(context.local(context.extent.last_us), context.now)
        words = box("", html.H2([text("pulse"), "Snapshots have arrived"]), html.P(f"The latest request: {latest}."))
        return box("card answer", words, link("Go to the overview", context.url.to("/"), "button primary"))
    arrived = traffic.pending(context.store, context.project)
    title = "The first snapshots are being judged" if arrived else "Waiting for the first snapshot"
    words = box("", html.H2([text("pulse"), title]), html.P("Paste any one of these. This page changes by itself."))
    return html.Div(words, className="card answer waiting", role="status")


def _snippet(title: str, words: str, lines: str) -> Component:
    copy = html.Button("Copy", className="button", **attributes(aria_label=f"Copy: {title}"))
    return card(title, html.P(words, className="muted"), box("snippet", html.Pre(lines), copy))
