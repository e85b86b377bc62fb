"""`savings`, the end of `analyze`, and `check --max-avoidable`."""

import json

import pytest
from click.testing import CliRunner

from cacheblame_cli.main import main
from tests.support.applications import Application

# It repeats too little for a finding in any one request, and pays for that on every call.
WASTEFUL = Application(conversations=30, turns=1, tools=0, system_size=6_000, markers=(), tags=(("source", "\x1b[2J"),))


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def capture(tmp_path):
    def write(application):
        rows = (
            {"time": each.time_us, "url": each.url, "tags": each.tags}
            | {"request": json.loads(each.request), "response": json.loads(each.response)}
            for each in application.exchanges()
        )
        path = tmp_path / f"{hash(application)}.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return path

    return write


def test_savings_prints_the_bills_the_change_and_with_all_the_plans(capture):
    path = capture(WASTEFUL)
    report, text = json.loads(run("savings", path, "--json").stdout), run("savings", path, "--all").stdout
    [first] = report["recommendations"]
    assert first["fix"] == "Put cache_control on system[0] (ttl 5m)." and first["fix"] in text
    assert f"At best   ${report['best_input_cost_usd']:.2f}" in text
    assert "(recommended)" in text and "Repeated but never cached" in text and "\x1b" not in text
    assert json.loads(run("savings", path, "--source", "other", "--json").stdout)["requests"] == 0


def test_the_best_cost_of_a_few_requests_is_unknown(capture):
    text = run("savings", capture(Application(conversations=1, turns=3, varies="clock"))).stdout
    assert "At best   unknown: there are too few requests" in text


def test_the_best_set_up_gets_no_recommendation(capture):
    path = capture(Application())
    assert "The present set-up is already the best." in run("savings", path).stdout
    assert "No cache misses." in run("analyze", path).stdout
    assert run("check", path, "--max-avoidable", "0").exit_code == 0


def test_analyze_ends_with_what_is_avoidable_when_nothing_broke(capture):
    text = run("analyze", capture(WASTEFUL)).stdout
    assert "No cache misses." not in text
    *_, ending = text.split("\n\n")
    assert (
        ending.startswith("Of the input bill, 79% is avoidable")
        and "Put cache_control on system[0] (ttl 5m)." in ending
    )


def test_check_fails_on_waste_only_when_asked_to(capture):
    path = capture(WASTEFUL)
    assert [run("check", path, *options).exit_code for options in ([], ["--max-avoidable", "95%"])] == [0, 0]
    failed = run("check", path, "--max-avoidable", "10%")
    assert failed.exit_code == 1
    assert "Add cache markers" in failed.stdout and "is avoidable, over the maximum of 10.0%" in failed.stdout


def test_a_collector_gives_the_forecast_of_the_files_that_it_imported(capture, service):
    path = capture(WASTEFUL)
    run("import", path, "--url", service.url)
    served, local = (
        json.loads(run("savings", *source, "--json").stdout) for source in (["--url", service.url], [path])
    )
    assert served == local and served["recommendations"]
