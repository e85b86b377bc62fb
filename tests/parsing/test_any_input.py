"""Seeded mutations of good calls: each gives a snapshot that a collector accepts, nothing, or a named rejection."""

import json
import random
import tracemalloc
from contextlib import suppress

import msgspec
import pytest

from cacheblame.model.chunks import pack_chunks
from cacheblame.model.prompt import Block
from cacheblame.parsing.body import Body
from cacheblame.parsing.chains import Chains
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import read_exchange
from cacheblame.parsing.masking import mask
from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame.parsing.reader import Reader
from cacheblame.providers.openai_chat import message
from cacheblame.transport.envelope import encode_snapshot, snapshot_decoder
from tests.support.agent_workload import agent_exchanges
from tests.support.broken_traffic import large_system_prompt, long_history, many_tools
from tests.support.wire import ANSWERS, EVENTS, MARK, REQUESTS, exchange, sse

ROUNDS = 500
ODD = [None, True, 0, -1, 2**70, 1.5, "", "\0", "\ud800", "a" * 300, [], {}, [None], [[]], [{}], {"type": []}, MARK]
NAMES = (
    *("type", "role", "content", "text", "cache_control", "cachePoint", "name", "id", "source", "data"),
    *("thinking", "signature", "input", "output", "usage", "error", "iterations", "server_tool_use", "tool_calls"),
    *("function", "function_call", "tools", "tool_choice", "reasoning", "conversation", "thread"),
    *("context_management", "applied_edits", "diagnostics", "timings", "parts", "thought", "inlineData", "json"),
    *("reasoningContent", "summary", "prompt_cache_options", "prompt_cache_key", "client_metadata"),
    *("anthropic_beta", "output_config", "toolConfig", "bytes", "chunk", "model"),
)
KINDS = (
    *("text", "image", "document", "tool_use", "tool_result", "thinking", "compaction", "server_tool_use"),
    *("message", "reasoning", "system", "namespace", "function_call", "function_call_output", "additional_tools"),
    *("item_reference", "thought", "function_result", "continue", "tool"),
)


def mutated(value, chance):
    if chance.random() < 0.04:
        return chance.choice([*ODD, *KINDS])
    if isinstance(value, list):
        return [mutated(member, chance) for member in value]
    if isinstance(value, dict):
        members = {name: mutated(member, chance) for name, member in value.items() if chance.random() > 0.02}
        while chance.random() < 0.3:
            odd = chance.choice([*ODD, {chance.choice(NAMES): chance.choice(ODD)}, [{"type": chance.choice(KINDS)}]])
            members[chance.choice(NAMES)] = odd
        return members | ({"type": chance.choice(KINDS)} if chance.random() < 0.1 else {})
    return value


def damaged(data, chance):
    start = chance.randrange(len(data))
    return data[:start] + chance.randbytes(chance.randrange(3)) + data[start + chance.randrange(9) :]


def is_acceptable(snapshot):
    if snapshot is None:
        return False
    for node in snapshot.nodes():
        assert msgspec.json.decode(msgspec.json.encode(node.blocks), type=tuple[Block, ...]) == node.blocks
    nodes = {node.id: node for node in snapshot.sections.values() if node}
    decoded = snapshot_decoder(nodes.get).decode(encode_snapshot(snapshot))
    assert decoded == msgspec.structs.replace(snapshot, digest_texts={})
    assert all(marker.index < snapshot.sections[marker.section].count for marker in snapshot.markers or ())
    return True


@pytest.mark.parametrize("url", REQUESTS)
def test_no_exchange_crashes_a_reader_and_what_it_remembers_changes_nothing(url):
    chance, reader, accepted = random.Random(url), Reader("all"), 0
    for _ in range(ROUNDS):
        events = [mutated(event, chance) for event in EVENTS[url]]
        response = chance.choice([mutated(ANSWERS[url], chance), events, sse(events).decode()])
        record = {"url": url, "request": mutated(REQUESTS[url], chance), "response": response}
        optional = {"time": 1e9, "tags": {"a": "b"}, "request_headers": {}, "dimensions": {"betas": []}}
        record |= {name: mutated(value, chance) for name, value in optional.items()}
        line = json.dumps(record).encode()
        with suppress(UnreadableError):
            read = read_exchange(
                chance.choice([line, line, damaged(line, chance)]), untimed_capture=1, default_time_us=1
            )
            snapshot = reader.read(read)
            accepted += is_acceptable(snapshot)
            assert snapshot == Reader("all").read(read)
        stream = damaged(chance.choice([sse(events), bytes(40)]), chance)
        accepted += is_acceptable(reader.read(exchange(url, response=stream)))
    assert accepted > ROUNDS


