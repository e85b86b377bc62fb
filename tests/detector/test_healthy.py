"""Traffic that looks like a fault and is none."""

import copy
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame_detector.baseline.history import MemoryHistory
from tests.support.scenes import MARKER, Scene, as_chat, text, unmark

REMINDER = text("<reminder>" + "Follow the house rules at all times. " * 300 + "</reminder>")


def rewind(scene, agent):
    agent.run(6)
    del agent.messages[5:]
    agent.chat(200)
    agent.run(2)


def question_rewritten_beside_the_same_reminder(scene, agent):
    agent.send()
    for _ in range(4):
        agent.chat()
        agent.messages[-1]["content"].append(REMINDER)
        agent.send()
    del agent.messages[5:]
    agent.messages[-1]["content"][0] = text("Let me put it another way.")
    agent.run(1)


def long_side_requests_that_share_the_prefix(scene, agent):
    agent.run(1)
    for _ in range(3):
        side = agent.fork()
        side.chat(20_000)
        side.send()
        agent.messages.append(side.messages[-2])
        agent.messages.append({"role": "user", "content": [text(scene.prose(300))]})
        agent.send()


def subagents_with_the_same_tools_and_boilerplate(scene, agent):
    agent.messages[0]["content"].insert(0, REMINDER)
    agent.run(2)
    for _ in range(3):
        helper = scene.agent(like=agent, **agent.tags)
        helper.system = scene.prose(4_000)
        helper.messages[0]["content"].insert(0, REMINDER)
        helper.run(1)
        agent.step()


def a_titling_call_with_the_same_first_message(scene, agent):
    agent.messages[0]["content"] = [text(scene.prose(20_000))]
    scene.post(agent.request() | {"tools": [], "system": "Name this conversation."})
    agent.run(2)


def one_shot_requests_with_long_distinct_documents(scene, agent):
    for _ in range(4):
        agent.messages[0]["content"] = [text(scene.prose(20_000))]
        agent.send()


def few_shot_examples_before_long_distinct_questions(scene, agent):
    def mark_examples(request):
        request["messages"][-2]["content"][-1]["cache_control"] = MARKER

    agent.chat(3_000)
    agent.chat(3_000)
    for _ in range(4):
        agent.messages[-1]["content"] = [text(scene.prose(20_000))]
        agent.send(mark_examples)


def retrieved_context_after_the_marker(scene, agent):
    agent.run(4, lambda request: request["messages"][-1]["content"].append(text(scene.prose(20_000))))


def clock_after_the_marker(scene, agent):
    def stamp(request):
        request["system"].append(text(f"It is 10:{len(scene.exchanges):02}."))
        unmark(request, "messages")

    for _ in range(4):
        scene.agent(like=agent).send(stamp)


def new_conversations_after_the_lifetime(scene, agent):
    for _ in range(3):
        scene.agent(like=agent).send(after=900)


def the_same_script_run_again_tomorrow(scene, agent):
    agent.tags["conversation"] = "monday"
    agent.run(3)
    script, scene.now = agent.messages, scene.now + 86_400
    agent.tags = {"conversation": "tuesday"}
    for length in range(1, len(script) + 1, 2):
        agent.messages = script[:length]
        agent.send()


def a_new_release_edits_the_prompt_between_conversations(scene, agent):
    agent.tags["release"] = "1"
    agent.run(1)
    other = scene.agent(like=agent, release="2")
    other.system = f"Be brief.\n{agent.system}"
    other.run(1)


def a_rule_is_reworded_between_conversations(scene, agent):
    agent.run(1)
    lines = agent.system.split("\n")
    agent.system = "\n".join([*lines[:40], "Never promise a delivery date.", *lines[41:]])
    for _ in range(3):
        scene.agent(like=agent).run(1)


def small_prompts_without_markers(scene, agent):
    agent.tools, agent.system, agent.marker = [], "Be brief.", None
    for _ in range(5):
        agent.chat(200)
        agent.send()


def the_default_effort_is_stated(scene, agent):
    agent.run()
    agent.settings["output_config"] = {"effort": "high"}
    agent.step()


