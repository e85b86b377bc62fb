"""Retention, deletion, pricing again and backup."""

import json
import stat

import pytest
from click.testing import CliRunner
from pytest import approx

from cacheblame.parsing.times import DAY_US, rfc3339
from cacheblame.transport.envelope import EnvelopeEncoder
from cacheblame_cli.main import main
from cacheblame_collector.db import tables
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.sqlite import empty_log
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.maintenance import deletion, retention
from cacheblame_collector.maintenance.deletion import delete_conversation
from cacheblame_collector.maintenance.retention import prune
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.releases import releases
from cacheblame_detector.diff.unified import unified_text
from tests.support.messy import messy_calls, plain
from tests.support.operating import client_of, send, talk
from tests.support.scenes import Scene
from tests.support.stored import (
    assert_nothing_dangles,
    assert_totals_equal_rows,
    deliver,
    everything,
    rows,
    stored_findings,
    take,
    text_ids,
)

FOR_EVER = 2**60


def prune_all(store, before_us):
    while prune(store, before_us):
        pass


def lasting(store):
    rollups = (tables.usage_rollups, tables.loss_rollups, tables.event_rollups)
    days = [[row for row in rows(store, table) if row.span_us == DAY_US] for table in rollups]
    incidents = rows(store, tables.incidents)
    return days, [(row.findings, row.lost_usd, row.first_seen_us, row.last_seen_us, row.location) for row in incidents]


def without_diffs(findings):
    return [finding.with_diff(()) for finding in findings]


def customer_in_the_prompt():
    scene = Scene()
    agent = scene.agent(conversation="private")
    agent.system += "\nThe customer is Rumpelstiltskin."
    agent.run(1)
    agent.system, agent.tags = agent.system.replace("Rumpelstiltskin", "another"), {"conversation": "fork"}
    agent.step()
    return scene.snapshots()


def database(location, *arguments, **options):
    return CliRunner().invoke(main, ["database", *map(str, arguments), "--database", str(location)], **options)


def test_retention_keeps_totals_and_damages_no_request_that_stays(open_store, database_url, monkeypatch):
    monkeypatch.setattr(retention, "_STEP", 7)
    store, calls = open_store(database_url, "all"), messy_calls(2)
    take(store, calls)
    before, findings = lasting(store), stored_findings(store)
    cutoff_us = max(row.time_us for row in rows(store, tables.findings) if row.cause != "expired")
    prune_all(store, cutoff_us)
    staying = {call.id for call in calls if call.time_us >= cutoff_us}
    assert {row.id for row in rows(store, tables.requests)} == staying
    assert (
        without_diffs(stored_findings(store))
        == without_diffs(each for each in findings if each.request_id in staying)
        != []
    )
    assert_nothing_dangles(store)
    prune_all(store, FOR_EVER)
    assert {name for name in everything(store) if "rollups" not in name} == {"projects", "incidents", "label_values"}
    assert len(take(store, calls).rejected) == len(calls)
    assert lasting(store) == before


def test_a_request_is_not_pruned_before_it_is_judged(sqlite_store):
    ingest(sqlite_store, [plain(0)])
    assert prune(sqlite_store, FOR_EVER) == 0


def test_what_another_collector_has_pruned_is_missing_although_it_is_in_memory(open_store, database_url):
    store, other, scene, encoder = (
        open_store(database_url),
        open_store(database_url),
        Scene(),
        EnvelopeEncoder("prompts"),
    )
    scene.agent().run(1)
    first, second = scene.snapshots()
    deliver(store, encoder, [first])
    take(other, [])
    prune_all(other, FOR_EVER)
    assert deliver(store, encoder, [second]).missing == [0]
    encoder.forget()
    assert deliver(store, encoder, [second]).accepted == 1
    assert_nothing_dangles(store)


def test_a_text_that_was_lost_is_missing_and_one_sent_later_is_added(store):
    scene, encoder = Scene(), EnvelopeEncoder("prompts")
    agent = scene.agent()
    agent.send()
    agent.tools.reverse()
    agent.system += "!"
    agent.messages[0]["content"][0]["text"] = "Another task."
    agent.send()
    first, second = scene.snapshots()
    encoder.pack(first)  # in a batch that never came
    assert deliver(store, encoder, [second]).missing == [0]
    assert deliver(store, EnvelopeEncoder("none"), [second]).accepted == 1
    assert text_ids(store) == set()
    assert deliver(store, EnvelopeEncoder("prompts"), [second]).duplicates == 1
    assert len(text_ids(store)) == 9
    assert_nothing_dangles(store)


def test_deleting_a_project_leaves_nothing_of_it_and_all_of_the_others(store, database_url):
    take(store, [*messy_calls(2), plain(99, project="other")])
    others = {name: [row for row in found if row.project == "other"] for name, found in everything(store).items()}
    assert database(database_url, "delete", "--project", "default", input="n\n").exit_code == 1
    assert database(database_url, "delete", "--project", "default", "--yes").exit_code == 0
    assert everything(store) == {name: found for name, found in others.items() if found}
    assert "there is no project" in database(database_url, "delete", "--project", "default", "--yes").stderr


