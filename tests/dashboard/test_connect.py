"""Every snippet of the Connect and sign-in pages, pasted into a shell that does not have the command on its path."""

import html
import re
import socket
import subprocess
import sys

import pytest

from tests.support.agent_logs import Transcript
from tests.support.dashboard import page_text, pages_of, texts, view_at
from tests.support.operating import new_key
from tests.support.service import CACHEBLAME

PROJECT = "it's $HOME"
SPAN = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

tracing = TracerProvider()
tracing.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 9}
tracing.get_tracer("app").start_span("chat", attributes=call).end()
"""
CALL = """curl -sf --retry 60 --retry-delay 1 --retry-connrefused $ANTHROPIC_BASE_URL/v1/messages \\
  -H 'Content-Type: application/json' \\
  -d '{"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}'"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.parametrize("with_keys", [False, True])
def test_each_snippet_works_as_pasted(start_service, provider, tmp_path, with_keys):
    service = start_service(database=tmp_path / "not the default.db")
    (tmp_path / "claude").write_text(f"#!/bin/sh\n{CALL}")
    (tmp_path / "claude").chmod(0o755)
    (tmp_path / ".claude/projects").mkdir(parents=True)
    log = Transcript()
    log.answer("logged", write=9_000)
    log.save(tmp_path / ".claude/projects/session.jsonl")
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    env |= {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "dummy"}

    def paste(lines, python=""):
        done = subprocess.run(["sh", "-ec", lines], input=python, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if with_keys:
        paste(f"{CACHEBLAME} keys create --role admin --database '{service.database}'")
        page = service.http.get("/sign-in").text
        service.http = service.client(paste(html.unescape(re.search("<code>(.*)</code>", page)[1])).strip())
    words = texts(view_at(service.http, f"{service.url}/connect?project={PROJECT}"))
    snippets = {words[at - 3]: words[at - 1] for at, word in enumerate(words) if word == "Copy"}
    if with_keys:
        env["CACHEBLAME_KEY"] = paste(snippets.pop("First, set a key") + "; echo $CACHEBLAME_KEY").strip()

    # The proxy gets the stand-in for its upstream, and a port that is free.
    port = free_port()
    proxy = snippets.pop("Run the proxy").replace("https://api.anthropic.com", f"{provider.url} --port {port}")
    pastes = [
        (f"{proxy.replace(':8472', f':{port}')}\ntrap 'kill $!; wait' EXIT\n{CALL}", ""),
        (sys.executable, snippets.pop("Watch from inside Python")),
        (f"{snippets.pop('Export from OpenTelemetry')}\n{sys.executable}", SPAN),
    ]
    doctor = snippets.pop("If nothing arrives")
    for number, (lines, python) in enumerate([*pastes, *((lines, "") for lines in snippets.values())], 1):
        paste(lines, python)
        assert service.get("/api/v1/summary", project=PROJECT)["requests"] == number, (
            lines,
            service.get("/api/v1/projects"),
        )
    assert number == 6
    assert PROJECT in paste(doctor)


def test_a_viewer_on_another_machine_is_shown_no_path(sqlite_store):
    client = pages_of(sqlite_store, [])
    client.headers.update({"Authorization": f"Bearer {new_key(sqlite_store, 'read')}", "X-Forwarded-For": "192.0.2.1"})
    for page in (client.get("/sign-in").text, page_text(client, "/connect")):
        assert "--database PATH_OR_URL" in page
        assert sys.prefix not in page
