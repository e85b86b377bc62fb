"""Decides whether `check` passes, and prints why."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec
from rich.console import Console

from cacheblame_cli.blame.captured import CapturedBriefs
from cacheblame_cli.blame.output import print_suspect
from cacheblame_cli.files.cores import analyze_with_status
from cacheblame_cli.files.inputs import Inputs, UnusableInputError
from cacheblame_cli.files.savings_report import print_top_recommendations
from cacheblame_cli.terminal import print_finding, printable
from cacheblame_detector.causes.cache_state import without_false_zeros
from cacheblame_detector.detector import Detector
from cacheblame_detector.formatting import counted, percent
from cacheblame_detector.grouping import Incident
from cacheblame_detector.judging import EXAMPLES
from cacheblame_detector.results import Finding
from cacheblame_detector.savings.results import Savings
from cacheblame_detector.summary import Summary


class CheckResult(msgspec.Struct):
    """What `check --json` prints. Its findings and incidents are those that fail the check."""

    passed: bool
    reasons: list[str]
    predicted: bool
    summary: Summary
    findings: list[Finding]
    incidents: list[Incident]
    tolerated: int  # findings that are allowed, or not the application's doing
    savings: Savings | None = None  # if too much is avoidable


def check(
    paths: Iterable[Path],
    inputs: Inputs,
    detector: Detector,
    allow: frozenset[str],
    min_hit_rate: float | None,
    max_avoidable: float | None,
    every_diff: bool,
) -> CheckResult:
    """Raises `UnusableInputError` if the input could not be read, so that an empty check never passes."""
    snapshots, named = inputs.snapshots, set(paths)
    for reading in inputs.readings:
        damaged = reading.recognised and reading.problems and not reading.snapshots
        if damaged or (reading.path in named and not reading.recognised):
            raise UnusableInputError(f"No request could be read from {printable(reading.path)}.")
    if not snapshots:
        raise UnusableInputError("The input holds no successful request.")
    predicted = all(without_false_zeros(snapshot).usage.cache_read_tokens is None for snapshot in snapshots)
    if predicted and (
        (min_hit_rate, max_avoidable) != (None, None) or not any(snapshot.all_messages for snapshot in snapshots)
    ):
        raise UnusableInputError("No request in the input reports how many tokens it read from the cache.")
    report = analyze_with_status(snapshots, detector, predict=predicted, every_diff=every_diff)
    incidents = [each for each in report.incidents if each.owner == "app" and each.cause not in allow]
    findings = [each for each in report.findings if each.owner == "app" and each.cause not in allow]
    reasons = []
    if findings:
        reasons.append(f"{counted(len(findings), 'cache break')} in {counted(len(incidents), 'incident')}")
    if min_hit_rate is not None and (hit_rate := report.summary.hit_rate or 0) < min_hit_rate:
        reasons.append(f"the hit rate is {hit_rate:.2%}, under the minimum of {min_hit_rate:.2%}")
    is_wasteful = max_avoidable is not None and report.savings.avoidable_share > max_avoidable
    if is_wasteful:
        avoidable = report.savings.avoidable_share
        reasons.append(f"{avoidable:.1%} of the input cost is avoidable, over the maximum of {max_avoidable:.1%}")
    savings = report.savings if is_wasteful else None
    tolerated = len(report.findings) - len(findings)
    return CheckResult(not reasons, reasons, predicted, report.summary, findings, incidents, tolerated, savings)


def print_result(console: Console, result: CheckResult, briefs: CapturedBriefs) -> None:
    shown: set[tuple[str, str]] = set()
    seen = Counter[str]()
    for finding in result.findings:
        seen[finding.incident_id] += 1
        if seen[finding.incident_id] <= EXAMPLES and (finding.incident_id, finding.diff) not in shown:
            shown.add((finding.incident_id, finding.diff))
            print_finding(console, finding)
            print_suspect(console, briefs.suspect(finding.incident_id))
            console.print()
    if repeats := len(result.findings) - len(shown):
        console.print(f"Not printed: {counted(repeats, 'finding')} of the same incidents. --json lists them all.")
    if result.savings:
        print_top_recommendations(console, result.savings, briefs)
    facts = [counted(result.summary.requests, "request")]
    facts += [
        "no usage, so this is a prediction" if result.predicted else f"hit rate {percent(result.summary.hit_rate)}"
    ]
    if "hit_rate" in result.summary.caveats:
        facts[-1] += f" {result.summary.caveats['hit_rate']}"
    facts += [f"{counted(result.tolerated, 'finding')} allowed or not owned by the application"] * bool(
        result.tolerated
    )
    verdict = "Passed" if result.passed else f"Failed: {'; '.join(result.reasons)}"
    console.print(f"{verdict} ({', '.join(facts)}).", style="green" if result.passed else "bold red", soft_wrap=True)
