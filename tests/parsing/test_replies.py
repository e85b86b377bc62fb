import base64
import csv
import gzip
import json
import struct

import pytest

from cacheblame.model.dedupe import distinct_calls
from cacheblame.model.snapshot import Usage
from cacheblame.parsing.exchange_record import read_exchange
from cacheblame.parsing.reader import Reader
from cacheblame.providers.routes import is_model_call
from tests.support.wire import (
    ANSWERS,
    ANTHROPIC,
    BEDROCK,
    CHAT,
    CONVERSE,
    EVENTS,
    GEMINI,
    INTERACTIONS,
    REQUESTS,
    RESPONSES,
    exchange,
    read,
    sse,
)


def frames(payloads):
    bodies = [json.dumps(payload).encode() for payload in payloads]
    return b"".join(struct.pack(">III", len(body) + 19, 3, 0) + b"abc" + body + bytes(4) for body in bodies)


@pytest.mark.parametrize("url", REQUESTS)
def test_usage_is_the_same_from_a_body_and_from_a_stream(url):
    expected = Usage(10, 900, None if url in (GEMINI, INTERACTIONS) else 90, 7)
    for response in (ANSWERS[url], sse(EVENTS[url]), sse(EVENTS[url], "\r\n"), EVENTS[url]):
        snapshot = read(url, response=response)
        assert (snapshot.usage, snapshot.summed) == (expected, False)
        assert snapshot.id == "r1" or url == CONVERSE


def test_aws_event_streams_are_read_as_sent_and_as_decoded():
    assert read(CONVERSE, response=frames([{"role": "assistant"}, ANSWERS[CONVERSE]])).usage == Usage(10, 900, 90, 7)
    texts = [json.dumps(event, separators=(",", ":")) for event in EVENTS[ANTHROPIC]]
    for response in (
        frames({"bytes": base64.b64encode(text.encode()).decode()} for text in texts),
        [{"chunk": {"bytes": text}} for text in texts],
        [{"chunk": {"bytes": text.encode()}} for text in texts],
    ):
        snapshot = read(f"{BEDROCK}/invoke-with-response-stream", {"anthropic_version": "v", "messages": []}, response)
        assert snapshot.usage == Usage(10, 900, 90, 7)


@pytest.mark.parametrize("url", REQUESTS)
def test_a_stream_cut_anywhere_gives_true_counts_or_none(url):
    stream = frames(EVENTS[url]) if url == CONVERSE else sse(EVENTS[url])
    reader, whole = Reader("none"), read(url).usage
    for end in range(0, len(stream), 3):
        usage = reader.read(exchange(url, response=stream[:end])).usage
        assert usage.cache_read_tokens in (None, whole.cache_read_tokens)
        assert usage.output_tokens in (None, whole.output_tokens)


def test_an_abandoned_stream_keeps_its_id_and_the_counts_that_came_first():
    assert read(ANTHROPIC, response=sse(EVENTS[ANTHROPIC][:-2])).usage == Usage(10, 900, 90, None)
    assert read(RESPONSES, response=sse(EVENTS[RESPONSES][:-1])).id == "r1"
    assert read(GEMINI, response=b'[{"responseId": "r1"}\n,\r\n{"candi').id == "r1"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({}, Usage()),
        ({"usage": {"prompt_tokens": 50, "prompt_tokens_details": None}}, Usage(50)),
        ({"usage": {"prompt_tokens": 50, "prompt_cache_hit_tokens": 40}}, Usage(10, 40)),
        ({"usage": {"prompt_tokens": 50, "prompt_tokens_details": {"cached_tokens": 60}}}, Usage(0, 60)),
        ({"usage": {"prompt_tokens": 50, "cached_tokens": 45, "cache_creation_input_tokens": 45}}, Usage(5, 45, 45)),
        ({"timings": {"cache_n": 40, "prompt_n": 10, "predicted_n": 3}}, Usage(10, 40, None, 3)),
        ({"usage": {"prompt_tokens": -1, "completion_tokens": True}}, Usage()),
    ],
)
def test_counts_from_other_servers_are_never_invented_or_negative(answer, expected):
    assert read(CHAT, response=answer).usage == expected


def test_long_lived_writes_are_counted_apart():
    start = {"cache_creation_input_tokens": 90, "cache_creation": {"ephemeral_1h_input_tokens": 60}}
    events = [{"type": "message_start", "message": {"usage": start}}, *EVENTS[ANTHROPIC][1:]]
    assert read(ANTHROPIC, response=sse(events)).usage.cache_write_1h_tokens == 60
    converse = {"cacheWriteInputTokens": 90, "cacheDetails": [{"ttl": "1h", "inputTokens": 60}]}
    assert read(CONVERSE, response={"usage": converse}).usage.cache_write_1h_tokens == 60
    details = {"cache_write_tokens": 90, "cache_write_tokens_details": {"ttl_12h_tokens": 60}}
    assert read(RESPONSES, response={"usage": {"input_tokens_details": details}}).usage.cache_write_12h_tokens == 60


