"""Queries on whole requests: one agent whose history is trimmed after the model has seen it."""

from dataclasses import replace

import pytest

from cacheblame.model.snapshot import DIMENSIONS
from cacheblame.parsing.reader import Reader
from cacheblame_cli.demo.provider import Provider
from cacheblame_collector.maintenance.retention import prune
from cacheblame_collector.queries import budgets, compare, findings, requests
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Filter
from cacheblame_detector.results import NOT_FLAGGED_TEXT
from tests.support.fleet import DETECTOR, HOUR, SECOND, START, UNPRICED, Call, fill

SYSTEM = "Answer from the logs.\n" * 1_000
MARKER = {"cache_control": {"type": "ephemeral"}}


def agent_request(*results):
    messages = [{"role": "user", "content": [{"type": "text", "text": "Why did the job fail?"}]}]
    for number, (tool, size) in enumerate(results):
        call = {"type": "tool_use", "id": f"call_{number}", "name": tool, "input": {}}
        result = {"type": "tool_result", "tool_use_id": f"call_{number}", "content": "x" * size}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    messages[-1]["content"][-1] |= MARKER
    return {
        "model": "claude-sonnet-4-5",
        "max_tokens": 1_000,
        "tools": [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "grep")],
        "system": [{"type": "text", "text": SYSTEM} | MARKER],
        "messages": messages,
    }


@pytest.fixture(scope="module")
def turns():
    provider, reader = Provider(), Reader("prompts")
    histories = [
        [],
        [("read", 60_000)],
        [("read", 60_000), ("grep", 50_000)],
        [("read", 100), ("grep", 50_000), ("grep", 0)],
    ]
    reply, tags = [{"type": "text", "text": "Looking."}], {"conversation": "job/7", "source": "debugger"}
    return [
        reader.read(provider.answer(agent_request(*history), reply, START / SECOND + 30 * number, tags))
        for number, history in enumerate(histories)
    ]


@pytest.fixture(scope="module")
def agent_store(filled_store, turns):
    return filled_store(turns)


def test_only_the_event_that_broke_the_cache_links_to_the_finding(agent_store, turns):
    (finding,) = findings.findings(agent_store, Filter()).items
    events = budgets.events(agent_store, Filter()).items
    assert {(each.kind, each.tool, each.size, each.request_id, each.incident_id) for each in events} == {
        ("tool_result_oversized", "read", 60_000, turns[1].id, None),
        ("tool_result_rewritten", "read", 100, turns[3].id, finding.incident_id),
        ("tool_result_empty", "grep", 0, turns[3].id, None),
    }
    assert [each.kind for each in budgets.events(agent_store, Filter(), tool="grep").items] == ["tool_result_empty"]
    assert len(budgets.events(agent_store, Filter(source="debugger"), kind="tool_result_oversized").items) == 1


@pytest.mark.parametrize("where", [Filter(), Filter(since_us=START + 1, until_us=START + 91 * SECOND)])
def test_events_are_counted_by_tool(agent_store, where):
    assert [(each.tool, each.kind, each.events) for each in budgets.events_by_tool(agent_store, where)] == [
        ("grep", "tool_result_empty", 1),
        ("read", "tool_result_oversized", 1),
        ("read", "tool_result_rewritten", 1),
    ]


def test_each_result_is_counted_once_in_its_size_class(agent_store):
    assert [
        (each.tool, each.least, each.below, each.results) for each in budgets.result_sizes(agent_store, Filter())
    ] == [
        ("grep", 0, 1, 1),
        ("grep", 20_001, 50_001, 1),
        ("read", 50_001, 100_001, 1),
    ]
    assert budgets.result_sizes(agent_store, Filter(since_us=START + HOUR)) == []


@pytest.mark.parametrize("where", [Filter(), Filter(conversation="job/7")])
def test_the_composition_is_the_mean_size_of_each_part(agent_store, where):
    (mean,) = budgets.composition(agent_store, where)
    assert (mean.source, mean.requests) == ("debugger", 4)
    assert mean.system == pytest.approx(len(SYSTEM), rel=0.06)
    assert mean.results == pytest.approx((60_000 + 110_000 + 50_100) / 4, rel=0.01)
    assert 0 < mean.tools < 300
    assert 0 < mean.history < 300


def test_a_request_shows_where_its_prompt_stopped_being_read(agent_store, turns):
    detail = requests.request(agent_store, None, turns[3].id)
    usage = turns[3].usage
    assert (detail.baseline.id, detail.relation) == (turns[2].id, "turns")
    assert "messages[2].content[0]" in detail.request.finding.diff
    assert sum(part.weight for part in detail.strip) == usage.prompt_tokens
    assert sum(part.weight for part in detail.strip if part.state == "cached") == usage.cache_read_tokens
    assert [(part.section, part.state) for part in detail.strip if part.weight > 1_000] == [
        ("system", "cached"),
        ("messages", "lost"),
    ]
    assert {each.kind for each in detail.events} == {"tool_result_rewritten", "tool_result_empty"}


