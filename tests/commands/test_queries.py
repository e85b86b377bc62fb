"""`incidents`, `diff` and `compare`, against a real collector that holds the demo's traffic."""

import json

import msgspec
import pytest
from click.testing import CliRunner

from cacheblame.parsing.times import HOUR_US, parse_time
from cacheblame_cli.demo.releases import BAD, BEFORE, FIX
from cacheblame_cli.demo.traffic import demo_snapshots
from cacheblame_cli.main import main
from cacheblame_collector.clock import now_us
from cacheblame_collector.savings.worker import Forecaster
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.support.fleet import START, Call
from tests.support.service import Service

ESCAPES = "\x1b[2J[bold]"


@pytest.fixture(scope="module")
def snapshots():
    first = Call("odd/0", START, project="odd", release=f"{ESCAPES}1", source=ESCAPES)
    second = first.then("odd/1", "tools_changed", tool=ESCAPES, release=f"{ESCAPES}2")
    return [*demo_snapshots(START / 1e6), first.snapshot(), second.snapshot()]


@pytest.fixture(scope="module")
def report(snapshots):
    return json.loads(msgspec.json.encode(analyze(snapshots, Detector())))


@pytest.fixture(scope="module")
def demo(filled_store, snapshots, tmp_path_factory):
    store = filled_store(snapshots)
    Forecaster(store).catch_up()
    service = Service(
        store.path or store.url.render_as_string(hide_password=False), tmp_path_factory.mktemp("demo") / "log"
    )
    try:
        yield service.start()
    finally:
        service.kill()


@pytest.fixture
def run(demo):
    def invoke(*arguments, **environment):
        return CliRunner().invoke(
            main, arguments, env={"CACHEBLAME_URL": demo.url, **environment}, catch_exceptions=False
        )

    return invoke


def every(demo, path):
    pages = [demo.get(path, limit=1_000)]
    while pages[-1]["next"]:
        pages.append(demo.get(path, limit=1_000, cursor=pages[-1]["next"]))
    return [item for page in pages for item in page["items"]]


def assert_same(served, analyzed):
    """The API's objects hold all that those of `analyze` do."""
    assert len(served) == len(analyzed) > 0
    for ours, theirs in zip(served, analyzed, strict=True):
        close = {name: pytest.approx(value) for name, value in theirs.items() if isinstance(value, float)}
        if "episodes" in theirs:
            close["episodes"] = [pytest.approx(episode) for episode in theirs["episodes"]]
        assert {name: ours[name] for name in theirs} == theirs | close


def test_the_api_has_the_objects_of_analyze(demo, report):
    assert_same([demo.get("/api/v1/summary")], [report["summary"]])
    listed = [each | {"diff": "", "diff_parts": None} for each in report["findings"]]
    assert_same([each | {"diff_parts": None} for each in every(demo, "/api/v1/findings")[::-1]], listed)
    assert_same(every(demo, "/api/v1/incidents"), report["incidents"])
    events = (every(demo, "/api/v1/budget-events"), report["budget_events"])
    assert_same(
        *(sorted(each, key=lambda one: (one["request_id"], one["kind"], one["location"] or "")) for each in events)
    )
    for incident_id, finding in {each["incident_id"]: each for each in report["findings"]}.items():
        assert demo.http.get(f"/api/v1/incidents/{incident_id}/diff").text == finding["diff"]


def test_compare_shows_what_the_bad_release_cost_and_what_its_fix_saved(run, snapshots):
    def mean_cost(release):
        costs = [Detector().prices.cost_usd(each) for each in snapshots if each.tags.get("release") == release.name]
        return sum(costs) / len(costs)

    broken = json.loads(run("compare", "--release", BEFORE.name, BAD.name, "--json").stdout)
    assert broken["cost_per_request_change_usd"] == pytest.approx(mean_cost(BAD) - mean_cost(BEFORE))
    assert broken["hit_rate_change"] < -0.2
    assert broken["after"]["causes"][0]["name"] == "settings_changed"
    shown = run("compare", "--release", BEFORE.name, BAD.name).stdout
    assert f"cost ${broken['cost_change_usd']:,.2f} more" in shown
    assert '+effort: "low"' in shown
    assert any(line[:1] == "+" and BAD.note_rule in line for line in shown.splitlines())
    fixed = run("compare", "--release", BAD.name, FIX.name).stdout
    assert " less than " in fixed
    assert '-effort: "low"' in fixed