def test_a_deleted_conversation_leaves_no_trace_in_the_files(sqlite_store):
    take(sqlite_store, [plain(0, conversation="private-matter"), plain(1)])
    result = database(
        sqlite_store, "delete", "--project", "default", "--conversation", "private-matter", "--yes", "--json"
    )
    assert json.loads(result.stdout) == {"deleted_requests": 1, "erased": True}
    assert not any(b"private-matter" in file.read_bytes() for file in sqlite_store.path.parent.glob("only.db*"))


def test_deleting_says_so_only_once_no_reader_keeps_the_text_and_holds_up_no_writer(sqlite_store, monkeypatch):
    def in_the_files():
        return any(b"private-matter" in file.read_bytes() for file in sqlite_store.path.parent.glob("only.db*"))

    monkeypatch.setattr(deletion, "_ERASE_SECONDS", 0.3)
    take(sqlite_store, [plain(0, conversation="private-matter"), plain(1)])
    with sqlite_store.read() as reader:
        reader.exec_driver_sql("SELECT count(*) FROM requests")
        result = database(sqlite_store, "delete", "--project", "default", "--conversation", "private-matter", "--yes")
        assert (result.exit_code, in_the_files()) == (1, True)
        assert "Deleted" not in result.stdout and "still in the database's files" in result.stdout
        assert take(sqlite_store, [plain(2)]).accepted == 1
    assert empty_log(sqlite_store.path)
    assert not in_the_files()


@pytest.mark.parametrize("pruned", [2, 3], ids=["of a finding", "of an incident"])
def test_text_goes_with_retention_and_the_place_stays(store, pruned):
    def diff():
        with store.read() as connection:
            [incident] = rows(store, tables.incidents)
            return unified_text(Loader(connection, "default").incident_diff(incident.id))

    take(store, snapshots := customer_in_the_prompt())
    assert "Rumpelstiltskin" in diff()
    prune_all(store, snapshots[pruned - 1].time_us + 1)
    assert "Rumpelstiltskin" not in diff() + str(everything(store))
    assert "system[0]" in diff()
    delete_conversation(store, "default", "private")
    assert "private" not in str(everything(store))


def test_rollups_level_off_under_retention_and_totals_of_any_period_stay(store):
    hour, client = 3_600, client_of(store)
    sizes = []
    for month in range(3):
        times = range(month * 720 * hour + 77, (month + 1) * 720 * hour, 3 * hour)
        send(client, [talk(f"at-{time}", 1, start=time, release=f"r{month}")[0] for time in times])
        judge_all(store)
        prune_all(store, (times[-1] - 24 * hour) * 10**6)
        sizes.append(sum(row.span_us != DAY_US for row in rows(store, tables.usage_rollups)))
    assert sizes[0] == sizes[1] == sizes[2]

    def requests(**period):
        return client.get("/api/v1/summary", params=period).json()["requests"]

    assert requests() == 720
    for day in (3, 80, 87):  # where days, three hours and quarters of an hour are left
        cut = rfc3339((day * 24 * hour + 7 * hour + 1_000) * 10**6)
        assert requests(until=cut) + requests(since=cut) == 720
        assert requests(until=cut) == 8 * day + (8 if day == 3 else 3)
    assert [each.release for each in releases(store, Filter())] == ["r0", "r1", "r2"]


def test_requests_and_findings_are_priced_once_the_price_is_known(store, database_url, tmp_path):
    take(store, [plain(0, 9_000, model="own"), plain(1, 0, 9_000, model="own", system="Be long.")])
    assert stored_findings(store)[0].lost_usd is None
    (prices := tmp_path / "prices.toml").write_text("[own]\ninput = 10\noutput = 0\ncache_read = 1\n")
    assert json.loads(database(database_url, "reprice", "--prices", prices, "--json").stdout) == {
        "repriced_requests": 2
    }
    assert json.loads(database(database_url, "reprice", "--json").stdout) == {"repriced_requests": 0}
    assert [row.cost_usd for row in rows(store, tables.requests)] == approx([0.00905, 0.09005])
    assert stored_findings(store)[0].lost_usd == approx(0.081)
    assert_totals_equal_rows(store)


def test_a_backup_is_whole_private_and_replaces_nothing(sqlite_store, open_store, tmp_path):
    take(sqlite_store, messy_calls(2))
    copy = tmp_path / "copy.db"
    assert database(sqlite_store, "backup", copy).exit_code == 0
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert everything(open_store(copy)) == everything(sqlite_store)
    assert "exists" in database(sqlite_store, "backup", sqlite_store.path).stderr
    assert "cannot write" in database(sqlite_store, "backup", tmp_path / "absent" / "copy.db").stderr
