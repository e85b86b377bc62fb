"""`cacheblame analyze`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import detector_options, json_option
from cacheblame_cli.period import local_time

if TYPE_CHECKING:
    from collections.abc import Sequence

    from cacheblame.files import Reading
    from cacheblame.model.snapshot import Snapshot
    from cacheblame_detector.detector import Detector


@click.command("analyze")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@json_option
@click.option(
    "--diffs",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write one file for each finding there.",
)
@click.option(
    "--since", type=local_time, metavar="TIME", help="Report only from this local time on: 2027-01-02, 12h or 7d."
)
@click.option("--until", type=local_time, metavar="TIME", help="Report only before this local time.")
@click.option("--all", "everything", is_flag=True, help="Print every incident and finding, and whole diffs and tables.")
@detector_options
def command(
    paths: tuple[Path, ...],
    as_json: bool,
    diffs: Path | None,
    since: int | None,
    until: int | None,
    everything: bool,
    detector: "Detector",
) -> None:
    """Explain the cache misses in files or folders.

    Reads captures, plain snapshots, cassettes, HAR, OTLP JSON and the logs of Claude Code, Codex and pi. Needs no
    server and stores nothing.
    """
    from cacheblame_cli.files.inputs import load_inputs

    if since is not None and until is not None and since >= until:
        raise click.UsageError("--since must be earlier than --until.")
    readings = load_inputs(paths)
    snapshots = [snapshot for reading in readings for snapshot in reading.snapshots]
    report_on(snapshots, detector, readings, (since, until), as_json=as_json, diffs=diffs, everything=everything)


def report_on(
    snapshots: "list[Snapshot]",
    detector: "Detector",
    readings: "Sequence[Reading]" = (),
    period: tuple[int | None, int | None] = (None, None),
    *,
    as_json: bool,
    diffs: Path | None = None,
    everything: bool = False,
    stderr: bool = False,
) -> None:
    """Judges the calls and prints the report, as `run` does too. `stderr` does not apply to JSON."""
    from msgspec.structs import asdict

    from cacheblame_cli.files.cores import analyze_with_status
    from cacheblame_cli.files.diff_files import write_diffs
    from cacheblame_cli.files.origins import FindingOrigins
    from cacheblame_cli.terminal import open_console, print_json
    from cacheblame_detector.analysis import TimeRange

    report = analyze_with_status(snapshots, detector, TimeRange(*period), every_diff=as_json or bool(diffs))
    origins = FindingOrigins(readings, report.findings)
    if diffs:
        write_diffs(report.findings, diffs)
    if as_json:
        print_json(asdict(report) | {"findings": [origins.record(finding) for finding in report.findings]})
    else:
        from cacheblame_cli.blame.captured import CapturedBriefs
        from cacheblame_cli.files.report import print_report

        briefs = CapturedBriefs(
            snapshots,
            report.incidents,
            report.findings,
            report.savings.recommendations,
            [each.path for each in readings],
        )
        print_report(open_console(stderr=stderr), report, origins, briefs, everything=everything)
