import json

import pytest

from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Usage
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import read_exchange
from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.times import parse_time
from tests.support.wire import ANSWERS, ANTHROPIC, CONVERSE, EVENTS, REQUESTS, read, sse

NOON_US = 1_798_891_200_000_000  # 2027-01-02
RECORD = {"url": ANTHROPIC, "request": REQUESTS[ANTHROPIC], "response": ANSWERS[ANTHROPIC]}
PLAIN = {"usage": {"input_tokens": 12, "cache_read_tokens": 48_000}}


def from_record(record, now=5, indent=None):
    return Reader("all").read(
        read_exchange(json.dumps(record, indent=indent).encode(), untimed_capture=now, default_time_us=now)
    )


def from_plain(record, now=5):
    return read_plain(json.dumps(record).encode(), "prompts", default_time_us=now, untimed_capture=now)


@pytest.mark.parametrize(
    "value",
    [
        *("2027-01-02T12:00:00Z", "2027-01-02t12:00:00z", "2027-01-02 12:00:00", "2027-01-02T13:30:00.000000000+01:30"),
        *(1798891200, 1798891200.0, " 1798891200 ", 1798891200_000, 1798891200_000_000, 1798891200_000_000_000),
    ],
)
def test_a_time_is_read_however_it_is_written(value):
    assert parse_time(value) == NOON_US


@pytest.mark.parametrize("value", ["noon", "²", True, None, -1, float("nan"), float("inf"), 10**40, "9999-01-01"])
def test_what_is_no_time_is_refused(value):
    with pytest.raises(ValueError, match="expected"):
        parse_time(value)


def test_a_record_as_other_recorders_write_it_gives_the_same_snapshot():
    clean = RECORD | {"time": "2027-01-02T12:00:00Z", "duration_ms": 12, "tags": {"conversation": "81"}}
    clean["request_headers"] = {"anthropic-beta": "a,b"}
    other = {
        "url": ANTHROPIC + "/?beta=true",
        "request": json.dumps(REQUESTS[ANTHROPIC]),
        "response": sse(EVENTS[ANTHROPIC]).decode(),
        "time": NOON_US // 1_000,
        "duration_ms": 12.3,
        "status": "200",
        "tags": {"conversation": 81, "agent": None},
        "request_headers": {"Anthropic-Beta": ["b", "a"], "Content-Length": 5},
        "recorder": "mine",
    }
    assert from_record(other, indent=2) == from_record(clean)
    assert (from_record(clean).time_us, from_record(clean).untimed_capture) == (NOON_US, 0)


def test_a_call_keeps_two_of_its_names():
    named = RECORD | {"response_headers": {"request-id": "req_1"}}
    assert [(call.id, call.provider_request_id) for call in map(from_record, (named, named | {"id": "mine"}))] == [
        ("r1", "req_1"),
        ("mine", "r1"),
    ]


def test_an_absent_id_follows_from_the_record_alone():
    record = {"url": CONVERSE, "request": REQUESTS[CONVERSE], "response": ANSWERS[CONVERSE]}
    assert from_record(record, now=1).id == from_record(record, now=2, indent=1).id
    assert from_record(record | {"time": 1e9}).id != from_record(record | {"time": 1e9 + 1}).id
    assert from_plain(PLAIN, now=1).id == from_plain(PLAIN, now=2).id
    others = [
        {},
        {"time": 1e9},
        {"tags": {"a": "b"}},
        {"dimensions": {"system_prompt": "Hi"}},
        {"usage": {"input_tokens": 1}},
    ]
    assert len({from_plain(PLAIN | other).id for other in others}) == len(others)