@pytest.mark.parametrize(
    ("url", "response"),
    [
        (ANTHROPIC, {"content": [{"type": "server_tool_use"}]}),
        (ANTHROPIC, {"usage": {"server_tool_use": {"web_search_requests": 2}}}),
        (
            ANTHROPIC,
            sse([{"type": "content_block_start", "content_block": {"type": "mcp_tool_result"}}, *EVENTS[ANTHROPIC]]),
        ),
        (RESPONSES, {"output": [{"type": "web_search_call"}]}),
    ],
)
def test_server_tools_make_usage_a_sum(url, response):
    assert read(url, response=response).summed


def test_a_compaction_step_is_billed_but_is_not_the_conversation():
    last = {"input_tokens": 180, "cache_read_input_tokens": 0, "output_tokens": 8}
    first = {"type": "compaction", "input_tokens": 100, "cache_read_input_tokens": 50_000, "output_tokens": 80}
    usage = last | {"iterations": [first, last | {"type": "message"}]}
    snapshot = read(ANTHROPIC, response={"content": [{"type": "compaction"}], "usage": usage})
    assert (snapshot.usage, snapshot.steps) == (Usage(280, 50_000, None, 88), (Usage(180, 0, None, 8),))
    assert (snapshot.summed, snapshot.compacted, snapshot.compaction_level) == (True, True, "autocompact")


def test_the_providers_own_account_of_a_miss_is_kept():
    answer = {
        "context_management": {"applied_edits": [{"type": "clear_tool_uses_20250919"}]},
        "input_transformations": [{"type": "thinking_dropped"}],
        "diagnostics": {"cache_miss_reason": {"type": "tools_changed"}},
    }
    snapshot = read(ANTHROPIC, response=answer)
    assert (snapshot.compaction_level, snapshot.diagnosis) == ("api_microcompact", "tools_changed")
    assert "thinking_dropped" in snapshot.hints
    missed = {"prompt_cache_diagnostics": {"type": "cache_miss", "reason": "input_changed"}}
    assert read(RESPONSES, response=missed).diagnosis == "input_changed"


@pytest.mark.parametrize(
    ("url", "fields"),
    [
        (ANTHROPIC, {"status": 529}),
        (ANTHROPIC, {"response": sse([{"type": "error", "error": {"type": "overloaded_error"}}])}),
        (CHAT, {"response": {"error": {"message": "No upstream"}}}),
        (RESPONSES, {"response": sse([{"type": "response.failed", "response": {"error": {"code": "a"}}}])}),
        (CONVERSE, {"response": [{"throttlingException": {}}]}),
        (f"{BEDROCK}/invoke", {"request": {"inputText": "Embed me"}}),
    ],
)
def test_a_failed_call_or_an_embedding_is_no_snapshot(url, fields):
    assert read(url, **fields) is None


@pytest.mark.parametrize(
    "path", ["", "v1/messages/count_tokens", "v1/messages/batches", "v1/threads/a/messages", "v1/embeddings", "[:"]
)
def test_other_routes_are_not_model_calls(path):
    assert not is_model_call(f"https://a.test/{path}")


def test_a_result_is_named_after_the_call_in_the_response_that_it_continues():
    reader = Reader("none")
    answer = {"id": "r0", "output": [{"type": "function_call", "call_id": "c9", "name": "find_order"}]}
    reader.read(exchange(RESPONSES, response=answer))
    request = {"previous_response_id": "r0", "input": [{"type": "function_call_output", "call_id": "c9", "output": ""}]}
    snapshot = reader.read(exchange(RESPONSES, request))
    assert (snapshot.partial, snapshot.parent_id, snapshot.messages.blocks[0].name) == (True, "r0", "find_order")


def test_real_captures_give_their_known_totals(shared):
    columns = ("requests", "uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    counts = ("input_tokens", *columns[2:])
    expected, found, reader = {}, {}, Reader("none")
    for row in csv.DictReader((shared / "data/api-totals.tsv").read_text().splitlines(), delimiter="\t"):
        lines = gzip.decompress((shared / "data" / row["path"]).read_bytes()).splitlines()
        exchanges = [read_exchange(line, untimed_capture=1, default_time_us=at) for at, line in enumerate(lines)]
        calls = distinct_calls(filter(None, map(reader.read, exchanges)))
        found[row["path"]] = [len(calls), *(sum(getattr(call.usage, name) or 0 for call in calls) for name in counts)]
        expected[row["path"]] = [int(row[column]) for column in columns]
    assert found == expected != {}
