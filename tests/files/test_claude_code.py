from datetime import timedelta

import pytest

from cacheblame.model.snapshot import Usage
from tests.support.agent_logs import START, Transcript, microseconds, tool_use
from tests.support.captures import analyzed, snapshots_in


@pytest.fixture
def log():
    transcript = Transcript()
    transcript.user()
    return transcript


@pytest.fixture
def read(tmp_path):
    return lambda log: {snapshot.id: snapshot for snapshot in snapshots_in(log.save(tmp_path / "log.jsonl"))}


def test_the_rows_of_a_response_are_one_request_with_its_highest_output(log, read):
    log.answer("a", 100, 50, output=2, part=tool_use("t1"))
    log.result("t1", "one")
    log.answer("a", 100, 50, output=300, part=tool_use("t2"))
    log.answer("a", 100, 50, output=7)
    [snapshot] = read(log).values()
    assert snapshot.usage == Usage(3, 100, 50, 300)
    assert (snapshot.time_us, snapshot.duration_ms) == (microseconds(START + timedelta(seconds=1)), 4_000)
    assert (snapshot.api, snapshot.provider_request_id, snapshot.partial) == ("anthropic", "req_a", True)
    assert snapshot.tags == {"source": "claude-code", "conversation": "session-1", "release": "2.1.200"}


def test_a_conversation_copied_into_several_files_counts_once(log, tmp_path):
    log.answer("a", 0, 500, output=1)
    log.save(tmp_path / "early.jsonl")
    log.answer("a", 0, 500, output=40)
    log.user()
    log.answer("b", 500, 10, output=2)
    log.save(tmp_path / "late.jsonl")
    summary = analyzed(tmp_path)["summary"]
    assert (summary["requests"], summary["output_tokens"]) == (2, 42)


def test_the_chain_passes_through_synthetic_bookkeeping_and_missing_rows(log, read):
    log.answer("a")
    log.answer("error", message={"model": "<synthetic>"})
    log.row("progress", data={"message": {"message": {"id": "nested", "usage": {"input_tokens": 9}}}})
    log.row("from-a-later-version", message="not an object")
    log.user()
    log.answer("b")
    log.tip = "a row that was never written"
    log.user()
    log.answer("c")
    assert {name: snapshot.parent_id for name, snapshot in read(log).items()} == {"a": "", "b": "a", "c": "b"}


def test_a_rewind_continues_the_response_that_it_went_back_to(log, read):
    kept = log.answer("a")
    log.user()
    log.answer("b")
    log.tip = kept
    log.user()
    log.answer("c")
    assert (read(log)["c"].parent_id, read(log)["c"].hints) == ("a", ("user_turn", "rewind"))


def test_interleaved_sidechains_without_ids_are_kept_apart(log, read):
    tips = {"main": log.answer("main0"), "x": None, "y": None}
    for turn in (1, 2):
        for name in tips:
            log.tip = tips[name]
            log.user(isSidechain=name != "main")
            tips[name] = log.answer(f"{name}{turn}", isSidechain=name != "main")
    snapshots = read(log)
    assert [snapshots[name].parent_id for name in ("main2", "x1", "x2", "y2")] == ["main1", "", "x1", "y1"]
    agents = {name: snapshot.tags.get("agent") for name, snapshot in snapshots.items()}
    assert agents["x1"] == agents["x2"] != agents["y1"] == agents["y2"] != agents["main2"] is None


def test_a_subagent_is_tagged_with_its_id(read):
    log = Transcript(isSidechain=True, agentId="agent-7")
    log.user()
    log.answer("a")
    assert read(log)["a"].tags.items() >= {"agent": "agent-7", "source": "claude-code/subagent"}.items()


def test_parallel_results_belong_to_the_next_request_though_only_one_is_on_its_chain(log, read):
    first = log.answer("a", part=tool_use("t1", "Read"))
    second = log.answer("a", part=tool_use("t2", "Grep"))
    log.tip = first
    log.result("t1", "é" * 70)
    log.tip = second
    log.result("t2", [{"type": "text", "text": "four"}, {"type": "image", "source": {"data": "A" * 999}}])
    log.answer("b")
    log.user()
    log.answer("c")
    snapshots = read(log)
    blocks = snapshots["b"].messages.all_blocks()
    assert [(block.name, block.text_length, block.media) for block in blocks] == [("Read", 70, 0), ("Grep", 4, 1)]
    assert snapshots["c"].messages.count == 0
    assert snapshots["b"].texts() == {}


