"""The collector replays in the background, and agrees with the command."""

from dataclasses import replace

import msgspec
import pytest
from pytest import approx

from cacheblame.parsing.reader import Reader
from cacheblame_collector.db import tables
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.maintenance.deletion import delete_project
from cacheblame_collector.queries import incidents
from cacheblame_collector.queries import savings as queries
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.savings import replay, sample, window, worker
from cacheblame_collector.savings.worker import Forecaster
from cacheblame_detector.analysis import analyze
from cacheblame_detector.savings.forecast import forecast
from tests.support.applications import Application
from tests.support.broken_traffic import many_tools
from tests.support.scenes import Scene
from tests.support.stored import rows, take

CLOCK = Application(varies="clock", tags=(("source", "agent"), ("environment", "production")))
EXTRACTION = Application(
    seed=1,
    conversations=30,
    turns=1,
    instructions_size=9_000,
    layout="question_first",
    markers=(),
    tags=(("source", "extraction"),),
)


def fill(store, *applications):
    snapshots = [snapshot for each in applications for snapshot in each.snapshots("prompts")]
    ingest(store, snapshots)
    judge_all(store)
    return snapshots


def stored_forecast(store, **where):
    return msgspec.to_builtins(queries.savings(store, Filter(**where)))


def replayed(store):
    with store.read() as connection:
        return replay.replay(store, window.window_of(connection, "default"))


def replay_at_most(requests, monkeypatch):
    for module in (window, replay):
        monkeypatch.setattr(module, "MAX_REPLAYED", requests)


@pytest.fixture
def in_the_background(monkeypatch):
    monkeypatch.setattr(queries, "_AT_ONCE", 0)


@pytest.mark.parametrize("where", ["for the reader", "in a thread", "in a process"])
def test_the_service_agrees_with_the_command(store, where, monkeypatch):
    snapshots = fill(store, CLOCK, EXTRACTION)
    if where != "for the reader":
        monkeypatch.setattr(queries, "_AT_ONCE", 0)
        monkeypatch.setattr(worker, "_IN_THIS_PROCESS", 0 if where == "in a process" else 10**6)
        assert Forecaster(store).catch_up() == 1
    expected = analyze(snapshots, store.detector).savings
    assert any(each.incident_ids for each in expected.recommendations)
    assert stored_forecast(store) == msgspec.to_builtins(expected) | {"up_to_date": True}


def test_an_expiry_weighs_the_longer_lifetime_for_its_own_source_alone(store):
    pausing = Application(pause_seconds=900, tags=(("source", "pausing"),))
    busy = Application(seed=1, conversations=30, tags=(("source", "busy"),))
    gone = replace(
        pausing, seed=2, pause_seconds=20_000, seconds_apart=90_000, conversations=2, tags=(("source", "gone"),)
    )
    hourly = (("system", 3_600), ("newest", 3_600))
    snapshots = fill(store, pausing, busy, gone, replace(gone, seed=3, markers=hourly, tags=(("source", "hourly"),)))
    listed = {each.source: each for each in incidents.incidents(store, Filter()).items}
    assert {each.source: each.advice for each in analyze(snapshots, store.detector).incidents} == {
        source: each.advice for source, each in listed.items()
    }
    saving = pausing.forecast().input_cost_usd - replace(pausing, markers=hourly).forecast().input_cost_usd
    assert incidents.incident(store, Filter(), listed["pausing"].id).longer_lifetime_saving_usd == approx(
        saving, rel=0.02
    )
    assert listed["gone"].advice.startswith("Leave it")
    assert listed["hourly"].advice.startswith("Nothing would prevent")


def test_only_a_project_whose_traffic_changed_is_replayed_again(sqlite_store, in_the_background):
    store, forecaster = sqlite_store, Forecaster(sqlite_store)
    fill(store, CLOCK, replace(CLOCK, tags=(("project", "other"),)))
    assert (stored_forecast(store)["requests"], stored_forecast(store)["up_to_date"]) == (0, False)
    assert [forecaster.catch_up(), forecaster.catch_up()] == [2, 0]
    fill(store, EXTRACTION)
    assert (stored_forecast(store)["requests"], stored_forecast(store)["up_to_date"]) == (96, False)
    assert forecaster.catch_up() == 1
    assert stored_forecast(store, project="default")["requests"] == 78
    assert {each["source"] for each in stored_forecast(store, environment="")["recommendations"]} == {
        "extraction",
        None,
    }


def test_a_project_that_cannot_be_replayed_does_not_hold_up_the_others(sqlite_store, monkeypatch, caplog):
    fill(sqlite_store, replace(CLOCK, conversations=1, tags=(("project", "bad"),)), CLOCK)
    monkeypatch.setattr(replay, "forecast", lambda calls, *rest: forecast(calls if len(calls) > 6 else None, *rest))
    forecaster = Forecaster(sqlite_store)
    assert [forecaster.catch_up(), forecaster.catch_up()] == [2, 0]
    assert [row.project for row in rows(sqlite_store, tables.forecasts)] == ["default"]
    assert "'bad'" in caplog.text


