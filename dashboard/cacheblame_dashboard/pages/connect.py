"""The Connect page: a snippet for each way to send data. It replaces the overview until data arrives."""

import json
import shlex
from collections.abc import Iterator
from urllib.parse import quote

from dash import html
from dash.development.base_component import Component

from cacheblame_collector.access import commands
from cacheblame_collector.queries import traffic
from cacheblame_dashboard import formatting
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.code import copyable
from cacheblame_dashboard.parts.controls import project_menu
from cacheblame_dashboard.parts.elements import box, card, link, text

_SNAPSHOT = """[{{
  "tags": {tags},
  "dimensions": {{"model": "claude-sonnet-4-5"}},
  "usage": {{"input_tokens": 12, "cache_read_tokens": 48000,
            "cache_write_tokens": 900, "output_tokens": 200}}}}]"""
_PYTHON = """# pip install anthropic {package}
import anthropic, cacheblame

cacheblame.instrument({settings})
anthropic.Anthropic().messages.create(
    model="claude-sonnet-4-5", max_tokens=20,
    messages=[{{"role": "user", "content": "Hello"}}],
)"""


def draw(context: PageContext) -> View:
    first = None if context.access.keyless else _key_snippet(context)
    snippets = [_snippet(*each) for each in _snippets(context)]
    return View("Connect a source", [_arrival_status(context), first, box("row", *snippets)], [project_menu(context)])


def _key_snippet(context: PageContext) -> Component:
    command = commands.key_command(context.store, "ingest", context.access.local)
    if context.project:
        command += f" --project {shlex.quote(context.project)}"
    words = "Run this on the collector's machine, or set the variable to an ingest key that you were given."
    return _snippet("First, set a key", f"{words} The snippets below read it.", f"export CACHEBLAME_KEY=$({command})")


def _snippets(context: PageContext) -> Iterator[tuple[str, str, str]]:
    """A title, a sentence and the lines to paste. Each works as it is, for this collector and the chosen project."""
    origin, project, keyless = context.url.origin, context.project, context.access.keyless
    program, url = commands.program(context.access.local), shlex.quote(origin)
    options = f"--url {url}" + (f" --project {shlex.quote(project)}" if project else "")
    chosen = {"project": project} if project else {}

    yield (
        "Watch a program, unchanged",
        "In any language. Put your own command, such as python agent.py, in the place of claude.",
        f"{program} run {options} -- claude",
    )
    yield (
        "Import agent logs",
        "Claude Code and Codex logs, or capture files. Add --follow to keep reading.",
        f"{program} import ~/.claude/projects {options}",
    )
    settings = ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in ({"url": origin} | chosen).items()
    )
    yield (
        "Watch from inside Python",
        "It watches every Anthropic, OpenAI, Google and Bedrock client. This makes one real call, with your API key.",
        _PYTHON.format(package=commands.package(context.access.local), settings=settings),
    )
    header = "" if keyless else '  -H "Authorization: Bearer $CACHEBLAME_KEY" \\\n'
    body = shlex.quote(_SNAPSHOT.format(tags=json.dumps({"conversation": "hello"} | chosen)))
    yield (
        "Post a snapshot",
        "From any language. This one is made up, and costs nothing.",
        f"curl {url}/api/v1/snapshots \\\n{header}  -H 'Content-Type: application/json' -d {body}",
    )
    yield (
        "Run the proxy",
        "For anything with a base-URL setting. Then start your agent in the same shell.",
        f"{program} proxy --upstream https://api.anthropic.com {options} &\n"
        "export ANTHROPIC_BASE_URL=http://127.0.0.1:8472",
    )
    variables = {
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": None if keyless else '"Authorization=Bearer%20$CACHEBLAME_KEY"',
        "OTEL_RESOURCE_ATTRIBUTES": project and f"cacheblame.project={quote(project, safe='')}",
    }
    yield (
        "Export from OpenTelemetry",
        "GenAI and OpenInference spans, and Claude Code's events. Then start your application in the same shell.",
        "\n".join(f"export {name}={value}" for name, value in variables.items() if value),
    )
    yield (
        "If nothing arrives",
        "This checks the address and the key, and says what was dropped.",
        f"{program} doctor {options}",
    )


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
    return card(title, html.P(words, className="muted"), copyable(title, lines))
