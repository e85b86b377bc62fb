"""The detector on labelled and real captures, where they stand beside the checkout."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from cacheblame.files import read_paths
from cacheblame_detector import analysis
from cacheblame_detector.detector import Detector

COMMAND = str(Path(sys.executable).with_name("cacheblame"))


def analyze(*paths):
    return json.loads(subprocess.run([COMMAND, "analyze", *paths, "--json"], capture_output=True, check=True).stdout)


@pytest.mark.parametrize("arguments", ["reports", "cases", "cases --mixed", "engine", "budgets"])
def test_every_labelled_capture_is_right(shared, arguments):
    folder, *options = arguments.split()
    score = [sys.executable, shared / "tools/score.py", shared / "data" / folder, "--command", COMMAND, *options]
    done = subprocess.run(score, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_agent_logs_are_judged_as_the_provider_labelled_them_without_seeing_the_labels(shared, tmp_path):
    for number, path in enumerate((shared / "data/claude-code").rglob("*.gz")):
        hidden = gzip.decompress(path.read_bytes()).replace(b'"diagnostics"', b'"withheld"')
        (tmp_path / f"{number}.jsonl").write_bytes(hidden)
    report = analyze(tmp_path)
    causes = {finding["request_id"]: finding["cause"] for finding in report["findings"]}
    for response, label in json.loads((shared / "data/log-totals.json").read_text())["provider_labels"].items():
        accepted = {"previous_message_not_found": ["expired"], "unavailable": [None]}.get(label, [label, "unexplained"])
        assert causes.get(response) in accepted, label
    assert "tool_result_persisted" in {event["kind"] for event in report["budget_events"]}


@pytest.mark.parametrize(("folder", "most"), [("codex", 0.15), ("claude-code", 0.4)])
def test_most_of_the_loss_in_real_logs_is_explained(shared, folder, most):
    findings = [each for each in analyze(shared / "data" / folder)["findings"] if each["cause"] != "expired"]
    unexplained = sum(each["lost_usd"] for each in findings if each["cause"] == "unexplained")
    assert unexplained < most * sum(each["lost_usd"] for each in findings)


def test_interleaved_subagents_raise_no_alarm(shared):
    captures = list((shared / "data/api").rglob("claude-*.gz"))
    assert captures
    for capture in captures:
        snapshots = [snapshot for reading in read_paths([capture], "none") for snapshot in reading.snapshots]
        assert snapshots
        assert analysis.analyze(snapshots, Detector()).findings == []
