"""Verdicts on sources that give usage and dimensions, but no blocks."""

import json

import msgspec
import pytest

from cacheblame.model.snapshot import DIMENSIONS
from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.results import Thresholds

BASE = dict.fromkeys(DIMENSIONS, "before") | {"model": "claude-sonnet-4-5", "tool_schemas": [{"name": "search"}]}
TAGS = {"conversation": "one"}


def call(seconds, read, write=0, uncached=10, tags=TAGS, **dimensions):
    usage = {"input_tokens": uncached, "cache_read_tokens": read, "cache_write_tokens": write, "output_tokens": 5}
    record = {"id": f"at-{seconds}", "time": 1_800_000_000 + seconds, "tags": tags, "usage": usage}
    return read_plain(json.dumps(record | {"dimensions": BASE | dimensions}).encode(), "all", default_time_us=0)


def judge(*calls, detector=None):
    return analyze(calls, detector or Detector())


@pytest.mark.parametrize(
    ("before", "after", "flagged"),
    [(30_000, 28_000, False), (30_000, 27_999, True), (100_000, 95_000, False), (100_000, 94_999, True)],
)
def test_a_fall_must_exceed_both_thresholds(before, after, flagged):
    findings = judge(call(0, before), call(10, after, before - after)).findings
    assert [(finding.drop, finding.lost_tokens) for finding in findings] == [(True, before - after)] * flagged


def test_the_thresholds_are_settings():
    calls = call(0, 1_000), call(10, 900, 100)
    assert len(judge(*calls, detector=Detector(Thresholds(50, 0.01))).findings) == 1


@pytest.mark.parametrize("name", DIMENSIONS)
def test_each_dimension_is_named_with_its_diff(name):
    value = [{"name": "search", "description": "after"}] if name == "tool_schemas" else "after"
    (finding,) = judge(call(0, 40_000), call(10, 0, 40_000, **{name: value})).findings
    causes = {"system_prompt": "system_changed", "tool_schemas": "tools_changed", "model": "model_changed"}
    assert (finding.cause, finding.dimensions) == (causes.get(name, "settings_changed"), (name,))
    assert any(line.startswith("+") and "after" in line for line in finding.diff.splitlines())


@pytest.mark.parametrize("read", [0, 1_000, 37_000])
def test_a_changed_dimension_outweighs_a_shorter_prompt(read):
    report = judge(call(0, 40_000, effort="high"), call(10, read, effort=None))
    assert [(finding.cause, finding.dimensions) for finding in report.findings] == [("settings_changed", ("effort",))]
    assert report.budget_events == []


def test_a_change_that_cost_nothing_is_no_finding():
    assert judge(call(0, 40_000), call(10, 40_000, betas=["new"])).findings == []


def test_a_read_that_rises_can_still_fall_short_of_what_was_written():
    (finding,) = judge(call(0, 10_000, 30_000), call(10, 12_000, 29_000)).findings
    assert (finding.drop, finding.expected_tokens, finding.lost_tokens) == (False, 40_000, 28_000)


def test_missing_usage_is_not_a_fall():
    assert judge(call(0, 40_000), call(10, None, None, 40_000)).findings == []


def test_a_dimension_left_out_is_not_a_change():
    unknown = call(10, 0, 40_000)
    (finding,) = judge(call(0, 40_000), msgspec.structs.replace(unknown, settings={}, system=None)).findings
    assert (finding.cause, finding.dimensions, finding.diff) == ("unexplained", (), "")


def test_fingerprints_of_another_version_compare_as_unknown():
    newer = msgspec.structs.replace(call(10, 0, 40_000, system_prompt="after"), fingerprint_version=2)
    (finding,) = judge(call(0, 40_000), newer).findings
    assert (finding.cause, finding.dimensions) == ("unexplained", ())


def test_a_declared_compaction_costs_money_but_loses_none():
    report = judge(call(0, 40_000), msgspec.structs.replace(call(10, 5_000, 30_000), compacted=True))
    (finding,) = report.findings
    assert (finding.cause, finding.owner, finding.lost_usd) == ("compacted", "expected", 0)
    assert finding.cost_usd == pytest.approx(30_000 * (3.75 - 0.3) / 1e6 + 10 * 2.7 / 1e6)
    assert (report.summary.lost_tokens, report.summary.lost_usd) == (0, 0)
    assert [(event.kind, event.incident_id) for event in report.budget_events] == [("compaction", finding.incident_id)]


def test_conversations_are_compared_only_within_themselves():
    assert judge(call(0, 40_000), call(10, 0, 50_000, tags={"conversation": "two"})).findings == []


def test_without_a_conversation_tag_a_shorter_prompt_is_another_conversation():
    assert judge(call(0, 40_000, tags={}), call(10, 0, 9_000, tags={})).findings == []
    assert len(judge(call(0, 40_000, tags={}), call(10, 0, 41_000, tags={})).findings) == 1


def test_rows_without_a_time_never_expire():
    calls = [msgspec.structs.replace(each, untimed_capture=7) for each in (call(0, 40_000), call(9_000, 0, 40_000))]
    assert [(finding.cause, finding.time) for finding in judge(*calls).findings] == [("unexplained", None)]


def test_a_server_that_never_reports_a_read_raises_no_alarm():
    calls = [call(10 * turn, 0, None, 10_000 * turn, model="local-model") for turn in range(1, 5)]
    assert judge(*calls).findings == []


def test_the_providers_diagnosis_explains_what_the_record_cannot():
    labelled = msgspec.structs.replace(call(10, 0, 40_000), diagnosis="messages_changed")
    (finding,) = judge(call(0, 40_000), labelled).findings
    assert (finding.cause, finding.diagnosis) == ("messages_changed", "messages_changed")


def test_later_differences_are_listed_as_what_breaks_next():
    (finding,) = judge(call(0, 40_000), call(10, 0, 40_000, system_prompt="after", effort="low")).findings
    assert (finding.location, finding.breaks_next) == (f"{finding.location.split()[0]} line 1", ("effort",))


def test_one_incident_gathers_a_cause_across_conversations_but_not_environments():
    calls = []
    for number, environment in enumerate(["live", "live", "staging"]):
        tags = {"conversation": str(number), "environment": environment, "release": f"r{number}"}
        calls += [call(100 * number, 40_000, tags=tags), call(100 * number + 9, 0, 40_000, tags=tags, effort="low")]
    incidents = judge(*calls).incidents
    assert [(each.environment, each.findings, each.release) for each in incidents] == [
        ("live", 2, "r0"),
        ("staging", 1, "r2"),
    ]


@pytest.mark.parametrize(
    ("gap", "advice"),
    # Rescued, 1M tokens cost $0.50 instead of $6.25; written for an hour, $10 instead.
    [(1_000, "would have saved $1.15"), (5_000, "would have cost $0.75 more")],
)
def test_an_expiry_says_whether_the_longer_lifetime_would_pay(gap, advice):
    model = {"model": "claude-opus-4-6"}
    (incident,) = judge(call(0, 200_000, **model), call(gap, 0, 200_000, **model)).incidents
    assert incident.cause == "expired"
    assert advice in incident.advice
