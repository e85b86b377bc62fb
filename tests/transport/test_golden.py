"""The wire format against what version 0.1.0 sent, so that hooks and collectors can be upgraded in any order."""

import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from cacheblame.model.snapshot import digest, digest_key
from cacheblame.parsing.masking import mask
from cacheblame_collector.app import create_app
from cacheblame_collector.detection.worker import judge_all
from tests.support import golden_application
from tests.support.stored import stored_snapshots

POSTS = [json.loads(line) for line in Path(__file__).with_name("released_posts.jsonl").read_bytes().splitlines()]
ENVELOPES = [post["record"] for post in POSTS if post["path"] == "/api/v1/snapshots"]
EVENTS = [post["record"] for post in POSTS if post["path"] == "/api/v1/budget-events"]
FROM_THE_CLOCK = {"time", "time_us", "duration_ms"}


def changes(released, current, path=""):
    """Where `current` lacks or alters something of `released`. New keys and new last elements are no change."""
    if isinstance(released, dict) and isinstance(current, dict):
        for name, value in released.items():
            if name not in current or (name in FROM_THE_CLOCK and type(value) is not type(current[name])):
                yield f"{path}.{name}"
            elif name not in FROM_THE_CLOCK:
                yield from changes(value, current[name], f"{path}.{name}")
    elif isinstance(released, list) and isinstance(current, list) and len(current) >= len(released):
        for index, value in enumerate(released):
            yield from changes(value, current[index], f"{path}[{index}]")
    elif released != current:
        yield path


def prompt_texts(envelope):
    return set(envelope.get("texts", ())) - {str(digest_key(envelope["snapshot"].get("call_site")))}


def with_additions(envelope):
    """As a later hook might send it, with something unknown in each place that the format may grow."""
    snapshot = envelope["snapshot"]
    snapshot = snapshot | {"later": [1], "usage": snapshot["usage"] | {"later_tokens": 1}}
    nodes = [[parent, blocks, "later"] for parent, blocks in envelope.get("nodes", [])]
    return envelope | {"later": {"a": 1}, "snapshot": snapshot, "nodes": nodes}


def test_the_hook_sends_all_that_the_release_sent(scripted_collector):
    golden_application.run(scripted_collector.url)
    records = [record for post in scripted_collector.posts for record in json.loads(post.body)]
    envelopes = [record for record in records if "format" in record]
    assert (len(envelopes), len(scripted_collector.events)) == (len(ENVELOPES), len(EVENTS))
    assert list(changes(ENVELOPES, envelopes)) == []
    assert list(changes(EVENTS, scripted_collector.events)) == []
    # Prompt text is the one thing that may not grow: the content setting promises what leaves the process.
    assert list(map(prompt_texts, envelopes)) == list(map(prompt_texts, ENVELOPES))


@pytest.mark.parametrize("envelopes", [ENVELOPES, list(map(with_additions, ENVELOPES))], ids=["released", "later"])
def test_the_collector_accepts_other_versions_whole(envelopes, service):
    for path, records in (("snapshots", envelopes), ("budget-events", EVENTS)):
        receipt = service.http.post(f"/api/v1/{path}", json=records).json()
        assert (receipt["accepted"], receipt["rejected"], receipt["missing"]) == (len(records), [], [])
    service.settle()

    summary = service.get("/api/v1/summary", project="shop")
    counts = [summary[name] for name in ("requests", "input_tokens", "cache_read_tokens", "cache_write_tokens")]
    assert counts == [6, 100, 9_000, 27_400]
    causes = {finding["request_id"]: finding["cause"] for finding in service.get("/api/v1/findings")["items"]}
    assert causes["reply_3"] == "system_changed"
    assert "+It is noon.\n" in service.http.get("/api/v1/findings/reply_3/diff").text
    kinds = {event["kind"] for event in service.get("/api/v1/budget-events")["items"]}
    assert kinds == {"tool_result_persisted", "tool_result_oversized", "compaction"}


def test_the_collector_masks_the_personal_data_that_the_release_sends(sqlite_store):
    line, dimension = "It is noon for ann@example.com, who pays with 4111 1111 1111 1111.", {"to": "ann@example.com"}
    envelopes = json.loads(json.dumps(ENVELOPES).replace("It is noon.", line))
    for envelope in envelopes:
        envelope["snapshot"]["settings"]["effort"] = dimension
    api = TestClient(create_app(sqlite_store), base_url="http://127.0.0.1")
    api.post("/api/v1/snapshots", json=envelopes)
    judge_all(sqlite_store)

    assert mask(line).count("[masked:") == 2
    assert f"+{mask(line)}\n" in api.get("/api/v1/findings/reply_3/diff").text
    assert {snapshot.settings["effort"] for _, snapshot in stored_snapshots(sqlite_store)} == {digest(dimension)}
