"""The three routes that take records in."""

import codecs
import json

import msgspec
import pytest
from fastapi.testclient import TestClient

from cacheblame.transport.envelope import EnvelopeEncoder
from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.app import create_app
from cacheblame_collector.db import tables
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.maintenance.deletion import delete_conversation
from tests.support.messy import plain_record
from tests.support.scenes import Scene
from tests.support.stored import assert_totals_equal_rows, rows, stored_findings, stored_snapshots, take, text_ids
from tests.support.wire import CHAT, read


def post(store, route, body, **headers):
    client = TestClient(create_app(store), base_url="http://127.0.0.1", headers={"Content-Type": "application/json"})
    content = body if isinstance(body, bytes) else json.dumps(body)
    return client.post(f"/api/v1/{route}", content=content, headers=headers)


def test_a_bad_record_is_named_and_costs_its_neighbours_nothing(store):
    bad = [plain_record(1) | {"time": "noon"}, 7, plain_record(2, read=-1), {"format": 99}]
    receipt = post(store, "snapshots", [plain_record(0), *bad, plain_record(3), plain_record(0)]).json()
    assert (receipt["accepted"], receipt["duplicates"]) == (2, 1)
    assert [(each["index"], each["field"]) for each in receipt["rejected"]][:3] == [
        (1, "time"),
        (2, ""),
        (3, "usage.cache_read_tokens"),
    ]
    assert post(store, "snapshots", bad).status_code == 422
    assert [row.id for row in rows(store, tables.requests)] == ["plain-0", "plain-3"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"<html>", 400),
        (b'[{"id"', 400),
        (b"[]", 200),
        (b"{}\n" * 10_001, 413),
        (b"[" + b"0," * 2**20 + b"0]", 413),
    ],
    ids=["empty", "html", "cut", "no records", "too many lines", "too many elements"],
)
def test_a_body_that_cannot_be_taken_is_refused_whole(sqlite_store, body, status):
    assert post(sqlite_store, "snapshots", body).status_code == status


def test_exchanges_are_the_same_as_lines_or_as_an_array(sqlite_store):
    scene = Scene()
    scene.agent().run(2)
    records = [
        {
            "url": each.url,
            "request": json.loads(each.request),
            "response": json.loads(each.response),
            "time": each.time_us,
        }
        for each in scene.exchanges
    ]
    lines = codecs.BOM_UTF8 + "\r\n\r\n".join([*map(json.dumps, records), '{"url": ']).encode()
    receipt = post(sqlite_store, "exchanges", lines).json()
    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (3, [3])
    assert post(sqlite_store, "exchanges", records).json()["duplicates"] == 3


def test_a_projects_key_decides_the_project(sqlite_store):
    _, secret = Keyring(sqlite_store).create("ingest", "mine")
    records = [plain_record(number, project="theirs") for number in range(2)]
    post(sqlite_store, "snapshots", records, Authorization=f"Bearer {secret}")
    post(
        sqlite_store,
        "budget-events",
        [{"kind": "compaction", "tags": {"project": "x"}}],
        Authorization=f"Bearer {secret}",
    )
    assert [row.project for row in rows(sqlite_store, tables.projects)] == ["mine"]
    assert [snapshot.project for _, snapshot in stored_snapshots(sqlite_store)] == ["mine", "mine"]


def test_nul_characters_lone_surrogates_and_long_tags_are_survived(store):
    odd, wide = "a\0b\ud83d", "".join(chr(0x20000 + number * 97) for number in range(256))
    for text in (odd, wide):
        tags = dict.fromkeys(("project", "conversation", "source", "release", "environment", "agent"), text)
        records = [plain_record(0, 9_000, system=odd, **tags), plain_record(1, 0, 9_000, system=odd * 2, **tags)]
        assert (
            post(store, "snapshots", [record | {"id": record["id"] + odd} for record in records]).json()["accepted"]
            == 2
        )
        assert (
            post(store, "budget-events", [{"kind": "compaction", "tool": text, "tags": tags}]).json()["accepted"] == 1
        )
    judge_all(store)
    assert [finding.cause for finding in stored_findings(store)] == ["system_changed"] * 2
    assert_totals_equal_rows(store)


def test_no_more_text_is_stored_than_the_cap_allows_and_the_sender_is_told(sqlite_store):
    scene, encoder = Scene(), EnvelopeEncoder("all")
    scene.agent().run(1)
    body = msgspec.json.encode([msgspec.Raw(encoder.pack(snapshot)) for snapshot in scene.snapshots()])
    assert post(sqlite_store, "snapshots", body).json()["content"] == "prompts"
    last = scene.snapshots()[-1]
    head = {block.fingerprint for block in last.tools.all_blocks() + last.system.all_blocks()}
    assert text_ids(sqlite_store) == head


def test_an_event_may_name_its_project_and_conversation_as_the_api_lists_them(sqlite_store):
    place = {"project": "shop", "conversation": "c"}
    post(sqlite_store, "budget-events", [{"kind": "compaction"} | place, {"kind": "compaction", "tags": place}])
    assert [(row.project, row.conversation) for row in rows(sqlite_store, tables.budget_events)] == [("shop", "c")]


def test_an_event_counts_once_whether_it_is_repeated_or_also_derived(store):
    scene = Scene()
    agent = scene.agent(conversation="c")
    agent.call("")
    agent.send()
    take(store, scene.snapshots())
    [derived] = rows(store, tables.budget_events)
    events = [
        {"kind": derived.kind, "identity": derived.id},
        {"kind": "memory_extraction", "tags": {"conversation": "c"}},
    ]
    assert post(store, "budget-events", events).json()["accepted"] == 1
    assert post(store, "budget-events", events).json()["duplicates"] == 2
    assert sorted(row.request_id or "" for row in rows(store, tables.budget_events)) == ["", derived.request_id]
    assert_totals_equal_rows(store)
    delete_conversation(store, "default", "c")
    assert [(row.kind, row.request_id) for row in rows(store, tables.budget_events)] == [(derived.kind, None)]
    assert_totals_equal_rows(store)


def test_snapshots_with_neither_id_nor_time_are_each_a_call(store):
    record = {"usage": {"input_tokens": 5, "cache_read_tokens": 0}}
    assert [post(store, "snapshots", [record] * size).json()["accepted"] for size in (30, 1, 1)] == [30, 1, 1]


def test_snapshots_with_equal_times_keep_the_order_of_their_batch_and_can_be_sent_again(store):
    def record(effort, read):
        usage = {"input_tokens": 5, "cache_read_tokens": read, "cache_write_tokens": 9_000 - read}
        return {"time": 1_800_000_000, "tags": {"conversation": "c"}, "dimensions": {"effort": effort}, "usage": usage}

    batch = [record("high", 9_000), record("high", 9_000), record("low", 0)]
    assert [post(store, "snapshots", batch).json()["accepted"] for _ in range(2)] == [3, 0]
    judge_all(store)
    assert [row.cause for row in rows(store, tables.findings)] == ["settings_changed"]


def test_a_collector_at_none_keeps_no_free_text_from_a_sender_that_sends_it(open_store, database_url):
    store = open_store(database_url, content="none")
    snapshot = read(CHAT, {"web_search_options": {"user_location": {"city": "Lyon"}}})
    assert post(store, "snapshots", b"[%b]" % EnvelopeEncoder("prompts").pack(snapshot)).json()["accepted"] == 1
    assert "Lyon" not in str(stored_snapshots(store))
