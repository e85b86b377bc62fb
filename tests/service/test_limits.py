"""Input at and past the stated limits, and more of it than the collector can hold."""

import gzip
import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame.parsing.json_limits import MAX_NESTING, nested_too_deeply
from cacheblame.zstd import zstd
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.limits import MAX_BODY_BYTES, MAX_RECORDS, MAX_VALUES
from tests.support.operating import client_of, send, talk
from tests.support.service import wait_for

POSTS = ("/api/v1/snapshots", "/api/v1/exchanges", "/api/v1/budget-events", "/api/v1/drops", "/v1/traces", "/v1/logs")
GZIP = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
ZSTD = GZIP | {"Content-Encoding": "zstd"}


def nest(value, levels):
    for level in range(levels):
        value = [value, "]"] if level % 2 else {"[\\": value, "b": []} if level else [value]
    return value


def exchange(name, text, schema=None):
    request = {
        "model": "claude-sonnet-4-5",
        "system": [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "find", "description": text[:50], "input_schema": {"default": schema}}],
        "messages": [{"role": "user", "content": text[:50]}],
    }
    usage = {"input_tokens": 5, "output_tokens": 5, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 9_000}
    response = {"id": name, "type": "message", "model": request["model"], "content": [], "usage": usage}
    return {"url": "https://api.anthropic.com/v1/messages", "request": request, "response": response}


@given(st.text('[]{}"\\ a'), st.integers(MAX_NESTING - 2, MAX_NESTING + 2))
def test_nesting_is_counted_exactly_whatever_strings_hold(text, levels):
    assert nested_too_deeply(json.dumps(nest(text, levels)).encode()) == (levels > MAX_NESTING)