def test_a_healthy_request_has_a_baseline_and_nothing_lost(agent_store, turns):
    detail = requests.request(agent_store, None, turns[2].id)
    assert (detail.baseline.id, detail.relation, detail.request.finding) == (turns[1].id, "prefix", None)
    assert (detail.not_flagged, detail.why_not_flagged) == ("read_in_full", NOT_FLAGGED_TEXT["read_in_full"])
    assert {part.state for part in detail.strip} == {"cached", "new"}
    assert requests.request_diff(agent_store, None, turns[2].id).diff == ""
    with pytest.raises(NotFoundError, match="has no finding"):
        findings.finding_diff(agent_store, None, turns[2].id)
    with pytest.raises(NotFoundError, match="continues no stored request"):
        requests.request_diff(agent_store, None, turns[0].id)


def test_dimensions_that_were_not_sent_are_unknown_and_a_deleted_baseline_makes_more_so(store):
    first = Call("a", START)
    fill(store, [first, first.then("b", "settings_changed", effort="low", after=200 * SECOND)])
    sent = dict.fromkeys(["system_prompt", "tool_schemas", "model", "cache_control"], "unchanged")
    detail = requests.request(store, "shop", "b")
    assert detail.dimensions == dict.fromkeys(DIMENSIONS, "unknown") | sent | {"effort": "changed"}
    assert [(part.state, part.weight) for part in detail.strip] == [("lost", 10_000), ("new", 510)]
    while prune(store, START + 100 * SECOND):
        pass
    pruned = requests.request(store, "shop", "b")
    assert (pruned.baseline, pruned.request.finding.diff) == (None, detail.request.finding.diff)
    assert pruned.dimensions == dict.fromkeys(DIMENSIONS, "unknown") | {"effort": "changed"}


def test_any_two_requests_are_diffed_and_a_key_tells_apart_those_that_share_an_id(store):
    fill(store, [Call("same", START, system="One."), Call("same", START + HOUR, system="Two.", conversation="other")])
    later, earlier = requests.requests(store, Filter()).items
    difference = requests.request_diff(store, None, later.key, earlier.key)
    assert {"-One.", "+Two."} <= set(difference.diff.splitlines())
    assert difference.dimensions["system_prompt"] == "changed"
    assert requests.request(store, None, "same").request.key == later.key
    with pytest.raises(NotFoundError):
        requests.request(store, "lab", later.key)


def test_releases_are_compared_for_each_priced_request_and_each_source_with_itself(open_store, database_url):
    store = open_store(database_url, detector=DETECTOR)
    good = Call("g0", START, release="good", conversation="g")
    bad = Call("b0", START + HOUR, release="bad", conversation="b")
    helper = Call(
        "h0", START + 2 * HOUR, release="good", conversation="h0", source="helper", model=UNPRICED, system="Hi"
    )
    broken = bad.then("b1", "system_changed", system="Be brief.\nIt is 10:42.")
    fill(
        store, [good, good.then("g1"), bad, broken, helper, replace(helper, id="h1", release="bad", conversation="h1")]
    )
    result = compare.compare(store, Filter(), "good", "bad")
    assert result.before.cost_per_request_usd == pytest.approx((0.02602 + 0.00427) / 2)
    assert result.after.cost_per_request_usd == pytest.approx((0.02602 + 0.02727) / 2)
    assert result.cost_change_usd == pytest.approx(0.023)
    assert result.hit_rate_change == pytest.approx(-10_000 / 30_530)
    assert (result.before.causes, [loss.name for loss in result.after.causes]) == ([], ["system_changed"])
    (change,) = result.changes
    assert (change.source, change.dimensions) == ("agent", ["system_prompt"])
    assert "+It is 10:42." in change.diff.splitlines()
    assert compare.compare(store, Filter(model=UNPRICED), "good", "bad").cost_change_usd is None
    with pytest.raises(NotFoundError, match="good, bad"):
        compare.compare(store, Filter(), "good", "typo")


def test_releases_that_share_no_source_are_compared_as_wholes(store):
    renamed = Call("b", START + HOUR, release="2", source="run", conversation="other", tool="fetch")
    fill(store, [Call("a", START, release="1", source="main"), renamed])
    (change,) = compare.compare(store, Filter(), "1", "2").changes
    assert change.dimensions == ["tool_schemas"]
