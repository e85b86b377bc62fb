import runpy
from pathlib import Path

import pytest

from cacheblame.budget import Budget

EXAMPLE = Path(__file__).parents[2] / "examples" / "budget.py"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


def kinds(report):
    return {event.kind for event in report.budget_events}


def test_unbudgeted_the_agent_nears_the_window(example):
    tokens, report = example["judge"](example["unbudgeted"])
    assert tokens > 167_000 and "context_near_limit" in kinds(report)
    assert report.findings == []


def test_trimmed_afterwards_it_breaks_the_cache_and_is_told_why(example):
    _, report = example["judge"](example["trimmed_afterwards"])
    assert [finding.cause for finding in report.findings] == ["messages_changed"] * 3
    assert all("tool_result" in finding.location for finding in report.findings)
    assert "tool_result_rewritten" in kinds(report) and "context_near_limit" not in kinds(report)


def test_with_a_budget_it_does_neither(example, tmp_path):
    tokens, report = example["judge"](Budget(tmp_path).apply)
    assert tokens < 70_000 and report.findings == []
    assert kinds(report) == {"tool_result_persisted"}


def test_the_example_prints_its_three_runs(example, capsys):
    example["main"]()
    runs = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines() if not line.startswith(" ")]
    assert runs == ["Unbudgeted", "Trimmed afterwards", "With cacheblame.budget"]


def test_a_copy_of_the_first_releases_example_still_runs(tmp_path):
    copy = tmp_path / "budget.py"
    copy.write_text(EXAMPLE.read_text().replace("cacheblame.parsing.reader", "cacheblame.formats"))
    example = runpy.run_path(str(copy))
    assert "context_near_limit" in kinds(example["judge"](example["unbudgeted"])[1])
