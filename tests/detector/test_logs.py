"""What the counts and events of a coding agent's log show about a miss, and what they do not."""

import pytest

from cacheblame.files import read_paths
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.support.agent_logs import Rollout, Transcript, tool_use


@pytest.fixture
def findings_of(tmp_path):
    def judge(log):
        [reading] = read_paths([log.save(tmp_path / "log.jsonl")], "none")
        return analyze(reading.snapshots, Detector()).findings

    return judge


def codex_loop(*counts):
    """One turn. Each count is a prompt and its read, and each tool result has 12,000 characters."""
    log = Rollout()
    log.turn()
    for number, (prompt, read) in enumerate(counts):
        log.call(f"call_{number}")
        log.count(prompt, read)
        log.result(f"call_{number}", "x" * 12_000)
    return log


WARM = [(10_000, 0), (13_000, 9_984), (16_000, 12_928), (19_000, 16_000)]


def test_a_miss_inside_a_codex_tool_loop_whose_prompt_only_grew_is_the_providers(findings_of):
    [finding] = findings_of(codex_loop(*WARM, (22_000, 12_928)))
    assert (finding.cause, finding.owner) == ("provider_miss", "provider")
    assert "3 requests before this one" in " ".join(finding.evidence)
    assert "prompt_cache_key" not in finding.fix


def test_growth_that_the_log_does_not_account_for_leaves_the_miss_unexplained(findings_of):
    [finding] = findings_of(codex_loop(*WARM, (30_000, 0)))
    assert finding.cause == "unexplained"
    assert "The prompt grew by 11,000 tokens." in finding.evidence


@pytest.mark.parametrize(
    ("prompt", "read", "cause"),
    [(18_500, 4_096, "messages_changed"), (19_200, 9_984, "messages_changed"), (19_200, 4_096, "unexplained")],
    ids=["shrank", "read to the start of the turn", "neither"],
)
def test_a_miss_when_the_user_speaks_needs_a_sign_that_reasoning_was_dropped(findings_of, prompt, read, cause):
    log = codex_loop(*WARM)
    log.turn()
    log.answer(prompt, read)
    assert [finding.cause for finding in findings_of(log)] == [cause]


def claude_loop(**common):
    log = Transcript(**common)
    log.user()
    for number in range(5):
        read = 15_000 + 5_000 * number
        log.answer(f"msg_{number}", read, 5_000, part=tool_use(f"call_{number}"))
        log.result(f"call_{number}", "x" * 20_000)
    return log


@pytest.mark.parametrize(
    ("read", "write", "cause", "held"),
    [
        (25_000, 20_000, "messages_changed", "up to the end of msg_1, 4 requests before"),
        (15_000, 20_000, "messages_changed", "only the start of the prompt"),
        (15_000, 30_000, "unexplained", "only the start of the prompt"),
        (35_000, 10_000, "unexplained", "up to the end of msg_3, 2 requests before"),
        (0, 35_000, "unexplained", "held nothing"),
    ],
    ids=["older entry", "shrank", "grew", "only the newest entry", "shrank with nothing read"],
)
def test_a_miss_in_claude_code_says_how_far_the_cache_held(findings_of, read, write, cause, held):
    log = claude_loop()
    log.answer("msg_missed", read, write)
    [finding] = findings_of(log)
    assert (finding.cause, held in " ".join(finding.evidence)) == (cause, True)


@pytest.mark.parametrize(("read", "cause"), [(15_000, "tools_changed"), (25_000, "messages_changed")])
def test_a_change_of_tools_in_the_log_is_not_blamed_when_the_tools_were_read(findings_of, read, cause):
    log = claude_loop()
    log.row("attachment", attachment={"type": "deferred_tools_delta"})
    log.answer("msg_missed", read, 45_000 - read)
    assert [finding.cause for finding in findings_of(log)] == [cause]


@pytest.mark.parametrize(
    ("thinking", "cause"),
    [({"thinkingMetadata": {"maxThinkingTokens": 31_999}}, "settings_changed"), ({}, "unexplained")],
)
def test_a_skill_replaces_the_thinking_setting_in_the_versions_that_log_one(findings_of, thinking, cause):
    log = claude_loop(**thinking)
    log.answer("msg_5", 40_000, 5_000, part=tool_use("call_5", "Skill"))
    log.result("call_5", "Launching skill: review")
    log.answer("msg_starts", 15_000, 31_000)
    for name in ("msg_ends", "msg_later"):
        log.user()
        log.answer(name, 15_000, 31_000)
    assert [finding.cause for finding in findings_of(log)] == [cause, cause, "unexplained"]


@pytest.mark.parametrize(("agent", "habit"), [({}, "ENABLE_PROMPT_CACHING_1H=1"), ({"agentId": "a1"}, "your approval")])
def test_the_fix_is_a_habit_or_a_setting(findings_of, agent, habit):
    log = claude_loop(**agent)
    log.wait(900).user()
    log.answer("msg_late", 0, 45_000)
    [finding] = findings_of(log)
    assert (finding.cause, habit in finding.fix) == ("expired", True)


@pytest.mark.parametrize(
    ("pause", "missed", "cause"),
    [(900, 3, "expired"), (900, 2, "expired"), (60, 3, "unexplained"), (60, 2, "unexplained")],
)
def test_rows_copied_on_resuming_show_a_pause_by_the_times_of_the_prompts(findings_of, pause, missed, cause):
    log, copied = Transcript(version="1.0.120"), {"timestamp": "2026-06-01T12:00:00.000Z"}
    for number in range(4):
        if number in (1, 3):
            log.wait(pause if number == 3 else 0).user()
        else:
            log.result("call", "Done.", **copied)
        cached = 20_000 + 1_000 * number
        log.answer(f"msg_{number}", *((0, cached + 1_000) if number == missed else (cached, 1_000)), **copied)
    assert [(finding.request_id, finding.cause) for finding in findings_of(log)] == [(f"msg_{missed}", cause)]
