"""A request without a finding says why it has none."""

from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import replace

from cacheblame.model.snapshot import Usage
from cacheblame_detector.detector import Detector
from cacheblame_detector.judging import Judging
from cacheblame_detector.results import CAUSES, DETECTOR_VERSION, NOT_FLAGGED_TEXT, NotFlagged, owner_of
from tests.support.scenes import Scene, as_chat, text

# Each script is named after the reason that its last request must get. It may return snapshots that it has altered.


def read_in_full(scene, agent):
    agent.run(2)


def below_threshold(scene, agent):
    agent.run(1)
    agent.call("Short.")
    agent.send()
    agent.call("Short.")
    agent.send()
    agent.messages[-1]["content"][0]["content"] = "Trimmed."
    agent.step()


def nothing_to_reuse(scene, agent):
    agent.send()


def usage_unknown(scene, agent):
    agent.run(1)
    first, second = scene.snapshots()
    return [first, replace(second, usage=Usage())]


def usage_summed(scene, agent):
    agent.send()
    return [replace(scene.snapshots()[0], summed=True)]


def baseline_usage_unknown(scene, agent):
    agent.run(1)
    first, second = scene.snapshots()
    return [replace(first, usage=Usage()), second]


def conversation_unknown(scene, agent):
    agent.run(2)
    scene.agent().send()
    return [replace(each, tools=None, system=None, messages=None, markers=None) for each in scene.snapshots()]


def cache_unproven(scene, agent):
    agent.send(as_chat, chat=True)
    scene.evict()
    agent.step(as_chat, chat=True)
    return [replace(each, host="localhost", model="my-model") for each in scene.snapshots()]


def different_prompt(scene, agent):
    agent.send()
    other = scene.agent(like=agent)
    other.tools[0] = scene.tool("another")
    other.send()


def single_variant(scene, agent):
    agent.send()
    other = scene.agent(like=agent)
    other.system += "\nNever promise a delivery date."
    other.send()


def idle_too_long(scene, agent):
    agent.send()
    scene.agent(like=agent).send(after=900)


def too_short_to_cache(scene, agent):
    agent.tools, agent.system, agent.marker = [], "Be brief.", None
    for _ in range(2):
        agent.messages[0]["content"] = [text(scene.prose(20_000))]
        agent.send()


def markers_unknown(scene, agent):
    agent.send()
    scene.evict()
    scene.agent(like=agent).send()
    return [replace(each, markers=None) for each in scene.snapshots()]


def caching_starts(scene, agent):
    agent.marker = None
    agent.send()
    scene.agent(like=agent).send()


def markers_in_place(scene, agent):
    for _ in range(2):
        agent.messages[0]["content"] = [text(scene.prose(20_000))]
        agent.send()


def no_visible_fault(scene, agent):
    for _ in range(2):
        agent.messages[0]["content"] = [text(scene.prose(20_000))]
        agent.send(as_chat, chat=True)


@pytest.mark.parametrize("reason", get_args(NotFlagged))
def test_each_reason_is_given_where_it_holds(reason):
    scene = Scene()
    snapshots = globals()[reason](scene, scene.agent()) or scene.snapshots()
    *_, (_, verdict) = Judging(snapshots, Detector()).verdicts()
    assert (verdict.finding, verdict.not_flagged, verdict.detector_version) == (None, reason, DETECTOR_VERSION)
    assert NOT_FLAGGED_TEXT[reason].endswith(".")


def test_a_finding_needs_no_excuse():
    scene = Scene()
    agent = scene.agent()
    agent.send()
    agent.step(after=900)
    *_, (_, verdict) = Judging(scene.snapshots(), Detector()).verdicts()
    assert (verdict.finding.cause, verdict.not_flagged) == ("expired", None)


def test_the_manual_gives_every_cause_and_every_reason_for_no_finding():
    manual = (Path(__file__).parents[2] / "docs/causes.md").read_text()
    assert [cause for cause in CAUSES if f"| `{cause}` | `{owner_of(cause)}` |" not in manual] == []
    assert [name for name, text in NOT_FLAGGED_TEXT.items() if f"| `{name}` | {text} |" not in manual] == []
