import json
import random
from itertools import permutations

import pytest
from fastapi.testclient import TestClient

from cacheblame.files.otlp import OtlpReader
from cacheblame.model.dedupe import distinct_calls
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame_collector.app import create_app
from tests.support.stored import assert_totals_equal_rows
from tests.support.wire import ANSWERS, ANTHROPIC, MARK, REQUESTS, read

START_NS = 1_800_000_000 * 10**9
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "claude-sonnet-4-5",
    "gen_ai.usage.input_tokens": 1_000,
    "gen_ai.usage.cache_read.input_tokens": 900,
    "gen_ai.usage.cache_write.input_tokens": 90,
    "gen_ai.usage.output_tokens": 7,
}
LLM = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "claude-sonnet-4-5",
    "llm.token_count.prompt": 1_000,
    "llm.token_count.prompt_details.cache_read": 900,
    "llm.token_count.prompt_details.cache_write": 90,
    "llm.token_count.completion": 7,
}
NAMED = {"gen_ai.response.id": "r1"}


def span(attributes, number=1, parent=0, **fields):
    """A span lasts the longer, the higher its number."""
    return {
        "traceId": "5b8efff798038103d269b633813fc60c",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str(START_NS - number * 10**6),
        "endTimeUnixNano": START_NS + number * 10**6,
        "attributes": [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in attributes.items()
        ],
    } | fields


def export(*spans, emitter=""):
    scope = {"scope": {"name": emitter}, "spans": spans}
    return json.dumps({"resourceSpans": [{"scopeSpans": [scope], "newField": 1}]}).encode()


def calls(*exports, content="all"):
    reader, found = OtlpReader(content), []
    for body in exports:
        assert not reader.read(body, has_spans=True)
        found += reader.drain()
    return distinct_calls(found)


def renamed(attributes, old, new):
    return {name.replace(old, new): value for name, value in attributes.items()}


@pytest.mark.parametrize(
    "attributes",
    [CHAT, LLM, renamed(CHAT, "cache_write", "cache_creation"), CHAT | {"gen_ai.usage.input_tokens": 10}],
)
def test_each_convention_gives_the_same_usage(attributes):
    (call,) = calls(export(span(attributes)))
    assert (call.usage, call.model, call.duration_ms) == (Usage(10, 900, 90, 7), "claude-sonnet-4-5", 2)
    assert call.id == "span_5b8efff798038103d269b633813fc60c_0000000000000001"
    assert (call.system, call.messages, call.markers) == (None, None, None)


TOTALS = {name: value for name, value in CHAT.items() if "cache" not in name}
SPLIT = {"ephemeral_1h_input_tokens": 90, "ephemeral_5m_input_tokens": 0}
LITELLM_DETAILS = {
    "cached_tokens": 900,
    "cache_creation_tokens": 90,
    "cache_creation_token_details": SPLIT,
    "audio_tokens": None,
}
LITELLM = TOTALS | {
    "gen_ai.operation.name": "acompletion",
    "metadata.usage_object": repr(
        {"prompt_tokens": 1_000, "completion_tokens": 7, "prompt_tokens_details": LITELLM_DETAILS}
    ),
}
VERCEL_USAGE = ANSWERS[ANTHROPIC]["usage"] | {"cache_creation": SPLIT}
VERCEL_DETAILS = {"ai.usage.inputTokenDetails.cacheReadTokens": 900, "ai.usage.inputTokenDetails.cacheWriteTokens": 90}


@pytest.mark.parametrize(
    ("emitter", "attributes", "long_write"),
    [
        ("litellm", LITELLM, 90),
        ("ai", TOTALS | VERCEL_DETAILS, None),
        ("ai", TOTALS | {"ai.response.providerMetadata": json.dumps({"anthropic": {"usage": VERCEL_USAGE}})}, 90),
        ("pydantic-ai", CHAT | {"gen_ai.usage.details.ephemeral_1h_input_tokens": 90}, 90),
    ],
)
def test_counts_as_libraries_really_write_them(emitter, attributes, long_write):
    (call,) = calls(export(span(attributes), emitter=emitter))
    assert (call.usage, call.lifetime_unstated) == (Usage(10, 900, 90, 7, long_write or 0), long_write is None)


@pytest.mark.parametrize(
    ("emitter", "attributes"),
    [("opentelemetry.instrumentation.bedrock", {}), ("", {"gen_ai.usage.total_tokens": 1_997})],
)
def test_an_input_count_that_leaves_out_the_cached_tokens(emitter, attributes):
    assert calls(export(span(CHAT | attributes), emitter=emitter))[0].usage == Usage(1_000, 900, 90, 7)


