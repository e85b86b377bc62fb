"""One incident is one thing to fix, in `analyze` and in the service alike."""

import json
import random
import time

import pytest

from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame_collector.incidents.states import set_state
from cacheblame_collector.maintenance.retention import prune
from cacheblame_collector.queries import incidents
from cacheblame_collector.queries.filters import Filter
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.episodes import describe
from tests.support.operating import talk
from tests.support.stored import assert_totals_equal_rows, take

HOUR, DAY = 3_600, 86_400
START = 1_790_035_200  # 2026-09-22, at midnight


def prompt(agent, varying=""):
    rules = [f"Rule {number} of the {agent} agent is to be {'very ' * (number % 7)}careful." for number in range(12)]
    return "\n".join([*rules[:3], varying, *rules[3:]])


def session(agent, start, *, broken, turns=6, tools=None, wordy=False, **tags):
    """A conversation. A broken one has a line that changes on every turn: the longest of its prompt, if `wordy`."""
    records = talk(f"{agent}-{start}", turns, edits=range(1, turns) if broken else (), start=start, **tags)
    for turn, record in enumerate(records):
        state = f"It is now {start + turn}" + " and then some" * (9 + turn % 5) * wordy
        record["dimensions"]["system_prompt"] = prompt(agent, state if broken and not tools else "")
        if tools:
            record["dimensions"]["tool_schemas"] = tools(turn)
    return [read_plain(json.dumps(record).encode(), "prompts", default_time_us=0) for record in records]


def hourly(agent, start, hours, **options):
    return [each for hour in range(hours) for each in session(agent, start + hour * HOUR, **options)]


def listed(store):
    return incidents.incidents(store, Filter()).items


def agreed(store, snapshots):
    """The incidents of `analyze`, which the service must also find when the traffic comes in any order."""
    expected = analyze(snapshots, Detector()).incidents
    shuffled = random.Random(0).sample(snapshots, len(snapshots))
    for part in range(3):
        take(store, shuffled[part::3])
    assert_totals_equal_rows(store)

    def facts(incident):
        episodes = [
            (e.first_seen, e.last_seen, e.release, e.findings, e.unpriced_findings, e.stopped, e.stopped_with)
            for e in incident.episodes
        ]
        dollars = [usd for e in incident.episodes for usd in (e.lost_usd, e.monthly_saving_usd)]
        return incident.id, incident.title, incident.state, incident.release, episodes, dollars

    for (*ours, our_dollars), (*theirs, their_dollars) in zip(
        *(sorted(map(facts, each)) for each in (listed(store), expected)), strict=True
    ):
        assert (ours, our_dollars) == (theirs, pytest.approx(their_dollars))
    return expected


def test_five_agents_with_a_fault_each_are_five_incidents_and_only_the_fixed_one_resolves(sqlite_store):
    agents = ("billing", "search", "support", "triage", "coding")
    traffic = [
        each for number, agent in enumerate(agents) for each in session(agent, START + number, broken=True, wordy=True)
    ]
    found = agreed(sqlite_store, traffic + hourly("billing", START + HOUR, 4, broken=False))
    assert sorted((each.findings, each.state) for each in found) == [(5, "open")] * 4 + [(5, "resolved")]


@pytest.mark.parametrize("name", ["search_{}", "{}_search", "search{}Files"])
def test_a_tool_named_after_each_tenant_is_one_incident(sqlite_store, name):
    def tools_of(tenant):
        own = name.format(tenant)
        return lambda turn: [{"name": "read_file"}, {"name": own, "description": f"{tenant} has {turn} documents."}]

    tenants = ("Acme", "Zenith", "Globex", "1041", "Initech", "9F3A77C2")
    traffic = [
        each
        for number, tenant in enumerate(tenants)
        for each in session("search", START + 60 * number, broken=True, tools=tools_of(tenant))
    ]
    [incident] = agreed(sqlite_store, traffic)
    assert (incident.title, incident.findings) == (f"The tool {name.format('*')} changes", 30)


