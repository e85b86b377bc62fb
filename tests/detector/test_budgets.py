import pytest

from cacheblame.model.events import Limits
from tests.support.scenes import Scene, as_chat, image, text


@pytest.fixture
def scene():
    return Scene()


def events(scene, **options):
    """Derived without any text."""
    report = scene.report("none", **options)
    return [(event.request_id, event.kind, event.tool, event.size, event.limit) for event in report.budget_events]


@pytest.mark.parametrize("options", [{}, {"edit": as_chat, "chat": True}], ids=["anthropic", "chat"])
def test_limits_are_exceeded_not_met_and_each_event_comes_once(scene, options):
    agent = scene.agent()
    sent = []
    for results in (["é" * 50_000], ["é" * 50_001], ["x" * 50_000] * 4, [*["x" * 50_000] * 4, "x"], [""], ["fine"]):
        agent.call(*results)
        sent.append(agent.send(**options))
    assert [event for event in events(scene) if event[1] != "context_near_limit"] == [
        (sent[1], "tool_result_oversized", "tool_0", 50_001, 50_000),
        (sent[3], "message_oversized", "tool_0", 200_001, 200_000),
        (sent[4], "tool_result_empty", "tool_0", 0, None),
    ]


def test_results_are_told_apart_when_their_calls_have_one_id(scene):
    agent = scene.agent()
    agent.counts_calls = True
    sent = []
    for result in ("", "", "first", "second"):
        agent.call(result)
        sent.append(agent.send())
    agent.messages[-3]["content"][0]["content"] = "cut"
    rewritten = agent.step()
    assert [event[:2] + event[4:] for event in events(scene)] == [
        (sent[0], "tool_result_empty", None),
        (sent[1], "tool_result_empty", None),
        (rewritten, "tool_result_rewritten", len("first")),
    ]


def test_an_image_is_neither_large_nor_empty(scene):
    agent = scene.agent()
    picture = image(1)
    picture["source"]["data"] *= 100
    agent.call([picture])
    agent.send()
    assert events(scene) == []


def test_a_tool_can_have_its_own_limit(scene):
    agent = scene.agent()
    agent.call("x" * 101)
    sent = agent.send()
    assert events(scene, limits=Limits(tools={"tool_0": 100})) == [(sent, "tool_result_oversized", "tool_0", 101, 100)]


def test_a_long_description_counts_once_for_each_version(scene):
    agent = scene.agent()
    agent.tools[1]["description"] = "x" * 2_049
    first = agent.run(1)[0]
    other = scene.agent(like=agent)
    other.send()
    other.tools[1]["description"] = "y" * 3_000
    second = other.step()
    assert [event[::3] for event in events(scene)] == [(first, 2_049), (second, 3_000)]


def test_a_rewritten_result_links_to_the_miss_that_it_caused(scene):
    agent = scene.agent()
    agent.run()
    agent.messages[2]["content"][0]["content"] = "[trimmed]"
    sent = agent.step()
    agent.step()
    report = scene.report("none")
    assert [(event.request_id, event.kind, event.incident_id) for event in report.budget_events] == [
        (sent, "tool_result_rewritten", report.incidents[0].id)
    ]


def test_the_context_crosses_the_line_once_and_is_then_compacted(scene):
    agent = scene.agent(conversation="long")
    agent.settings |= {"max_tokens": 32_000, "model": "claude-opus-4-5"}
    agent.send()
    for _ in range(17):
        agent.call("x" * 45_000)
        agent.send()
    agent.messages = [{"role": "user", "content": [text("A summary.")]}]
    compacted = agent.send()
    crossing, compaction = events(scene)
    assert (crossing[1], crossing[4]) == ("context_near_limit", 200_000 - 20_000 - 13_000)
    assert 167_000 < crossing[3] < 167_000 + 12_000
    assert compaction[:2] == (compacted, "compaction")


def test_a_context_beyond_the_listed_window_is_measured_against_the_long_one(scene):
    agent = scene.agent(conversation="resumed")
    agent.settings["max_tokens"] = 32_000
    for _ in range(25):
        agent.call("x" * 45_000)
    agent.send()
    assert events(scene) == []
    for _ in range(64):
        agent.call("x" * 45_000)
    agent.send()
    [(_, kind, _, _, limit)] = events(scene)
    assert (kind, limit) == ("context_near_limit", 1_000_000 - 20_000 - 13_000)