def test_vercels_span_around_its_steps_is_no_call():
    steps = [span(VERCEL_DETAILS | {"ai.operationId": name}) for name in ("ai.streamText", "ai.streamText.doStream")]
    assert [len(calls(export(step))) for step in steps] == [0, 1]


def test_litellms_call_is_known_by_the_providers_id_and_the_real_model():
    named = {"gen_ai.response.id": "made-up", "gen_ai.system": "anthropic", "litellm.provider.model": "anthropic/real"}
    inner = span({"llm.anthropic.id": "msg_1"}, 1, parent=2, name="raw_gen_ai_request")
    (call,) = calls(export(span(LITELLM | named, 2), inner))
    assert (call.provider_request_id, call.model) == ("msg_1", "real")


def test_protobufs_own_json_is_read_like_otlps():
    saved = span(CHAT, traceId="W47/95gDgQPSabYzgT/GDA==", spanId="AAAAAAAAAAE=")
    body = export(saved).replace(b"resourceSpans", b"resource_spans").replace(b"intValue", b"int_value")
    assert calls(body) == calls(export(span(CHAT)))


def test_a_span_without_cache_counts_leaves_them_unknown():
    (call,) = calls(export(span({"gen_ai.usage.input_tokens": 50})))
    assert call.usage == Usage(50)


def test_only_successful_model_calls_count():
    others = [
        span(CHAT, status={"code": 2}),
        span(CHAT | {"gen_ai.operation.name": "invoke_agent"}),
        span(CHAT | {"gen_ai.operation.name": "embeddings"}),
        span(LLM | {"openinference.span.kind": "CHAIN"}),
        span({"http.route": "/"}),
    ]
    assert calls(export(*others)) == []


def test_tags_come_from_the_usual_attributes_and_from_our_own():
    usual = {"service.name": "a", "service.version": "b", "deployment.environment.name": "c", "session.id": "d"}
    (call,) = calls(export(span(CHAT | usual | {"cacheblame.project": "e", "cacheblame.source": "f"})))
    assert call.tags == {"source": "f", "release": "b", "environment": "c", "conversation": "d", "project": "e"}


@pytest.mark.parametrize(("inner", "outer"), [(NAMED, NAMED), (NAMED, {}), ({}, NAMED), ({}, {})])
def test_a_call_traced_at_two_levels_is_one_call(inner, outer):
    spans = [span(CHAT | inner, 1, parent=2), span({}, 2, parent=3), span(LLM | outer, 3)]
    [together] = calls(export(*spans))
    for exports in permutations(map(export, spans)):
        [call] = calls(*exports, *exports)
        assert (call.time_us, call.usage, call.model) == (together.time_us, together.usage, together.model)


def test_calls_side_by_side_are_two_and_a_span_that_adds_them_up_is_none():
    total = LLM | {"llm.token_count.completion": 14}
    assert len(calls(export(span(CHAT, 1, parent=3), span(CHAT, 2, parent=3), span(total, 3)))) == 2


def test_recorded_arguments_and_results_are_read_as_the_call_itself():
    arguments = REQUESTS[ANTHROPIC] | MARK | {"extra_headers": {"x-team": "private"}}
    bodies = {"input.value": json.dumps(arguments), "output.value": json.dumps(ANSWERS[ANTHROPIC])}
    (call,) = calls(export(span(LLM | bodies)))
    wire = read(ANTHROPIC, MARK)
    assert (call.id, call.sections, call.markers) == ("r1", wire.sections, wire.markers)
    assert "private" not in str(call.texts())


GENAI_CONTENT = {
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "find"}]),
    "gen_ai.input.messages": json.dumps(
        [
            {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "find", "arguments": {}}]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Shipped"}]},
        ]
    ),
}
FLAT_CONTENT = {
    "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": {"name": "find"}}),
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be brief.",
    "llm.input_messages.10.message.role": "tool",
    "llm.input_messages.10.message.tool_call_id": "c1",
    "llm.input_messages.10.message.content": "Shipped",
    "llm.input_messages.2.message.role": "assistant",
    "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "find",
}