@pytest.mark.parametrize(
    ("content", "kinds"),
    [
        ("x" * 50_000, []),
        ("x" * 50_001, ["tool_result_oversized"]),
        ("", ["tool_result_empty"]),
        ([{"type": "tool_reference", "tool_name": "Search"}], []),
        ("<persisted-output>\nOutput too large (70KB).", ["tool_result_persisted"]),
    ],
    ids=["at the limit", "over it", "empty", "a reference", "saved"],
)
def test_results_give_budget_events(log, tmp_path, content, kinds):
    log.answer("a", part=tool_use("t1"))
    log.result("t1", content)
    log.answer("b")
    events = analyzed(log.save(tmp_path / "log.jsonl"))["budget_events"]
    assert [(event["request_id"], event["tool"], event["kind"]) for event in events] == [
        ("b", "Bash", k) for k in kinds
    ]


def test_a_compaction_is_crossed_by_its_logical_parent_and_marks_one_request(log, read):
    last = log.answer("a")
    log.tip = None
    log.row("system", subtype="compact_boundary", logicalParentUuid=last)
    log.user("The summary.", isCompactSummary=True)
    log.answer("b")
    log.row("system", subtype="microcompact_boundary")
    log.answer("c")
    log.user()
    log.answer("d")
    facts = [(each.parent_id, each.compacted, each.compaction_level) for each in read(log).values()]
    assert facts[1:] == [("a", True, "autocompact"), ("b", True, "microcompact"), ("c", False, None)]


def test_hints_name_what_happened_since_the_previous_request(log, read):
    log.user(permissionMode="default")
    log.answer("a")
    log.row("attachment", attachment={"type": "deferred_tools_delta"})
    log.row("attachment", attachment={"type": "task_reminder"})
    log.user("<command-name>/model</command-name>", permissionMode="plan")
    log.row("system", subtype="api_error")
    log.answer("b", version="2.1.201")
    log.result("t", "text", permissionMode="plan")
    log.answer("c", version="2.1.201")
    snapshots = read(log)
    expected = {"deferred_tools_delta", "user_turn", "command_model", "permission_mode", "api_error", "version_change"}
    assert (set(snapshots["b"].hints), snapshots["c"].hints) == (expected, ())


def test_the_label_and_the_server_steps_of_any_row_are_kept(log, read):
    log.answer("a", part={"type": "server_tool_use", "id": "s1", "name": "web_search"})
    log.answer("a", message={"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}})
    log.answer("a")
    assert (read(log)["a"].summed, read(log)["a"].diagnosis) == (True, "tools_changed")


def test_settings_are_only_those_that_the_log_states(log, read):
    log.answer("old", usage={"speed": None})
    log.answer("new", usage={"speed": "fast"}, effort="low")
    assert [snapshot.settings for snapshot in read(log).values()] == [{}, {"fast_mode": True, "effort": "low"}]


def test_a_request_follows_its_parent_when_the_clock_runs_backwards(log, read):
    log.answer("a")
    log.wait(-600).user()
    log.answer("b")
    assert read(log)["a"].position < read(log)["b"].position


def test_times_that_a_resume_has_overwritten_are_marked(log, read):
    log.answer("a")
    log.user()
    log.answer("b")
    log.rows = [row | {"timestamp": log.stamp()} for row in log.rows]
    assert "time_rewritten" in read(log)["b"].hints


def test_rows_written_twice_change_nothing(log, read):
    log.answer("a", part=tool_use("t1"))
    log.result("t1", "text")
    log.answer("b")
    again = list(log.rows)
    log.user()
    log.answer("c")
    once = read(log)
    log.rows[len(again) : len(again)] = again
    assert read(log) == once


def test_a_log_without_times_or_links_is_read_in_its_order(log, read):
    log.answer("a")
    log.user()
    log.answer("b")
    log.rows = [{"type": row["type"], "message": row["message"]} for row in log.rows]
    first, second = read(log).values()
    assert second.parent_id == "a"
    assert first.untimed_capture == second.untimed_capture != 0
    assert first.position < second.position


def test_subagents_in_printed_output_are_kept_apart(log, read):
    for name, agent in [("a", None), ("b", "toolu_1"), ("c", None)]:
        log.answer(name)
        printed = {"type": "assistant", "message": log.rows[-1]["message"], "uuid": name}
        log.rows[-1] = printed | {"session_id": "printed", "parent_tool_use_id": agent}
    lineage = [(each.parent_id, each.tags["conversation"], each.tags.get("agent")) for each in read(log).values()]
    assert lineage == [("", "printed", None), ("", "printed", "toolu_1"), ("a", "printed", None)]


def test_responses_from_a_relay_that_gives_all_one_id_are_each_counted_once(tmp_path):
    for session, opening in [("one", 10_000), ("other", 20_000)]:
        log = Transcript(session)
        for turn in range(3):
            log.user()
            for output in (1, 50):
                log.answer(
                    "relay", turn and opening + 100 * turn - 100, 100 if turn else opening, output, requestId=None
                )
        log.save(tmp_path / f"{session}.jsonl")
    log.save(tmp_path / "copy.jsonl")
    report = analyzed(tmp_path)
    assert (report["summary"]["requests"], report["summary"]["output_tokens"], report["findings"]) == (6, 300, [])
