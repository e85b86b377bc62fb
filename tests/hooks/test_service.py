"""From a real SDK to a real collector."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import zstandard
from click.testing import CliRunner

import cacheblame
from cacheblame.client import client as hook
from cacheblame.model.events import BudgetEvent
from cacheblame.transport.http import Collector
from cacheblame_cli.main import main
from cacheblame_cli.storage import open_store
from cacheblame_collector.access.keys import Keyring
from tests.support.sdks import KEY, anthropic_client, messages, openai_client
from tests.support.service import wait_for

RULES = "".join(f"Rule {number}: answer plainly.\n" for number in range(600))
TURNS = [f"Private remark number {number} about zebras." for number in range(9)]
PASTED_KEY = "sk-ant-api03-" + "Ab1" * 30


def doctor(url, *arguments):
    return CliRunner().invoke(main, ["doctor", "--url", url, *arguments])


def everything_stored(database):
    """The files' bytes, and each compressed value in them as well."""
    stored = b"".join(path.read_bytes() for path in Path(database).parent.glob(f"{Path(database).name}*"))
    with closing(sqlite3.connect(database)) as connection:
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for row in connection.execute(f'SELECT * FROM "{table}"'):
                stored += b"".join(unpacked(value) for value in row if isinstance(value, bytes))
    return stored


def unpacked(value):
    if not value.startswith(zstandard.FRAME_HEADER):
        return value
    # Blanks stand in for the store's dictionaries, which hold only field names.
    blanks = zstandard.ZstdCompressionDict(bytes(2**16), dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    return zstandard.ZstdDecompressor(dict_data=blanks).decompress(value)


def test_an_edited_system_prompt_is_found_with_its_line_and_nothing_private_is_stored(provider, service):
    client = cacheblame.watch(anthropic_client(provider.url), url=service.url)
    system = f"{RULES}Use {PASTED_KEY} for the API.\n"
    messages(client, system, TURNS[:1])
    list(messages(client, system, TURNS[:3], stream=True))
    broken = messages(client, system.replace("Rule 13: answer plainly", "Rule 13: answer in verse"), TURNS[:5])
    assert cacheblame.flush(30)
    service.settle()

    [finding] = service.get("/api/v1/findings")["items"]
    assert (finding["request_id"], finding["cause"]) == (broken.id, "system_changed")
    assert finding["location"].endswith("line 14")
    diff = service.http.get(f"/api/v1/findings/{broken.id}/diff").text.splitlines()
    assert {"-Rule 13: answer plainly.", "+Rule 13: answer in verse."} <= set(diff)
    stored = everything_stored(service.database)
    assert b"answer in verse" in stored
    assert [secret for secret in ("zebras", KEY, PASTED_KEY) if secret.encode() in stored] == []


def test_calls_made_while_the_collector_is_down_a_compaction_and_an_event_all_arrive(provider, service):
    client = cacheblame.watch(anthropic_client(provider.url), url=service.url, project="shop")
    with cacheblame.context(conversation="a"):
        messages(client, RULES, TURNS[:7])
        assert cacheblame.flush(30)
        service.kill()
        cacheblame.notify_compaction("microcompact")
        messages(client, RULES, [*TURNS[:2], "(cleared)", *TURNS[3:]])
        hook.report_event(BudgetEvent(kind="memory_extraction"))
    assert not cacheblame.flush(0.1)
    service.start()
    assert cacheblame.flush(30)
    service.settle()

    assert [finding["cause"] for finding in service.get("/api/v1/findings")["items"]] == ["compacted"]
    events = service.get("/api/v1/budget-events", project="shop")["items"]
    assert {(each["kind"], each["level"]) for each in events} == {
        ("compaction", "microcompact"),
        ("memory_extraction", None),
    }


def test_doctor_says_what_was_seen_and_lost_and_whether_the_key_works(provider, service):
    assert "nothing yet" in doctor(service.url).output
    messages(cacheblame.watch(anthropic_client(provider.url), url=service.url, project="[red]shop"))
    assert cacheblame.flush(30)
    Collector(service.url).post("/api/v1/drops", {"project": "shop", "counts": {"queue_full": 3}})
    service.http.post("/api/v1/snapshots", json=[{"usage": "none"}])
    service.settle()

    report = doctor(service.url)
    assert report.exit_code == 0
    assert "[red]shop: 1 request" in report.output
    assert "3 in shop" in report.output
    assert "queue_full (the collector was unreachable" in report.output
    assert json.loads(doctor(service.url, "--json").stdout)["status"]["rejected"][0]["count"] == 1

    with open_store(service.database) as store:
        _, key = Keyring(store).create("ingest", "shop")
    wait_for(lambda: "accepted: ingest, project shop" in doctor(service.url, "--key", key).output)
    refused = doctor(service.url, "--key", "wrong", "--json")
    assert refused.exit_code == 1
    assert json.loads(refused.stdout).items() >= {"reachable": True, "key_accepted": False}.items()


def test_doctor_names_calls_without_usage_exchanges_passed_over_and_a_key_that_can_only_read(provider, service):
    client = cacheblame.watch(openai_client(provider.url), url=service.url)
    list(client.chat.completions.create(model="gpt-5", messages=[{"role": "user", "content": "Hi"}], stream=True))
    assert cacheblame.flush(30)
    receipt = service.http.post("/api/v1/exchanges", json=[{"url": "https://a.test/v1/chat", "request": {}}]).json()
    assert receipt["passed_over"] == 1
    chat = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}
    exchange = {"url": "https://a.test/v1/chat/completions", "request": chat, "response": {"id": "posted"}}
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", "gen_ai.response.id": "traced"}
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "startTimeUnixNano": "1799000000000000000"}
    span["attributes"] = [{"key": name, "value": {"stringValue": text}} for name, text in attributes.items()]
    service.http.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).raise_for_status()
    for _ in range(2):  # a repeat counts once
        service.http.post("/api/v1/exchanges", json=[exchange]).raise_for_status()
    service.settle()
    with open_store(service.database) as store:
        _, key = Keyring(store).create("read", None)
    wait_for(lambda: "accepted: read" in doctor(service.url, "--key", key).output)
    messages(cacheblame.watch(anthropic_client(provider.url), url=service.url, key=key))
    assert cacheblame.flush(30)

    report = doctor(service.url, "--key", key)
    lines = {line[:20].strip(): line[20:].strip() for line in report.output.splitlines()}
    assert (report.exit_code, cacheblame.dropped(), lines["Dropped by senders"]) == (1, {"refused": 1}, "none")
    assert "can only read" in lines["Key"]
    assert lines["Refused"].startswith("1 POST ")
    assert lines["Sent without usage"].startswith("3 in default ")
    assert "the URL is not that of a model call" in lines["Passed over"]


def test_doctor_fails_when_no_collector_answers(no_collector, provider):
    for url, problem in [(no_collector, "No answer"), (provider.url, "not a cacheblame"), ("nowhere", "not valid")]:
        report = doctor(url)
        assert report.exit_code == 1
        assert problem in report.output
