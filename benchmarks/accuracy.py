"""Scores the detector on labelled cases that the project generates: `python -m benchmarks.accuracy [SEED]`.

The cases are the scripts in tests/detector: one for each way of breaking a cache, and healthy traffic that looks
like one. A script says which of its requests are faulty and why, and the demo's simulated provider bills them.

The tests judge each script alone. Here all of them are sent at the same time by one project, without tags or prompt
text, and the seed picks new text. The rules were developed on these scripts, so the score shows regressions and
says little about traffic of other kinds.
"""

import sys
from collections import Counter
from typing import NamedTuple

from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.detector.test_faults import FAULTS
from tests.detector.test_healthy import HEALTHY
from tests.support.scenes import Scene


class Case(NamedTuple):
    name: str
    scene: Scene
    causes: dict[str, str]  # of the faulty requests, by id


class Score(NamedTuple):
    requests: Counter[str]  # by outcome
    wrong_cases: list[str]


def labelled_cases(seed: int) -> list[Case]:
    cases = []
    for script, cause, *_ in [*(fault.values for fault in FAULTS), *((script, None) for script in HEALTHY)]:
        scene = Scene(f"{seed} {script.__name__}")
        faulty = script(scene, scene.agent())
        cases.append(Case(script.__name__, scene, dict.fromkeys(faulty, cause) if cause else {}))
    return cases


def score(cases: list[Case], detector: Detector) -> Score:
    snapshots = [(case, snapshot) for case in cases for snapshot in case.scene.snapshots("none")]
    report = analyze([snapshot for _, snapshot in snapshots], detector)
    found = {finding.request_id: finding.cause for finding in report.findings}
    outcomes, wrong = Counter[str](), set()
    for case, snapshot in snapshots:
        label, cause = case.causes.get(snapshot.id), found.get(snapshot.id)
        if label == cause:
            outcomes["faulty, with the right cause" if label else "healthy, and not flagged"] += 1
        else:
            outcomes["false alarms" if not label else "with a wrong cause" if cause else "missed"] += 1
            wrong.add(case.name)
    return Score(outcomes, sorted(wrong))


if __name__ == "__main__":
    cases = labelled_cases(int(sys.argv[1]) if sys.argv[1:] else 0)
    outcomes, wrong = score(cases, Detector())
    for outcome, count in outcomes.most_common():
        print(f"{count:5} requests {outcome}")
    print(*(f"wrong: {name}\n" for name in wrong), f"{len(cases) - len(wrong)} of {len(cases)} cases right", sep="")
    sys.exit(bool(wrong))
