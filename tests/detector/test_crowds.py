"""Many conversations that open alike are never mistaken for one another."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scenes import MARKER, Scene, as_chat, text

GREETING = "Welcome to the shop. I can track an order, start a return or answer questions about any of our products."
OPENINGS = {
    "a word": ["Hi"],
    "a long instruction": ["Begin the task. " * 40],
    "a canned greeting": ["Hi", GREETING, "Yes"],
    "examples": [*["What is the mood of this review? " * 4, "The mood of this review is positive. " * 3] * 6, "Go"],
}


def crowd(scene, size, opening, prompts, tagged):
    """Agents that open with the same messages, with one system prompt, their own, or a shared one plus their own."""
    first = scene.agent()
    first.tools = first.tools[:1]
    agents = []
    for number in range(size):
        agent = scene.agent(like=first, **({"conversation": f"c{number}"} if tagged else {}))
        roles = ["user", "assistant"] * len(opening)
        agent.messages = [{"role": role, "content": [text(words)]} for role, words in zip(roles, opening, strict=False)]
        agent.profile = scene.prose(10_000) if prompts == "shared, then own" else None
        if prompts == "own":
            agent.system = scene.prose(12_000)
        agents.append(agent)
    return agents


def send(agent, chat=False, **options):
    def edit(request):
        if agent.profile and chat:
            request["system"][0]["text"] += f"\n{agent.profile}"
        elif agent.profile:
            request["system"].append(text(agent.profile) | {"cache_control": MARKER})
        if chat:
            as_chat(request)

    return agent.send(edit, chat=chat, **{"after": 2, "duration_ms": 500} | options)


@settings(max_examples=40)
@given(
    order=st.lists(st.integers(0, 11), min_size=8, max_size=40),
    opening=st.sampled_from(sorted(OPENINGS)),
    prompts=st.sampled_from(["one", "own", "shared, then own"]),
    tagged=st.booleans(),
    scripted=st.booleans(),
    chat=st.booleans(),
)
def test_healthy_conversations_yield_no_finding_however_they_interleave(
    order, opening, prompts, tagged, scripted, chat
):
    scene = Scene(len(order))
    agents = crowd(scene, 12, OPENINGS[opening], prompts, tagged)
    for number in order:
        agent = agents[number]
        send(agent, chat)
        agent.chat(3_000, answer=GREETING if scripted else None)
        if scripted:  # every conversation goes on in the same words, as when one test set is run on many prompts
            agent.messages[-1]["content"] = [text(f"Step {len(agent.messages)}. " * 300)]
    assert scene.report("none").findings == []


@pytest.mark.parametrize("tagged", [False, True], ids=["untagged", "tagged"])
@pytest.mark.parametrize("opening", OPENINGS)
def test_each_conversation_that_comes_back_late_is_compared_with_its_own_request(opening, tagged):
    scene = Scene()
    agents = crowd(scene, 9, OPENINGS[opening], "own", tagged)
    firsts = [send(agent) for agent in agents]
    scene.now += 600
    for agent in agents:
        agent.chat(300)
    seconds = [send(agent) for agent in agents]
    found = [(each.baseline_id, each.request_id, each.cause) for each in scene.report("none").findings]
    assert found == [(first, second, "expired") for first, second in zip(firsts, seconds, strict=True)]


@pytest.mark.parametrize("tagged", [False, True], ids=["untagged", "tagged"])
@pytest.mark.parametrize("opening", OPENINGS)
def test_a_conversation_whose_start_was_not_recorded_is_not_compared_with_a_stranger(opening, tagged):
    scene = Scene()
    *agents, late = crowd(scene, 6, OPENINGS[opening], "own", tagged)
    for agent in agents:
        send(agent)
    late.chat(300)
    send(late)
    assert scene.report("none").findings == []


def test_a_real_break_in_a_tagged_crowd_is_found_against_the_right_request():
    scene = Scene()
    agents = crowd(scene, 9, OPENINGS["a word"], "own", tagged=True)
    firsts = [send(agent) for agent in agents]
    broken = copy.copy(agents[0])
    broken.system = f"Be brief.\n{broken.system}"
    broken.chat(300)
    second = send(broken)
    [finding] = scene.report("none").findings
    assert (finding.baseline_id, finding.request_id, finding.cause) == (firsts[0], second, "system_changed")