def test_incidents_are_listed_costliest_first_and_one_is_explained(run, report):
    listing = run("incidents").stdout
    places = [listing.index(each["id"]) for each in report["incidents"]]
    assert places == sorted(places)
    worst = report["incidents"][0]
    latest = [each for each in report["findings"] if each["incident_id"] == worst["id"]][-1]
    shown = run("incidents", worst["id"]).stdout
    assert all(
        text in shown for text in (worst["title"], f"release {worst['release']}", latest["request_id"], latest["diff"])
    )
    assert json.loads(run("incidents", worst["id"], "--json").stdout)["latest"]["diff"] == latest["diff"]


def test_incidents_are_filtered_and_paged(run, report):
    page = json.loads(run("incidents", "--limit", "1", "--json").stdout)
    assert f"--cursor {page['next']}" in run("incidents", "--limit", "1").stdout
    assert report["incidents"][1]["id"] in run("incidents", "--limit", "1", "--cursor", page["next"]).stdout
    (expired, *_) = json.loads(run("incidents", "--cause", "expired", "--json").stdout)["items"]
    assert expired["advice"] in run("incidents", expired["id"]).stdout
    assert run("incidents", "--state", "resolved", "--cause", "compacted").stdout == "No incidents.\n"
    [effort] = json.loads(run("incidents", "--state", "resolved", "--cause", "settings_changed", "--json").stdout)[
        "items"
    ]
    assert "with release 2.15.1, which saves about $" in run("incidents", effort["id"]).stdout


def test_since_takes_a_time_ago(run, report):
    latest_us = max(parse_time(each["last_seen"]) for each in report["incidents"])
    hours = (now_us() - latest_us) // HOUR_US
    assert run("incidents", "--since", f"{hours - 1}h").stdout == "No incidents.\n"
    assert "explains one" in run("incidents", "--since", f"{hours + 2}h").stdout


def test_diff_goes_from_the_baseline_or_from_the_first_request_to_the_second(run, report):
    finding = next(each for each in report["findings"] if each["cause"] == "settings_changed")
    assert run("diff", finding["request_id"]).stdout == finding["diff"]
    assert run("diff", finding["baseline_id"], finding["request_id"]).stdout == finding["diff"]
    assert json.loads(run("diff", finding["request_id"], "--json").stdout)["old"]["id"] == finding["baseline_id"]
    same = run("diff", "odd/0", "odd/0")
    assert (same.stdout, "Not known: fast_mode" in same.stderr) == ("", True)


def test_output_is_coloured_in_a_terminal_but_names_stay_text(run):
    (incident,) = json.loads(run("incidents", "--project", "odd", "--json").stdout)["items"]
    releases = ("--release", f"{ESCAPES}1", f"{ESCAPES}2")
    for command in (["incidents"], ["incidents", incident["id"]], ["diff", "odd/1"], ["compare", *releases]):
        assert "\x1b" not in run(*command, "--project", "odd").stdout
        coloured = run(*command, "--project", "odd", FORCE_COLOR="1", TERM="xterm", COLUMNS="200").stdout
        assert "\x1b[0m" in coloured
        assert "\x1b[2J" not in coloured
    assert r"\x1b[2J[bold]1" in run("compare", *releases).stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["incidents", "nothing"], "No incident 'nothing'"),
        (["incidents", "--since", "soon"], "since: expected an RFC 3339 time"),
        (["diff", "nothing", "--json"], "No request 'nothing'"),
        (["compare", "--release", "0.1", BAD.name], FIX.name),
    ],
)
def test_what_cannot_be_answered_is_said_on_standard_error(run, arguments, said):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert said in result.stderr
