"""The collector beside Arize Phoenix, on the same calls in one run. Linux only; `make peers` installs Phoenix.

Phoenix opens a gRPC port on every interface, so the run takes place in a network namespace that has only loopback.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import msgspec
import psutil
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from benchmarks.ingest import agent_snapshots, bodies_of, disk_bytes, packed, plain_records, timed
from tests.support.agent_workload import agent_exchanges
from tests.support.service import Service, wait_for

PHOENIX = Path(".peers/phoenix/bin/phoenix").absolute()
URL = "http://127.0.0.1:6006"
CONVERSATIONS, TURNS, PLAIN = 20, 50, 2_000
SPANS_IN_A_BATCH = 25
FIGURES = ("start-up, s", "idle memory, MB", "agent calls a second", "usage-only calls a second", "disk, B", "wire, B")


def span_attributes(exchange, with_text):
    """As OpenInference records a call: the request once whole, and once as messages and tools."""
    request, usage = msgspec.json.decode(exchange.request), msgspec.json.decode(exchange.response)["usage"]
    read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": request["model"],
        "llm.token_count.prompt": usage["input_tokens"] + read + write,
        "llm.token_count.prompt_details.cache_read": read,
        "llm.token_count.prompt_details.cache_write": write,
        "llm.token_count.completion": usage["output_tokens"],
    }
    if with_text:
        attributes["input.value"] = bytes(exchange.request).decode()
        for index, message in enumerate([{"role": "system", "content": request["system"]}, *request["messages"]]):
            attributes[f"llm.input_messages.{index}.message.role"] = message["role"]
            attributes[f"llm.input_messages.{index}.message.content"] = json.dumps(message["content"])
        for index, tool in enumerate(request["tools"]):
            attributes[f"llm.tools.{index}.tool.json_schema"] = json.dumps(tool)
    return attributes


def span_bodies(conversations, with_text):
    tracer = TracerProvider(span_limits=SpanLimits(max_span_attributes=1_000)).get_tracer(__name__)
    spans = []
    for exchange in agent_exchanges(conversations, TURNS):
        spans.append(tracer.start_span("messages.create", attributes=span_attributes(exchange, with_text)))
        spans[-1].end()
    starts = range(0, len(spans), SPANS_IN_A_BATCH)
    return len(spans), [encode_spans(spans[at : at + SPANS_IN_A_BATCH]).SerializeToString() for at in starts]


def phoenix_figures(folder):
    settings = {"WORKING_DIR": str(folder), "HOST": "127.0.0.1"}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)} | {f"PHOENIX_{k}": v for k, v in settings.items()}
    http = httpx2.Client(base_url=URL, trust_env=False, timeout=300)

    def is_up():
        with suppress(httpx2.TransportError):
            return http.get("/healthz").is_success

    def ask(query):
        with closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True)) as database:
            return database.execute(query).fetchone()[0]

    def rate(count, bodies):
        start, stored = time.perf_counter(), ask("SELECT count(*) FROM spans")
        for body in bodies:
            http.post("/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()
        wait_for(lambda: ask("SELECT count(*) FROM spans") == stored + count or time.sleep(0.2), 600)
        return count / (time.perf_counter() - start)

    agents, usage_only = span_bodies(CONVERSATIONS, True), span_bodies(PLAIN // TURNS, False)
    start = time.perf_counter()
    process = psutil.Popen([PHOENIX, "serve"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for(is_up, 180)
        started, memory = time.perf_counter() - start, process.memory_info().rss
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        before, agent_rate = ask(size), rate(*agents)
        disk, wire = (ask(size) - before) / agents[0], sum(map(len, agents[1])) / agents[0]
        return started, memory / 1e6, agent_rate, rate(*usage_only), disk, wire
    finally:
        process.kill()


def our_figures(folder):
    agents, plain = packed(agent_snapshots(CONVERSATIONS, TURNS)), bodies_of(plain_records(PLAIN))
    start = time.perf_counter()
    service = Service(folder / "cacheblame.db", folder / "log").start()
    try:
        service.get("/healthz")
        started, memory = time.perf_counter() - start, psutil.Process(service.process.pid).memory_info().rss
        before, (count, seconds, _) = disk_bytes(service.database), timed(service, agents)
        disk, wire = (disk_bytes(service.database) - before) / count, sum(map(len, agents)) / count
        plain_count, plain_seconds, _ = timed(service, plain)
        return started, memory / 1e6, count / seconds, plain_count / plain_seconds, disk, wire
    finally:
        service.kill()


def compare():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        columns = our_figures(Path(scratch)), phoenix_figures(Path(scratch))
    print(f"{'':28}{'cacheblame':>12}{'Phoenix':>12}{'times better':>14}")
    for name, ours, theirs in zip(FIGURES, *columns, strict=True):
        ratio = ours / theirs if name.endswith("a second") else theirs / ours
        print(f"{name:28}{ours:12,.1f}{theirs:12,.1f}{ratio:14,.1f}")


if __name__ == "__main__":
    if not PHOENIX.exists():
        print("Phoenix is not installed: run `make peers`")
    elif sys.argv[1:] == ["--isolated"]:
        compare()
    else:
        isolated = ["unshare", "--net", "--map-root-user", sys.executable, "-m", "benchmarks.phoenix", "--isolated"]
        subprocess.run(isolated, check=True)
