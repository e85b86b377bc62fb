"""Analyzes calls and prints the result, for `analyze` and `run`."""

from pathlib import Path

from msgspec.structs import asdict

from cacheblame_cli.files.cores import analyze_with_status
from cacheblame_cli.files.diff_files import write_diffs
from cacheblame_cli.files.inputs import Inputs
from cacheblame_cli.files.origins import FindingOrigins
from cacheblame_cli.terminal import open_console, print_json
from cacheblame_detector.analysis import ALL_TIME, TimeRange
from cacheblame_detector.detector import Detector


def report_on(
    inputs: Inputs,
    detector: Detector,
    period: TimeRange = ALL_TIME,
    *,
    as_json: bool,
    diffs: Path | None = None,
    everything: bool = False,
    stderr: bool = False,
) -> None:
    """`stderr` does not apply to JSON."""
    report = analyze_with_status(inputs.snapshots, detector, period, every_diff=as_json or bool(diffs))
    origins = FindingOrigins(inputs.readings, report.findings)
    if diffs:
        write_diffs(report.findings, diffs)
    if as_json:
        print_json(asdict(report) | {"findings": [origins.record(finding) for finding in report.findings]})
        return
    from cacheblame_cli.blame.captured import CapturedBriefs  # JSON does without these imports
    from cacheblame_cli.files.report import print_report

    recommendations = report.savings.recommendations
    briefs = CapturedBriefs(inputs.snapshots, report.incidents, report.findings, recommendations, inputs.paths)
    print_report(open_console(stderr=stderr), report, origins, briefs, everything=everything)
