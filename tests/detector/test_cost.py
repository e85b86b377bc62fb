"""Judging broken traffic costs what changed, and not the size of the prompt. Steps are counted, never timed."""

import sys

import pytest

from cacheblame_detector.baseline.history import MemoryHistory
from cacheblame_detector.baseline.index_keys import IndexKeys
from cacheblame_detector.detector import Detector
from tests.support.scenes import Scene, unmark


def lines_run_for_the_last_request(scene):
    *earlier, last = scene.snapshots("none")
    detector, history, lines = Detector(), MemoryHistory(), 0
    for snapshot in earlier:
        detector.judge(snapshot, history)
        history.add(snapshot, IndexKeys(snapshot).listed())

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        verdict = detector.judge(last, history)
        IndexKeys(last).listed()
    finally:
        sys.settrace(tracer)
    assert verdict.finding
    return lines


def clock_in_each_new_conversation(scene, size):
    first = scene.agent()
    body = scene.prose(size * 100)
    for minute in range(4):
        agent = scene.agent(like=first)
        agent.system = f"The time is now 10:1{minute} in the depot's own zone.\n{body}"
        agent.send()


def long_history(scene, size, edit):
    agent = scene.agent()
    for _ in range(size):
        agent.chat(100, answer=scene.prose(100))
    agent.run(3, edit)


def no_markers(scene, size):
    long_history(scene, size, lambda request: [unmark(request, section) for section in ("system", "messages")])


def stuck_marker(scene, size):
    long_history(scene, size, lambda request: unmark(request, "messages"))


@pytest.mark.parametrize("traffic", [clock_in_each_new_conversation, no_markers, stuck_marker])
def test_a_prompt_ten_times_as_large_takes_hardly_more_steps(traffic):
    small, large = Scene(), Scene()
    traffic(small, 100)
    traffic(large, 1_000)
    assert lines_run_for_the_last_request(large) < 1.25 * lines_run_for_the_last_request(small)
