"""The score that `make accuracy` prints."""

import pytest

from benchmarks.accuracy import labelled_cases, score
from cacheblame_detector.detector import Detector


@pytest.fixture(scope="module")
def cases():
    return labelled_cases(seed=0)


def test_every_case_is_right_when_all_are_sent_at_once(cases):
    assert score(cases, Detector()).wrong_cases == []


def test_the_score_counts_each_kind_of_error(cases):
    case = next(case for case in cases if case.name == "clock_in_system")
    healthy, *faulty = (snapshot.id for snapshot in case.scene.snapshots())
    mislabelled = case._replace(causes={healthy: "expired", faulty[0]: "expired", faulty[1]: "system_changed"})
    outcomes, wrong = score([mislabelled], Detector())
    assert outcomes == {"missed": 1, "with a wrong cause": 1, "faulty, with the right cause": 1, "false alarms": 2}
    assert wrong == ["clock_in_system"]
