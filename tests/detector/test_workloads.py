"""Which requests belong to one workload."""

import pytest

from cacheblame_detector.workloads import merge_workloads, workload_id
from tests.support.scenes import Scene


def ids(scene, content="none"):
    return [workload_id(snapshot) for snapshot in scene.snapshots(content)]


def clock_first(agent, system, number):
    agent.system = f"The time is 09:{number:02}:00.\n{system}"


def clock_inside(agent, system, number):
    agent.system = system.replace("\n", f"\nThe time is 09:{number:02}:00.\n", 1)


def tenant_in_a_long_first_line(agent, system, number):
    agent.system = f"You answer the customers of {'Acme' * number}{', and do so politely' * 6}.\n{system}"


def memory_appended(agent, system, number):
    agent.system = f"{system}\n{agent.scene.prose(20_000)}"


def tools_come_and_go(agent, system, number):
    agent.tools = [*agent.tools[:0:-1], agent.scene.tool(f"tenant_{number}")]


def model_and_release_change(agent, system, number):
    agent.settings["model"], agent.tags["release"] = f"claude-opus-4-{number}", str(number)


@pytest.mark.parametrize("tags", [{}, {"source": "app.ask"}], ids=["proxied", "hooked"])
@pytest.mark.parametrize(
    "vary",
    [
        clock_first,
        clock_inside,
        tenant_in_a_long_first_line,
        memory_appended,
        tools_come_and_go,
        model_and_release_change,
    ],
)
def test_what_varies_does_not_split_a_workload(vary, tags):
    scene = Scene()
    agent = scene.agent(**tags)
    system = agent.system
    for number in range(12):
        vary(agent, system, number)
        agent.send()
    assert len(set(ids(scene))) == 1
    assert ids(scene) == ids(scene, "all")


def test_a_clock_does_not_split_a_one_line_prompt():
    scene = Scene()
    agent = scene.agent()
    agent.tools = []
    for number in range(3):
        agent.system = f"You are a helpful assistant, and the time is 09:{number:02}."
        agent.send()
    assert len(set(ids(scene))) == 1


def test_the_sender_and_the_prompt_each_tell_workloads_apart():
    scene = Scene()
    first = scene.agent(source="a")
    others = [scene.agent(first, **{"source": "a"} | {tag: "b"}) for tag in ("source", "environment", "project")]
    same_tools = scene.agent(first, source="a")
    same_tools.system = scene.prose(12_000)
    for agent in (first, *others, same_tools):
        agent.send()
    scene.post(first.request() | {"tools": [], "system": "Name this conversation."}, first.tags)
    assert len(set(ids(scene))) == 6


def test_few_edits_change_the_id_and_merging_follows_those():
    scene = Scene()
    agent = scene.agent()
    lines = agent.system.splitlines()
    for number in range(len(lines)):
        agent.system = "\n".join([*lines[:number], "A new rule.", *lines[number + 1 :]])
        agent.send()
    scene.agent().send()
    *edited, stranger = ids(scene)
    assert 1 < len(set(edited)) <= 4
    merged = merge_workloads({workload_id(each): each for each in scene.snapshots("none")}.values())
    assert {merged[id] for id in edited} == {edited[0]}
    assert merged[stranger] == stranger


@pytest.mark.parametrize("named_lines", [1, 3])
def test_tenants_that_the_longest_lines_name_share_an_incident_however_their_requests_bunch(named_lines):
    scene = Scene()
    first = scene.agent()
    lines = first.system.splitlines()
    for tenant in range(16):
        named = [f"You serve shop {tenant}{', and gladly' * (12 + number)}." for number in range(named_lines)]
        for _ in range(5 if tenant == 12 else 1):
            agent = scene.agent(like=first)
            for turn in range(2):
                agent.system = "\n".join([lines[0], *named, *lines[1:], f"It is {len(scene.exchanges):04}."])
                agent.step() if turn else agent.send()
    findings = [finding for finding in scene.report("none").findings if finding.cause == "system_changed"]
    assert len(findings) >= 20
    assert len({finding.incident_id for finding in findings[-20:]}) == 1  # the first tenants showed no variation yet