def test_a_project_that_is_deleted_during_its_replay_leaves_nothing(store):
    fill(store, CLOCK)
    with store.read() as connection:
        its_window = window.window_of(connection, "default")
    result = replay.replay(store, its_window)
    replay.save(store, its_window, result)
    delete_project(store, "default")
    replay.save(store, its_window, result)
    assert rows(store, tables.forecasts) == rows(store, tables.projects) == []


def test_a_busy_project_is_sampled_in_stretches_and_scaled_to_its_real_bill(sqlite_store, monkeypatch):
    busy = Application(conversations=500, turns=1, tools=0, seconds_apart=900, markers=(("system", 300),))
    whole = forecast(fill(sqlite_store, busy), sqlite_store.detector.prices)
    replay_at_most(250, monkeypatch)
    sampled = replayed(sqlite_store)
    assert sampled.replayed_share == approx(0.5, abs=0.01)
    assert [each.change for each in sampled.recommendations] == ["longer_lifetime"]
    assert (sampled.days, sampled.input_cost_usd) == (approx(whole.days), approx(whole.input_cost_usd, rel=0.05))
    assert sampled.monthly_saving_usd == approx(whole.monthly_saving_usd, rel=0.08)


@pytest.mark.parametrize("broken_last", [True, False], ids=["began", "was mended"])
def test_a_fault_is_sampled_for_only_the_time_that_it_lasted(store, monkeypatch, broken_last):
    first = Application(conversations=300, turns=1, tools=0, seconds_apart=30, varies="" if broken_last else "clock")
    end = max(each.time_us for each in first.snapshots()) / 1e6
    last = replace(first, conversations=100, start_seconds=end, varies="clock" if broken_last else "")
    whole = forecast(fill(store, first, last), store.detector.prices)
    replay_at_most(120, monkeypatch)
    sampled = replayed(store)
    assert sampled.replayed_share < 0.35
    assert sampled.input_cost_usd == approx(whole.input_cost_usd, rel=0.15)
    assert sampled.avoidable_share == approx(whole.avoidable_share, abs=0.1)


def test_prompts_that_would_fill_the_memory_are_sampled_and_never_replayed_for_a_reader(sqlite_store, monkeypatch):
    snapshots = list(map(Reader("prompts").read, many_tools(300, broken=True, tools=20)))
    take(sqlite_store, snapshots)
    for limit in ("_MAX_BYTES", "_FEW_BYTES"):
        monkeypatch.setattr(replay, limit, 1_500_000)
    assert not queries.savings(sqlite_store, Filter()).up_to_date
    sampled, whole = replayed(sqlite_store), forecast(snapshots, sqlite_store.detector.prices)
    assert 0.1 < sampled.replayed_share < 0.5
    assert sampled.recommendations[0].title == whole.recommendations[0].title == "Send the tools in a fixed order"
    assert sampled.input_cost_usd == approx(whole.input_cost_usd, rel=0.02)


@pytest.mark.parametrize(("named", "differs"), [(1_000, "prompt"), (1, "prompt"), (1_000, "model")])
def test_a_rare_job_beside_a_busy_one_is_forecast_as_if_nothing_were_sampled(store, monkeypatch, named, differs):
    busy = Application(conversations=400, turns=1, tools=0, system_size=5_000, seconds_apart=100, tags=())
    rare = replace(EXTRACTION, conversations=12, seconds_apart=5, tags=())  # a minute, at the very start
    if differs == "model":
        rare = replace(
            busy,
            model="claude-sonnet-4-6",
            conversations=12,
            seconds_apart=5,
            start_seconds=busy.start_seconds - 60,
            markers=(),
        )
    whole = forecast(fill(store, busy, rare), store.detector.prices)
    replay_at_most(100, monkeypatch)
    monkeypatch.setattr(sample, "MAX_WORKLOADS", named)
    sampled = replayed(store)
    assert sum(each.replayed_requests for each in sampled.workloads) == 100
    assert sampled.workloads[1] == whole.workloads[1] and whole.workloads[1].avoidable_share > 0.5
    assert sampled.workloads[0].requests == approx(400, abs=4)


@pytest.mark.parametrize("rare", ["tenants", "side requests"])
def test_rare_traffic_that_is_replayed_with_a_busy_workload_keeps_its_share(sqlite_store, monkeypatch, rare):
    scene = Scene()
    usual = scene.agent()
    usual.tools, lines = [], usual.system.split("\n")
    for number in range(600):
        is_rare = number % 20 == 0
        agent = scene.agent(like=usual, source="titles" if is_rare and rare == "side requests" else "agent")
        if rare == "tenants":
            line = f"You serve tenant {number * is_rare}, {'whose wishes come first, ' * 6}"
            agent.system = "\n".join([*lines[:2], line, *lines[2:]])
        elif is_rare:
            agent.marker = None
        agent.send(after=15)
    take(sqlite_store, snapshots := scene.snapshots("none"))
    replay_at_most(120, monkeypatch)
    sampled, whole = replayed(sqlite_store), forecast(snapshots, sqlite_store.detector.prices)
    assert sampled.replayed_share <= 0.2
    assert sampled.input_cost_usd == approx(whole.input_cost_usd, rel=0.1)
    assert sampled.avoidable_share == approx(whole.avoidable_share, abs=0.06)