@pytest.mark.parametrize(
    ("reader", "record", "field"),
    [
        (from_record, {"url": ANTHROPIC}, "request"),
        (from_record, RECORD | {"url": 5}, "url"),
        (from_record, RECORD | {"url": "http://a:port/v1/messages"}, "url"),
        (from_record, RECORD | {"request": [1]}, "request"),
        (from_record, RECORD | {"request": {"model": "a"}}, "request.messages"),
        (from_record, RECORD | {"request": {"messages": [json.loads("[" * 200 + "]" * 200)]}}, "messages[0]"),
        (from_record, RECORD | {"time": "noon"}, "time"),
        (from_record, RECORD | {"tags": {"source": "a" * 257}}, "tags.source"),
        (from_plain, [], ""),
        (from_plain, {}, "usage"),
        (from_plain, {"usage": {"prompt_tokens": 5}}, "usage"),
        (from_plain, {"usage": {"input_tokens": -1}}, "usage.input_tokens"),
        (from_plain, {"usage": {"output_tokens": "many"}}, "usage.output_tokens"),
        (from_plain, {"usage": {"cache_write_1h_tokens": 1}}, "usage.cache_write_tokens"),
        (from_plain, PLAIN | {"id": "a" * 257}, "id"),
        (from_plain, PLAIN | {"time": "noon"}, "time"),
        (from_plain, PLAIN | {"tags": {"source": {}}}, "tags.source"),
        (from_plain, PLAIN | {"tags": dict.fromkeys(map(str, range(33)), "a")}, "tags"),
        (from_plain, PLAIN | {"dimensions": []}, "dimensions"),
        (from_plain, PLAIN | {"dimensions": {"effort": json.loads("[" * 200 + "]" * 200)}}, "dimensions.effort"),
    ],
)
def test_a_rejection_names_the_field(reader, record, field):
    with pytest.raises(UnreadableError) as raised:
        reader(record)
    assert raised.value.field == field
    assert raised.value.reason


def test_what_a_plain_snapshot_leaves_out_is_unknown():
    snapshot = from_plain(PLAIN | {"dimensions": {"tool_schemas": [], "overage": False, "betas": ["b", "a"]}})
    assert (snapshot.tools, snapshot.system, snapshot.messages, snapshot.markers) == (EMPTY, None, None, None)
    assert snapshot.settings == {"overage": False, "betas": ["a", "b"]}
    assert (snapshot.usage, snapshot.time_us) == (Usage(12, 48_000), 5)


def test_a_plain_prompt_has_the_fingerprints_of_the_same_prompt_on_the_wire():
    request = REQUESTS[ANTHROPIC]
    snapshot = from_plain(
        PLAIN | {"dimensions": {"system_prompt": request["system"], "tool_schemas": request["tools"]}}
    )
    assert (snapshot.system, snapshot.tools) == (read(ANTHROPIC).system, read(ANTHROPIC).tools)


@pytest.mark.parametrize("name", ["system_prompt", "tool_schemas", "model", "effort", "extra_body", "cache_control"])
def test_any_json_may_be_a_dimension_and_different_values_differ(name):
    values = [
        "a",
        "b",
        1,
        ["a", "b"],
        {"a": 1},
        {"a": 2},
        {"a": 1, "get_token": {"type": "object"}},
        [{"a": [2]}],
        "a" * 200,
    ]
    snapshots = [from_plain(PLAIN | {"dimensions": {name: value}}) for value in values]
    assert len({snapshot.id for snapshot in snapshots}) == len(values)


@pytest.mark.parametrize("written", [float, str])
def test_counts_saved_with_a_point_or_as_text_are_the_same_counts(written):
    answer = {"usage": {"input_tokens": written(12), "cache_read_input_tokens": written(0)}}
    assert from_record(RECORD | {"response": answer}).usage == Usage(12, 0)
    assert from_plain({"usage": {"input_tokens": written(12), "cache_read_tokens": written(0)}}).usage == Usage(12, 0)


def test_a_plain_snapshot_without_usage_has_unknown_counts():
    assert from_plain({"id": 7, "dimensions": {"model": "a"}}).usage == Usage()
