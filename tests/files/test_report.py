"""The report of `analyze` for someone who uses a coding agent."""

import json
import time
from datetime import timedelta

import pytest

from tests.support.agent_logs import START, Rollout, Transcript, tool_use
from tests.support.captures import conversation, run, save


@pytest.fixture
def zone(monkeypatch):
    def set_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    set_to("UTC")
    yield set_to
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def logs(tmp_path, zone):
    """On 1 June a session in `shop` loads a tool and misses. It goes on the next day, when one in `blog` hits."""
    shop = Transcript("session-shop", cwd="/home/user/shop")
    shop.user()
    shop.answer("msg_0", 0, 20_000, part=tool_use("call_0", "ToolSearch"))
    shop.result("call_0", [{"type": "tool_reference"}])
    shop.answer("msg_1", 0, 21_000, part=tool_use("call_1"))
    shop.result("call_1", "Done.")
    shop.answer("msg_2", 21_000, 100)
    shop.wait(86_400).user()
    shop.answer("msg_3", 0, 22_000)
    shop.save(tmp_path / "shop.jsonl")
    blog = Rollout(start=START + timedelta(days=1), cwd="/home/user/blog")
    for prompt, read in [(9_000, 0), (9_500, 8_960)]:
        blog.turn()
        blog.answer(prompt, read)
    blog.save(tmp_path / "blog.jsonl")
    return tmp_path


def report(*arguments):
    return json.loads(run("analyze", *arguments, "--json").stdout)


def test_each_finding_names_its_session_repository_and_file(logs):
    origins = {(each["session"], each["repository"], each["file"]) for each in report(logs)["findings"]}
    assert origins == {("session-shop", "/home/user/shop", str(logs / "shop.jsonl"))}
    words = " ".join(run("analyze", logs).stdout.split())
    assert f"Session session-shop in /home/user/shop File {logs / 'shop.jsonl'}" in words
    assert " blog 2 " in words


def test_a_finding_in_a_capture_names_its_line(tmp_path):
    capture = save(tmp_path / "calls.jsonl", conversation(edit="Be kind."))
    assert f"{capture}:3" in run("analyze", capture).stdout


def test_totals_by_day_session_and_model_add_up_to_the_summary(logs):
    found = report(logs)
    days = [(total["name"], total["summary"]["requests"]) for total in found["totals"]["by_day"]]
    assert days == [("2026-06-02", 3), ("2026-06-01", 3)]
    assert [total["name"] for total in found["totals"]["by_model"]] == ["claude-sonnet-4-5", "gpt-5.4"]
    for totals in found["totals"].values():
        for figure in ("requests", "cache_read_tokens", "cost_usd", "lost_usd"):
            assert sum(total["summary"][figure] for total in totals) == pytest.approx(found["summary"][figure])


def test_misses_are_grouped_by_the_event_before_them(logs):
    events = [(each["event"], each["requests"], each["misses"]) for each in report(logs)["preceding_events"]]
    assert sorted(events) == [("pause", 1, 1), ("tool_search", 1, 1), ("tool_step", 1, 0), ("user_turn", 1, 0)]


def test_a_period_limits_the_report_but_not_the_baselines(logs):
    later, earlier = report(logs, "--since", "2026-06-02"), report(logs, "--until", "2026-06-02")
    assert [(each["request_id"], each["baseline_id"]) for each in later["findings"]] == [("msg_3", "msg_2")]
    assert [each["request_id"] for each in earlier["findings"]] == ["msg_1"]
    assert (later["summary"]["requests"], earlier["summary"]["requests"]) == (3, 3)
    assert run("analyze", logs, "--since", "1h").stdout == "No requests.\n"


def test_days_and_periods_are_in_the_machines_time_zone(logs, zone):
    zone("HST10")  # where 09:00 UTC is still the day before
    assert [total["name"] for total in report(logs)["totals"]["by_day"]] == ["2026-06-01", "2026-05-31"]
    assert report(logs, "--since", "2026-06-01")["summary"]["requests"] == 3
    assert report(logs, "--since", "2026-06-01T00:00Z")["summary"]["requests"] == 6


@pytest.mark.parametrize(
    ("options", "complaint"), [("--since soon", "not a date or time"), ("--since 1d --until 2d", "must be earlier")]
)
def test_a_bad_period_is_a_clear_error(logs, options, complaint):
    result = run("analyze", logs, *options.split())
    assert (result.exit_code, complaint in result.stderr) == (2, True)


def test_requests_that_could_not_be_judged_are_not_called_healthy(tmp_path):
    rows = conversation()
    for row in rows:
        del row["response"]["usage"]
    printed = run("analyze", save(tmp_path / "calls.jsonl", rows)).stdout
    assert "Not judged (4 requests): Its response did not say" in printed
    assert "No cache misses." not in printed