def test_values_are_counted_but_not_the_commas_of_a_text(sqlite_store):
    record, client = exchange("many", "Hi"), client_of(sqlite_store)
    record["request"]["messages"][0]["content"] = ',"[' * MAX_VALUES + ","
    assert client.post("/api/v1/exchanges", json=[record]).json()["accepted"] == 1
    answer = client.post("/api/v1/exchanges", json=[exchange("more", "Hi", [",", 0] * (MAX_VALUES // 2))])
    assert (answer.status_code, "4,000,000 JSON values" in answer.text) == (413, True)


def test_a_wide_record_is_not_a_deep_one():
    assert not nested_too_deeply(json.dumps([{"a": ["[" * 500]}] * 1_000).encode())


def test_bodies_that_cannot_be_taken_get_a_4xx_that_says_why(sqlite_store):
    client, bomb = client_of(sqlite_store), gzip.compress(b" " * 2**20) * 10_000
    cases = [
        (bomb, GZIP, 413, "64 MiB"),
        (b"[]", {"Content-Length": str(MAX_BODY_BYTES + 1)}, 413, "64 MiB"),
        (b"[]", GZIP, 400, "gzip"),
        (gzip.compress(b"[]")[:-4], GZIP, 400, "gzip"),
        (zstd.compress(b" " * 2**20) * 10_000, ZSTD, 413, "64 MiB"),
        (zstd.compress(b"[]")[:-1], ZSTD, 400, "zstd"),
        (b"[]", {"Content-Encoding": "br"}, 415, "gzip"),
    ]
    for path in POSTS:
        for body, headers, status, word in cases[path != POSTS[0] :]:
            answer = client.post(path, content=body, headers=headers)
            assert (answer.status_code, word in answer.text) == (status, True), path
        deep = client.post(path, content=b"[" * 200_000 + b"]" * 200_000, headers={"Content-Type": "application/json"})
        assert 400 <= deep.status_code < 500


@pytest.mark.parametrize("path", POSTS[:3])
def test_a_batch_over_the_limit_is_refused_whole(sqlite_store, path):
    client = client_of(sqlite_store)
    assert client.post(path, json=[{}] * (MAX_RECORDS + 1)).status_code == 413
    assert len(client.post(path, json=[{}] * MAX_RECORDS).json()["rejected"]) == MAX_RECORDS


def test_a_record_past_a_limit_costs_only_itself(sqlite_store):
    client, records = client_of(sqlite_store), talk("a", 6)
    records[0]["tags"]["release"] = "r" * 256
    records[1]["tags"]["release"] = "r" * 257
    records[2]["tags"] = {f"tag{number}": "x" for number in range(33)}
    records[3]["dimensions"]["extra_body"] = nest(1, MAX_NESTING - 2)
    records[4]["dimensions"]["extra_body"] = nest(1, MAX_NESTING - 1)
    receipt = client.post("/api/v1/snapshots", json=records).json()
    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (3, [1, 2, 4])
    exchanges = [exchange(f"m{levels}", "Hi", nest(1, levels)) for levels in (MAX_NESTING - 5, MAX_NESTING - 4)]
    receipt = client.post("/api/v1/exchanges", json=exchanges).json()
    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (1, [1])
    judge_all(sqlite_store)
    status = client.get("/api/v1/status").json()
    assert (sum(each["count"] for each in status["rejected"]), status["set_aside"]) == (4, [])


def test_the_largest_request_that_a_provider_takes_is_taken(sqlite_store):
    record = exchange("large", "Hi")
    record["request"]["messages"][0]["content"] = "A long document. " * (32_000_000 // 17)
    assert client_of(sqlite_store).post("/api/v1/exchanges", json=[record]).json()["accepted"] == 1


@pytest.mark.parametrize("odd", ["\0", "\ud83d", "\udc00 \0"], ids=ascii)
def test_nul_and_lone_surrogates_are_survived(store, odd):
    client, name = client_of(store), f"a{odd}b"
    records = talk(name, 3, edits=(2,), project=name, source=name, release=name, environment=name, model=name)
    for record in records:
        record["dimensions"]["system_prompt"] += odd
        record["dimensions"]["tool_schemas"] = [{"name": name, "description": name}]
    send(client, records)
    bodies = {
        "exchanges": [exchange(f"m{odd}", f"Rules{odd}")],
        "budget-events": [{"kind": "tool_result_empty", "tool": name, "tags": {"project": name}}],
    }
    for path, body in bodies.items():
        assert client.post(f"/api/v1/{path}", content=json.dumps(body)).json()["accepted"] == 1
    client.post("/api/v1/drops", content=json.dumps({"project": name, "counts": {name: 1}})).raise_for_status()
    judge_all(store)

    status = client.get("/api/v1/status").json()
    assert (status["requests"], status["set_aside"], len(status["dropped"])) == (4, [], 1)
    (incident,) = client.get("/api/v1/incidents").json()["items"]
    assert "edition 1" in client.get(f"/api/v1/incidents/{incident['id']}/diff").text
    for path in ("/metrics", "/api/v1/findings", "/api/v1/budget-events", "/api/v1/alerts?project=%00"):
        client.get(path).raise_for_status()


def peak_megabytes(process):
    (line,) = [line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line]
    return int(line.split()[1]) / 1024


def test_under_overload_senders_are_told_to_wait_and_memory_stays_bounded(service):
    def post(_):
        answer = service.http.post("/api/v1/snapshots", content=padded, headers=GZIP)
        return answer.status_code, answer.headers.get("retry-after")

    padded = gzip.compress(json.dumps(talk("a", 1)).encode()) + gzip.compress(b" " * 2**20) * 60
    with ThreadPoolExecutor(24) as pool:
        answers = set(pool.map(post, range(24)))
    assert (200, None) in answers
    assert answers <= {(200, None), (429, "1")}

    head = f"POST /api/v1/snapshots HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_BODY_BYTES}\r\n\r\n".encode()
    with ExitStack() as connections:
        # There is room for two such bodies. Whichever sender crosses the limit is refused, so all three are watched.
        stalled = [connections.enter_context(socket.create_connection(("127.0.0.1", service.port))) for _ in range(3)]
        for sender in stalled:
            sender.sendall(head + b" " * (MAX_BODY_BYTES - 1))
        [refused, *_], _, _ = select.select(stalled, [], [], 60)
        answer = refused.recv(4096)
        assert answer.startswith(b"HTTP/1.1 429") and b"retry-after: 1" in answer
        assert service.get("/api/v1/summary")["requests"] == 1
    wait_for(lambda: post(0)[0] == 200)
    with socket.create_connection(("127.0.0.1", service.port)) as endless:
        endless.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: " + b"x" * 70_000)
        assert endless.recv(4096).startswith(b"HTTP/1.1 400")
    assert "Traceback" not in service.log
    if Path("/proc").is_dir():
        assert peak_megabytes(service.process) < 700  # of the 1,440 MiB that were sent at once
