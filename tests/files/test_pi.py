from cacheblame.model.snapshot import Usage
from tests.support.captures import analyzed, save, snapshots_in

START_MS = 1_799_000_000_000
SESSION = {"type": "session", "id": "s1", "cwd": "/work/shop", "thinkingLevel": "off"}


def answer(second, read, write, *, stop="stop", **row):
    usage = {"input": 3 if read or write else 0, "output": 20, "cacheRead": read, "cacheWrite": write}
    message = {"role": "assistant", "api": "anthropic-messages", "provider": "anthropic", "model": "claude-opus-4-5"}
    message |= {"content": [], "usage": usage, "stopReason": stop, "timestamp": START_MS + second * 1_000}
    return {"type": "message", "timestamp": message["timestamp"] + 2_000, "message": message, **row}


def test_an_answer_is_a_request_unless_it_ended_before_any_usage(tmp_path):
    result = {"role": "toolResult", "toolCallId": "c1", "toolName": "bash", "content": [{"type": "text", "text": "ok"}]}
    rows = [SESSION, answer(0, 0, 9_000), {"type": "message", "message": result}, answer(5, 0, 0, stop="aborted")]
    first, second = snapshots_in(save(tmp_path / "log", [*rows, answer(9, 9_000, 50)]))
    assert (first.usage, first.time_us, first.duration_ms) == (Usage(3, 0, 9_000, 20), START_MS * 1_000, 2_000)
    assert (second.parent_id, second.hints, second.messages.blocks[0].name) == (first.id, ("interrupted",), "bash")
    assert second.tags == {"source": "pi", "conversation": "s1"}


def test_a_change_of_thinking_level_and_a_compaction_explain_their_misses(tmp_path):
    rows = [SESSION, answer(0, 0, 50_000), {"type": "thinking_level_change", "thinkingLevel": "high"}]
    rows += [answer(9, 0, 50_000), {"type": "compaction"}, answer(19, 0, 9_000)]
    findings = analyzed(save(tmp_path / "log", rows))["findings"]
    assert [finding["cause"] for finding in findings] == ["settings_changed", "compacted"]


def test_a_branch_continues_its_own_parent_and_a_fork_repeats_nothing(tmp_path):
    rows = [answer(0, 0, 9_000, id="a", parentId=None), answer(9, 9_000, 9_000, id="b", parentId="a")]
    save(tmp_path / "log", [SESSION, *rows, answer(19, 9_000, 50, id="c", parentId="a")])
    save(tmp_path / "fork", [SESSION | {"id": "s2"}, *rows])
    report = analyzed(tmp_path)
    assert (report["summary"]["requests"], report["findings"]) == (3, [])