def conversations_that_both_say_done(scene, agent):
    other = scene.agent(like=agent)
    for _ in range(4):
        for each in (agent, other):
            each.send()
            each.chat(answer="Done.")


def forks_whose_calls_all_have_one_id(scene, agent):
    agent.counts_calls = True
    agent.run(1)
    other = agent.fork()
    for each in (agent, agent, other, other, agent):
        each.step()


def conversations_in_which_the_model_makes_the_same_first_call(scene, agent):
    agent.call()
    for _ in range(3):
        other = scene.agent(like=agent)
        other.send()
        other.messages += copy.deepcopy(agent.messages[1:])
        other.messages[-1]["content"][0]["content"] = scene.prose(12_000)
        other.run(1)


def a_prefill_is_replaced_by_the_answer(scene, agent):
    agent.run(3, lambda request: request["messages"].append({"role": "assistant", "content": "{"}))


def retrieved_context_is_cut_from_each_answered_question(scene, agent):
    def retrieve(request):
        request["messages"][-1]["content"][0]["text"] += scene.prose(15_000)
        as_chat(request)

    agent.send(as_chat, chat=True)
    for _ in range(3):
        agent.chat(100)
        agent.send(retrieve, chat=True)


HEALTHY = [script for script in list(globals().values()) if getattr(script, "__module__", "") == __name__]


@pytest.mark.parametrize("tags", [{}, {"conversation": "one"}], ids=["untagged", "tagged"])
@pytest.mark.parametrize("script", HEALTHY, ids=lambda script: script.__name__)
def test_healthy_traffic_has_no_finding(script, tags):
    scene = Scene()
    script(scene, scene.agent(**tags))
    report = scene.report("none")
    assert (report.findings, report.budget_events) == ([], [])


def test_a_very_long_conversation_takes_a_bounded_number_of_lookups(monkeypatch):
    scene = Scene()
    agent = scene.agent()
    for _ in range(1_000):
        agent.chat(1, answer="OK")
    agent.run(1)
    lookups, earlier = Counter(), MemoryHistory.earlier

    def counted(history, key, before):
        lookups[before.id] += 1
        return earlier(history, key, before)

    monkeypatch.setattr(MemoryHistory, "earlier", counted)
    scene.report("none")
    first, second = lookups.values()
    assert first < 250
    assert second < 6


STEPS = st.tuples(st.integers(0, 2), st.sampled_from(["call", "calls", "chat", "retry"]), st.integers(1, 30_000))


@given(steps=st.lists(STEPS, min_size=1, max_size=12), chat=st.booleans(), tagged=st.booleans(), alike=st.booleans())
def test_append_only_traffic_within_the_lifetime_never_yields_a_finding(steps, chat, tagged, alike):
    scene = Scene(len(steps))
    first = scene.agent()
    agents = [scene.agent(first if alike else None, **({"conversation": str(n)} if tagged else {})) for n in range(3)]
    options = {"edit": as_chat if chat else None, "chat": chat, "after": 15}
    for agent in agents:
        agent.send(**options)
    for number, action, size in steps:
        agent = agents[number]
        if action == "chat":
            agent.chat(size)
        elif action != "retry":
            agent.call(*(scene.prose(size) for _ in range(1 if action == "call" else 4)))
        agent.send(**options)
    report = scene.report()
    assert report.summary.requests == len(steps) + 3
    assert report.findings == []


@pytest.mark.parametrize(("template", "task", "compactions"), [(0, 400, 0), (8_000, 200, 0), (0, 3_000, 1)])
def test_a_new_task_under_the_same_tag_is_no_compaction_and_a_summary_is(template, task, compactions):
    scene = Scene()
    agent, preamble = scene.agent(conversation="desk"), scene.prose(template)
    agent.messages = [{"role": "user", "content": [text(f"{preamble}\n{scene.prose(200)}")]}]
    agent.run(5)
    agent.messages = [{"role": "user", "content": [text(f"{preamble}\n{scene.prose(task)}")]}]
    agent.run(1)
    report = scene.report("none")
    assert [finding.cause for finding in report.findings].count("compacted") == compactions
    assert len(report.budget_events) == compactions