def test_tenants_that_the_longest_line_names_are_one_incident_that_a_fix_resolves(sqlite_store, monkeypatch):
    def named(tenant, varying, shared=prompt):
        return shared("support", f"You serve {tenant}{', and gladly' * 12}.\n{varying}")

    monkeypatch.setitem(globals(), "prompt", named)
    tenants = [f"shop {number}" for number in range(12)]
    traffic = [each for name in tenants for each in hourly(name, START - 2 * HOUR, 2, broken=False)]
    traffic += [each for n, name in enumerate(tenants) for each in session(name, START + 600 * n, broken=True)]
    traffic += [each for name in tenants[:3] for each in hourly(name, START + 3 * HOUR, 4, broken=False)]
    [incident] = agreed(sqlite_store, traffic)
    assert (incident.findings, incident.state) == (60, "resolved")


def test_episodes_count_their_findings_without_a_price(sqlite_store):
    traffic = session("a", START, broken=True) + session("a", START + 600, broken=True, model="home-made")
    traffic += hourly("a", START + HOUR, 4, broken=False) + session("a", START + 6 * HOUR, broken=True)
    [incident] = agreed(sqlite_store, traffic)
    assert [(each.findings, each.unpriced_findings) for each in incident.episodes] == [(10, 5), (5, 0)]
    assert incident.unpriced_findings == listed(sqlite_store)[0].unpriced_findings == 5


def test_tenants_tools_are_one_incident_also_where_only_the_tools_tell_agents_apart(monkeypatch):
    def tools_of(tenant):
        return lambda turn: [{"name": f"search_{tenant}", "description": f"Searches all of {tenant}.", "version": turn}]

    monkeypatch.setitem(globals(), "prompt", lambda *_: "You are a helpful assistant.")
    tenants = enumerate(("acme", "zenith", "globex"))
    traffic = [each for n, name in tenants for each in session("", START + 60 * n, broken=True, tools=tools_of(name))]
    assert [each.title for each in analyze(traffic, Detector()).incidents] == ["The tool search_* changes"]


def test_two_tools_of_one_request_are_two_incidents_however_alike_their_names(sqlite_store):
    def changing(faulty):
        names = ("query_snowflake", "query_redshift")
        return lambda turn: [{"name": name, "description": str(turn * (name == faulty))} for name in names]

    traffic = session("data", START, broken=True, tools=changing("query_snowflake"))
    traffic += session("data", START + 600, broken=True, tools=changing("query_redshift"))
    assert sorted(each.title for each in agreed(sqlite_store, traffic)) == [
        "The tool query_redshift changes",
        "The tool query_snowflake changes",
    ]


def test_expiries_of_a_prompt_for_each_user_are_one_incident_that_other_users_can_show_fixed(sqlite_store):
    traffic = [each for n in range(6) for each in session(f"user {n}", START + n, broken=False, turns=2, pace=600)]
    assert [(each.findings, each.state) for each in agreed(sqlite_store, traffic)] == [(6, "open")]
    traffic += [each for n in range(6, 12) for each in session(f"user {n}", START + n * HOUR, broken=False)]
    assert [(each.findings, each.state) for each in agreed(sqlite_store, traffic)] == [(6, "resolved")]


def story():
    traffic = hourly("bot", START, 12, broken=True, release="1.0", source="chat")
    traffic += hourly("bot", START + 12 * HOUR, 36, broken=False, release="1.1", source="chat")
    return traffic, hourly("bot", START + 2 * DAY, 2, broken=True, release="1.2", source="chat")


def test_an_incident_stops_with_a_release_and_comes_back_with_another(sqlite_store):
    fixed, regression = story()
    [incident] = agreed(sqlite_store, fixed)
    [episode] = incident.episodes
    assert (incident.state, episode.stopped_with) == ("resolved", "1.1")
    # Half a day of the fault, at the same pace throughout, is a sixtieth of a month.
    assert episode.monthly_saving_usd == pytest.approx(60 * incident.lost_usd, rel=0.02)
    assert describe(incident.episodes).startswith("It stopped on 2026-09-22 with release 1.1, which saves about $")

    [incident] = agreed(sqlite_store, fixed + regression)
    assert (incident.state, incident.release, incident.first_seen[:10]) == ("regressed", "1.2", "2026-09-22")
    assert [each.findings for each in incident.episodes] == [60, 10]
    assert describe(incident.episodes) == "It came back on 2026-09-24 with release 1.2 in chat."


