import json

import pytest

from tests.support.captures import conversation, run, save


@pytest.fixture
def check(tmp_path):
    return lambda rows, *options, **env: run("check", save(tmp_path / "calls.jsonl", rows), *options, **env)


def test_a_healthy_capture_passes(check):
    result = check(conversation())
    assert (result.exit_code, result.stdout.startswith("Passed (4 requests")) == (0, True)


def test_a_break_fails_with_its_diff(check):
    result = check(conversation(edit="Be kind."))
    assert result.exit_code == 1
    assert "\n+Be kind.\n" in result.stdout
    assert "::error" not in result.output


def test_a_miss_that_is_not_the_applications_doing_passes(check):
    result = check(conversation(gap_seconds=900), "--json")
    assert (result.exit_code, json.loads(result.stdout)["tolerated"]) == (0, 3)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--allow", "system_changed"], 0),
        (["--allow", "tools_changed, system_changed"], 0),
        (["--allow", "tools_changed"], 1),
        (["--allow", "sistem_changed"], 2),
    ],
)
def test_allowed_causes_pass(check, options, code):
    assert check(conversation(edit="Be kind."), *options).exit_code == code


@pytest.mark.parametrize(("share", "code"), [("0.7", 0), ("70%", 0), ("0.8", 1), ("80%", 1), ("80", 2), ("nan", 2)])
def test_the_hit_rate_must_reach_the_minimum(check, share, code):
    assert check(conversation(), "--min-hit-rate", share).exit_code == code


@pytest.mark.parametrize(
    "rows",
    [[], [{"name": "x"}], [row | {"status": 500} for row in conversation()], [{"id": "a", "usage": {}}]],
    ids=["empty", "unknown", "only failed calls", "neither usage nor requests"],
)
def test_input_that_shows_nothing_is_unusable(check, rows):
    assert check(rows).exit_code == 2


def test_an_unusable_file_is_not_hidden_by_a_healthy_one_but_a_stray_file_in_a_folder_is_let_be(tmp_path):
    healthy, stray = save(tmp_path / "calls.jsonl", conversation()), save(tmp_path / "labels.json", [{"name": "x"}])
    assert run("check", tmp_path).exit_code == 0
    assert run("check", healthy, stray).exit_code == 2
    assert run("check", healthy, tmp_path / "absent").exit_code == 2
    save(stray, [row | {"time": "noon"} for row in conversation("b")])
    assert run("check", tmp_path).exit_code == 2


@pytest.mark.parametrize(("edit", "code"), [(None, 0), ("Be kind.", 1)])
def test_requests_without_usage_are_judged_by_prediction(check, edit, code):
    result = check([row | {"response": None} for row in conversation(edit=edit)])
    assert (result.exit_code, "this is a prediction" in result.stdout) == (code, True)


def test_an_annotation_points_at_the_row_and_escapes_what_it_quotes(tmp_path):
    path = save(tmp_path / "a,b:c%.jsonl", conversation(edit="100% sure\r::warning::x"))
    result = run("check", path, "--min-hit-rate", "0.9", GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(tmp_path))
    stop, resume, finding, hit_rate = (line for line in result.stdout.splitlines() if line.startswith("::"))
    assert result.stdout.startswith(stop)
    assert resume == f"::{stop.removeprefix('::stop-commands::')}::"
    assert finding.startswith("::error title=system_changed%3A ")
    assert ",file=a%2Cb%3Ac%25.jsonl,line=3::" in finding
    assert "%0A+100%25 sure" in finding
    assert hit_rate.startswith("::error title=Cache hit rate::the hit rate is 49.")


def test_annotations_leave_the_json_alone(check):
    result = check(conversation(edit="Be kind."), "--json", GITHUB_ACTIONS="true")
    document = json.loads(result.stdout)
    assert (document["passed"], [finding["cause"] for finding in document["findings"]]) == (False, ["system_changed"])
    assert "\n::error " in result.stderr


@pytest.mark.parametrize(("edit", "code"), [(None, 0), ("Be kind.", 1)])
def test_so_are_those_whose_cache_counts_a_gateway_hides(check, edit, code):
    rows = [row | {"url": "http://localhost:4000/v1/messages"} for row in conversation(edit=edit)]
    for row in rows:
        row["response"]["usage"] = {"input_tokens": 3, "cache_read_input_tokens": 0, "output_tokens": 9}
    result = check(rows)
    assert (result.exit_code, "this is a prediction" in result.stdout) == (code, True)
    assert check(rows, "--min-hit-rate", "0.5").exit_code == 2