@pytest.mark.parametrize("attributes", [CHAT | GENAI_CONTENT, LLM | FLAT_CONTENT])
def test_recorded_content_becomes_blocks_whose_text_follows_the_content_setting(attributes):
    (call,) = calls(export(span(attributes)), content="prompts")
    assert [
        (block.kind, block.name, block.text_length) for node in call.sections.values() for block in node.all_blocks()
    ] == [
        ("tool", "find", 0),
        ("text", "", 0),
        ("tool_use", "find", 0),
        ("tool_result", "find", 7),
    ]
    assert ("Be brief." in call.texts().values(), "Shipped" in str(call.texts())) == (True, False)


@pytest.mark.parametrize(
    "cut",
    [
        span(CHAT | GENAI_CONTENT | {"anthropic.content.truncated": 1}),
        span(CHAT | {name: text[:20] for name, text in GENAI_CONTENT.items()}),
        span(LLM | FLAT_CONTENT, droppedAttributesCount=3),
    ],
)
def test_content_that_was_cut_short_is_unknown(cut):
    (call,) = calls(export(cut))
    assert (call.system, call.messages, call.usage.cache_read_tokens) == (None, None, 900)


def test_no_attribute_value_crashes_the_reader():
    chance = random.Random(1)
    odd = [
        "",
        "\0",
        "a" * 300,
        -1,
        2**40,
        "[]",
        "[1, null, [{}]]",
        '{"type": []}',
        '[{"parts": [{"type": {}}]}]',
        "[" * 999,
    ]
    bodies = {"input.value": json.dumps(REQUESTS[ANTHROPIC]), "output.value": json.dumps(ANSWERS[ANTHROPIC])}
    for attributes in [CHAT | GENAI_CONTENT | {"server.address": "a"}, LLM | FLAT_CONTENT, LLM | bodies] * 100:
        changed = attributes | {name: chance.choice(odd) for name in chance.sample(sorted(attributes), 3)}
        assert all(isinstance(call, Snapshot) for call in calls(export(span(changed))))


@pytest.fixture
def api(sqlite_store):
    return TestClient(create_app(sqlite_store), base_url="http://127.0.0.1")


@pytest.mark.parametrize(
    ("outer", "inner_calls"),
    [(LLM, 1), (LLM | NAMED, 1), (LLM | {"llm.token_count.completion": 14}, 2)],
    ids=["unnamed", "named", "sum"],
)
def test_nested_spans_count_once_in_any_order_at_any_collector(outer, inner_calls, open_store, database_url):
    stores = [open_store(database_url) for _ in range(2)]
    collectors = [TestClient(create_app(store), base_url="http://127.0.0.1") for store in stores]
    levels = [[span(CHAT, n + 1, parent=3) for n in range(inner_calls)], [span({}, 3, parent=4)], [span(outer, 4)]]
    orders = list(permutations(levels))
    for trace, order in enumerate(orders):
        for number, spans in enumerate((*order, order[-1])):  # the last is sent twice
            body = export(*(each | {"traceId": f"{trace + 1:032x}"} for each in spans))
            body = body.replace(b'"r1"', b'"r%d"' % trace)
            answer = collectors[number % 2].post(
                "/v1/traces", content=body, headers={"content-type": "application/json"}
            )
            assert answer.json() == {}
    summary = collectors[0].get("/api/v1/summary").json()
    assert (summary["requests"], summary["output_tokens"]) == (len(orders) * inner_calls, len(orders) * inner_calls * 7)
    assert_totals_equal_rows(stores[0])


def test_json_is_answered_in_json_and_a_bad_span_costs_only_itself(api):
    body = export(span(CHAT), span(CHAT, 2, startTimeUnixNano="0"))
    answer = api.post("/v1/traces", content=body, headers={"content-type": "application/json; charset=utf-8"})
    assert answer.json()["partialSuccess"] == {
        "rejectedSpans": "1",
        "errorMessage": "time: expected a time between 1970 and 2200",
    }
    assert api.get("/api/v1/summary").json()["requests"] == 1


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs"])
@pytest.mark.parametrize(
    ("media_type", "body", "status"),
    [
        ("application/json", b"{}", 200),
        ("application/x-protobuf", b"", 200),
        ("application/x-protobuf", b"\xff\xff\xff", 400),
        ("application/json", b"[]", 400),
        ("application/json", b'{"resourceSpans": 1, "resourceLogs": [1]}', 400),
        ("application/json", b'{"resourceSpans": [null], "resourceLogs": [{"resource": 1}]}', 400),
        ("application/json", b"{", 400),
        ("text/plain", b"{}", 415),
    ],
)
def test_what_is_no_export_is_refused(api, path, media_type, body, status):
    assert api.post(path, content=body, headers={"content-type": media_type}).status_code == status