@pytest.mark.parametrize("seed", range(2))
def test_the_service_finds_the_episodes_of_analyze_in_random_traffic(sqlite_store, seed):
    rng, traffic, start = random.Random(seed), [], START
    for release in range(6):
        is_broken = release == 0 or rng.random() < 0.4
        for _ in range(rng.randrange(1, 9)):
            start += rng.choice([300, HOUR, 9 * HOUR])
            traffic += session("bot", start, broken=is_broken, turns=rng.randrange(2, 7), release=str(release))
    [incident] = agreed(sqlite_store, traffic)
    assert sum(each.findings for each in incident.episodes) == incident.findings


def test_episodes_outlive_retention(sqlite_store):
    fixed, _ = story()
    take(sqlite_store, fixed)
    [before] = listed(sqlite_store)
    while prune(sqlite_store, (START + 2 * DAY) * 10**6):
        pass
    take(sqlite_store, hourly("bot", START + 5 * DAY, 1, broken=False, release="1.1", source="chat"))
    while prune(sqlite_store, (START + 6 * DAY) * 10**6):
        pass
    take(sqlite_store, hourly("bot", START + 7 * DAY, 1, broken=False, release="1.1", source="chat"))
    assert listed(sqlite_store) == [before]
    take(sqlite_store, hourly("bot", START + 8 * DAY, 1, broken=True, release="1.2", source="chat"))
    [after] = listed(sqlite_store)
    assert (after.state, after.release, after.episodes[0]) == ("regressed", "1.2", before.episodes[0])


def test_a_fix_that_rewrites_the_anchor_line_still_resolves_it(sqlite_store, monkeypatch):
    traffic, original = hourly("bot", START, 2, broken=True, release="1.0"), prompt
    monkeypatch.setitem(globals(), "prompt", lambda *given: original(*given).replace("Rule 6 of", "The sixth rule of"))
    [incident] = agreed(sqlite_store, traffic + hourly("bot", START + 2 * HOUR, 4, broken=False, release="1.1"))
    assert incident.episodes[0].stopped_with == "1.1"


@pytest.mark.parametrize("others", [{"environment": "staging"}, {"source": "another"}])
def test_other_healthy_traffic_does_not_resolve_an_idle_incident(sqlite_store, others):
    traffic = hourly("bot", START, 2, broken=True) + hourly("bot", START + 2 * HOUR, 30, broken=False, **others)
    assert [each.state for each in agreed(sqlite_store, traffic)] == ["open"]


def test_a_fault_that_strikes_now_and_then_does_not_flap():
    traffic = [each for hour in range(96) for each in session("bot", START + hour * HOUR, broken=hour % 12 == 0)]
    [incident] = analyze(traffic, Detector()).incidents
    assert [each.findings for each in incident.episodes] == [5, 35]
    assert incident.episodes[0].monthly_saving_usd is None  # no release stopped it, and it lasted minutes


def test_no_release_is_credited_with_ending_a_rare_expiry():
    traffic = hourly("bot", START, 12, broken=False, release="1.0")
    for hour in (1, 5, 9):
        traffic += session("bot", START + hour * HOUR + 900, broken=False, turns=2, pace=600, release="1.0")
    traffic += hourly("bot", START + 12 * HOUR, 48, broken=False, release="1.1")
    [incident] = analyze(traffic, Detector()).incidents
    assert describe(incident.episodes) == "It stopped on 2026-09-22 and its workload went on without it."


def test_resolving_by_hand_ends_an_episode_and_reopening_overrules_a_stop(store):
    now = int(time.time())
    take(store, session("bot", now - DAY, broken=True, release="1.0"))
    take(store, hourly("bot", now - DAY + HOUR, 4, broken=False, release="1.1"))
    [incident] = listed(store)
    assert incident.state == "resolved"
    set_state(store, None, incident.id, "open")
    take(store, hourly("bot", now - 10 * HOUR, 4, broken=False, release="1.1"))
    assert listed(store)[0].state == "open"

    set_state(store, None, incident.id, "resolved")
    take(store, session("bot", now + 60, broken=True, release="1.2"))
    [incident] = listed(store)
    assert (incident.state, incident.release) == ("regressed", "1.2")
    assert [(each.findings, bool(each.resolved_at)) for each in incident.episodes] == [(5, True), (5, False)]