def test_no_plain_snapshot_crashes_its_reader():
    chance, accepted = random.Random(1), 0
    for request in [*REQUESTS.values()] * (ROUNDS // 2):
        dimensions = {"system_prompt": request.get("messages"), "tool_schemas": request.get("tools"), "model": "a"}
        record = {
            "usage": {"input_tokens": 1},
            "tags": {},
            "dimensions": dimensions | {"extra_body": {}, "betas": ["a"]},
        }
        with suppress(UnreadableError):
            accepted += is_acceptable(
                read_plain(json.dumps(mutated(record, chance)).encode(), "all", default_time_us=1)
            )
    assert accepted > ROUNDS / 2


@pytest.mark.parametrize("depth", [130, 900, 100_000])
@pytest.mark.parametrize("field", ["system", "thinking"])
def test_deep_nesting_is_refused(depth, field):
    body = f'{{"messages": [], "{field}": '.encode() + b'{"a":' * depth + b"1" + b"}" * (depth + 1)
    with pytest.raises(UnreadableError, match="nested"):
        Reader("all").read(exchange(next(iter(REQUESTS)), body))


def test_a_turn_shares_the_nodes_of_the_turn_before():
    reader = Reader("all")
    *_, earlier, later = map(reader.read, agent_exchanges(turns=6))
    assert later.tools is earlier.tools
    assert sum(node not in list(earlier.nodes()) for node in later.nodes()) == 2
    assert list(later.messages.ancestry())[-1] is list(earlier.messages.ancestry())[-1]


@pytest.mark.parametrize("shape", [many_tools, long_history, large_system_prompt])
def test_a_rearranged_request_is_read_as_by_a_new_reader(shape):
    reader = Reader("all")
    for each in shape(7, broken=True):
        snapshot = reader.read(each)
    fresh = Reader("all").read(each)
    assert (snapshot, snapshot.texts()) == (fresh, fresh.texts())
    [system], text = snapshot.system.blocks, json.loads(bytes(each.request))["system"][0]["text"]
    assert (system.chunks, snapshot.texts()[system.fingerprint]) == (pack_chunks(text), mask(text))


def test_a_rearranged_prompt_is_kept_only_when_it_comes_again():
    reader, (first, other) = Reader("none"), many_tools(2, broken=True, tools=50)
    reader.read(first)
    once, twice, thrice = (reader.read(other).tools for _ in range(3))
    assert (once == twice, once is twice, twice is thrice) == (True, False, True)


def test_many_live_conversations_are_all_remembered_and_quiet_ones_are_forgotten(monkeypatch):
    def built_for(conversations):
        before = chains.built_bytes
        for number in conversations:
            body = Body.parse(
                json.dumps({"messages": [{"content": f"{number} {turn}"} for turn in range(10)]}).encode()
            )
            chains.build("messages", [body.raw_list("messages", message)])
        return chains.built_bytes - before

    chains = Chains("none", max_bytes=200_000)
    assert built_for(range(14)) > 90_000
    assert built_for(range(14)) == 0
    monkeypatch.setattr("cacheblame.parsing.chains._GENERATION_SECONDS", 0)
    built_for(range(14, 20))
    assert built_for([0]) > 0


def test_what_is_remembered_is_bounded_in_bytes():
    chains = Chains("all", max_bytes=200_000)
    tracemalloc.start()
    for number in range(1_000):
        body = Body.parse(json.dumps({"messages": [{"content": f"{number} " * 500}]}).encode())
        chains.build("messages", [body.raw_list("messages", message)])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 400_000
