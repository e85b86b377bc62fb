from datetime import timedelta

import pytest

from cacheblame.model.snapshot import Usage
from tests.support.agent_logs import START, Rollout, microseconds
from tests.support.captures import analyzed, snapshots_in


@pytest.fixture
def read(tmp_path):
    return lambda log: snapshots_in(log.save(tmp_path / "rollout.jsonl"))


def two_turns(name="parent", **options):
    log = Rollout(name, **options)
    for prompt, cached in [(10_000, 0), (11_000, 9_984)]:
        log.turn()
        log.answer(prompt, cached)
    return log


def test_a_token_count_is_a_request_with_the_model_and_effort_of_its_turn(read):
    log = Rollout()
    log.turn(effort="high")
    log.answer(10_000, 4_096)
    log.turn("gpt-5.5", effort="low")
    log.answer(11_000, 0)
    first, second = read(log)
    assert first.usage == Usage(5_904, 4_096, None, 20)
    assert (first.time_us, first.duration_ms) == (microseconds(START + timedelta(seconds=5)), 2_000)
    assert (first.api, first.context_window) == ("openai-responses", 258_400)
    assert first.tags == {"source": "codex", "conversation": log.id, "release": "0.140.0"}
    assert (second.model, second.settings, second.parent_id) == ("gpt-5.5", {"effort": "low"}, first.id)


def test_repeated_empty_and_absent_counts_are_no_requests(read):
    log = two_turns()
    log.rows.append(log.rows[-1])
    log.row("event_msg", type="token_count", info=None)
    log.count(0, 0, output=5)
    assert len(read(log)) == 2


@pytest.mark.parametrize("counted_first", [True, False])
def test_a_result_belongs_to_the_next_request_on_either_side_of_the_count(read, counted_first):
    log = Rollout()
    log.turn()
    log.call("c1", "exec_command")
    steps = [lambda: log.count(10_000, 0), lambda: log.result("c1", "x" * 90)]
    for step in steps if counted_first else reversed(steps):
        step()
    answered = log.now
    log.answer(11_000, 9_984)
    first, second = read(log)
    assert first.messages.count == 0
    assert [(block.name, block.text_length) for block in second.messages.all_blocks()] == [("exec_command", 90)]
    assert second.time_us == microseconds(answered)


def test_an_interrupted_response_does_not_date_the_next_request(read):
    log = two_turns()
    log.turn()
    log.call("c1")
    log.wait(3_600).turn()
    prompted = log.now
    log.answer(12_000, 0)
    assert read(log)[-1].time_us == microseconds(prompted)


def test_a_compaction_marks_the_next_request(read):
    log = two_turns()
    log.row("compacted", message="")
    for _ in range(2):
        log.turn()
        log.answer(3_000, 0)
    assert [snapshot.compacted for snapshot in read(log)] == [False, False, True, False]


@pytest.mark.parametrize("dated", [True, False], ids=["turn ids", "no turn ids"])
@pytest.mark.parametrize("restamp", [True, False], ids=["new times", "original times"])
@pytest.mark.parametrize("skipped", [0, 1], ids=["with the parent's head", "without it"])
@pytest.mark.parametrize("kind", ["fork", "subagent"])
def test_what_a_child_replays_is_not_counted(read, dated, restamp, skipped, kind):
    parent = two_turns(dated=dated)
    spawn = {"source": {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}}
    meta = {"forked_from_id": parent.id} if kind == "fork" else spawn
    child = Rollout("child", parent.wait(60).now, dated=dated, **meta)
    child.replay(parent.rows[skipped:], parent.totals, restamp=restamp)
    child.turn()
    child.rows.append(parent.rows[-1] | {"timestamp": child.stamp()})
    child.answer(12_000, 128)
    [own] = read(child)
    assert (own.usage.cache_read_tokens, own.parent_id) == (128, read(parent)[-1].id)
    names = (own.tags["conversation"], own.tags.get("agent"))
    assert names == ((child.id, None) if kind == "fork" else (parent.id, child.id))


def test_a_fork_of_a_fork_counts_only_its_own_requests(read):
    log = two_turns()
    for name in ("child", "grandchild"):
        parent, log = log, Rollout(name, log.wait(60).now, forked_from_id=log.id)
        log.replay(parent.rows, parent.totals)
        log.turn()
        log.answer(12_000, 128)
    assert [snapshot.tags["conversation"] for snapshot in read(log)] == [log.id]


def test_sessions_with_the_same_counts_in_one_file_are_all_counted(tmp_path):
    log = two_turns("one")
    log.rows += two_turns("other").rows
    assert analyzed(log.save(tmp_path / "joined.jsonl"))["summary"]["requests"] == 4


@pytest.mark.parametrize("dated", [True, False])
def test_ids_stay_the_same_as_a_log_grows(read, dated):
    log = two_turns(dated=dated)
    before = read(log)
    log.rows.append(log.rows[0])  # as on resuming
    log.turn()
    log.answer(12_000, 10_880)
    *earlier, latest = read(log)
    assert (earlier, latest.parent_id) == (before, before[-1].id)


def test_running_totals_alone_give_the_same_requests(read):
    log = two_turns()
    expected = [snapshot.usage for snapshot in read(log)]
    for row in log.rows:
        row["payload"].get("info", {}).pop("last_token_usage", None)
    assert [snapshot.usage for snapshot in read(log)] == expected


def test_a_compaction_on_the_server_is_a_request_and_a_usage_record_names_its_response(read):
    log = Rollout()
    log.turn()
    log.row(
        "token_usage_record",
        response_id="resp_a",
        usage={"input_tokens": 9, "cached_input_tokens": 0, "output_tokens": 20},
    )
    log.answer(9, 0)
    log.row("token_usage_record", response_id="resp_b", usage={"input_tokens": 50, "cached_input_tokens": 8})
    log.row("compacted", compaction_response_id="resp_b")
    log.answer(5, 0)
    first, compaction, after = read(log)
    assert (first.provider_request_id, compaction.id, compaction.usage) == ("resp_a", "resp_b", Usage(42, 8))
    assert (compaction.compacted, after.compacted, after.parent_id) == (False, True, "resp_b")


def test_fast_mode_is_the_priority_tier_until_it_is_switched_off(read):
    log = Rollout(model_provider="azure")
    for tier in ("priority", None):
        log.row("event_msg", type="thread_settings_applied", thread_settings={"service_tier": tier})
        log.turn()
        log.answer(10_000, 0)
    assert [(each.seller, each.scope["service_tier"]) for each in read(log)] == [
        ("azure", "priority"),
        ("azure", "default"),
    ]
