"""The real exporter and the anthropic SDK's own spans, against a running collector."""

import asyncio
import time

import anthropic
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import cacheblame

RULES = "".join(f"Rule {number}: check the order before you answer.\n" for number in range(600))


@pytest.fixture
def tracing(service):
    provider = TracerProvider(resource=Resource({"service.name": "support", "cacheblame.project": "shop"}))
    exporter = OTLPSpanExporter(f"{service.url}/v1/traces", compression=Compression.Gzip)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    yield provider
    provider.shutdown()


def traced_client(provider, tracing):
    options = {"tracer_provider": tracing, "traces": {"content_mode": "content"}}
    return anthropic.Anthropic(base_url=provider.url, api_key="dummy", open_telemetry=options)


def converse(client):
    """Three turns, with the system prompt edited before the last."""
    messages = []
    for turn, rules in enumerate([RULES, RULES, RULES.replace("Rule 7:", "Rule seven:")]):
        messages.append({"role": "user", "content": f"Where is private order {turn}?"})
        system = [{"type": "text", "text": rules, "cache_control": {"type": "ephemeral"}}]
        with client.messages.stream(
            model="claude-sonnet-4-6", max_tokens=50, system=system, messages=messages
        ) as stream:
            messages.append({"role": "assistant", "content": stream.get_final_text()})


def test_the_sdks_spans_show_an_edited_system_prompt(service, provider, tracing):
    converse(traced_client(provider, tracing))
    assert tracing.force_flush()
    service.settle()
    summary = service.get("/api/v1/summary", project="shop")
    assert (summary["requests"], summary["input_tokens"], summary["cache_read_tokens"]) == (
        3,
        sum(usage["input_tokens"] for usage in provider.usages),
        sum(usage["cache_read_input_tokens"] for usage in provider.usages),
    )
    (finding,) = service.get("/api/v1/findings", project="shop")["items"]
    assert (finding["cause"], finding["location"]) == ("system_changed", "system[0] line 8")
    diff = service.http.get(f"/api/v1/findings/{finding['request_id']}/diff", params={"project": "shop"})
    assert "+Rule seven:" in diff.text


def test_pydantic_ais_spans_show_its_one_hour_writes(service, provider, tracing):
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model = AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(base_url=provider.url, api_key="dummy"))
    traced = Instrumentation(InstrumentationSettings(tracer_provider=tracing))
    settings = {"anthropic_cache_instructions": "1h"}
    asyncio.run(Agent(model, instructions=RULES, model_settings=settings, capabilities=[traced]).run("Hi"))
    assert tracing.force_flush()
    [usage] = provider.usages
    per_million = 6 * usage["cache_creation_input_tokens"] + 3 * usage["input_tokens"] + 15 * usage["output_tokens"]
    assert usage["cache_creation_input_tokens"] > 0
    assert service.get("/api/v1/summary", project="shop")["cost_usd"] == pytest.approx(per_million / 1e6)


def test_a_call_seen_by_the_hook_and_as_a_span_is_counted_once(service, provider, tracing):
    converse(cacheblame.watch(traced_client(provider, tracing), url=service.url, project="shop", source="hook"))
    cacheblame.flush(30)
    assert tracing.force_flush()
    service.settle()
    assert service.get("/api/v1/summary", project="shop")["requests"] == 3
    assert service.get("/api/v1/summary", project="shop", source="hook")["requests"] == 3
    assert len(service.get("/api/v1/findings", project="shop")["items"]) == 1


def test_claude_codes_events_show_a_drop_and_are_the_calls_of_other_sources(service):
    provider = LoggerProvider(resource=Resource({"service.name": "claude-code"}))
    provider.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{service.url}/v1/logs")))
    calls = [
        ("repl_main_thread", "claude-opus-4-6", 0, 40_000),
        ("agent:builtin:Explore", "claude-haiku-4-5", 30_000, 500),
        ("agent:builtin:Explore", "claude-haiku-4-5", 9_000, 12_000),
        ("repl_main_thread", "claude-opus-4-6", 40_000, 1_000),
        ("repl_main_thread", "claude-sonnet-4-6", 0, 42_000),
    ]
    for number, (source, model, read, write) in enumerate(calls):
        attributes = {"event.name": "api_request", "session.id": "s1", "request_id": f"req_{number}", "model": model}
        attributes |= {"input_tokens": "3", "cache_read_tokens": read, "cache_creation_tokens": write}
        attributes |= {"query_source": source, "output_tokens": 9, "duration_ms": 2_000}
        timestamp = time.time_ns() + number * 5 * 10**9
        provider.get_logger("events").emit(timestamp=timestamp, body="claude_code.api_request", attributes=attributes)
    provider.get_logger("events").emit(body="claude_code.user_prompt", attributes={"event.name": "user_prompt"})
    provider.shutdown()
    again = {"id": "msg_1", "provider_request_id": "req_1", "usage": {"cache_read_tokens": 30_000}}
    service.http.post("/api/v1/snapshots", json=[again]).raise_for_status()
    service.settle()
    summary = service.get("/api/v1/summary")
    assert (summary["requests"], summary["input_tokens"], summary["cache_read_tokens"]) == (5, 15, 79_000)
    assert [(item["request_id"], item["cause"]) for item in service.get("/api/v1/findings")["items"]] == [
        ("req_4", "model_changed")
    ]
