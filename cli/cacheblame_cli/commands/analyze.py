"""`cacheblame analyze`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import detector_options, json_option

if TYPE_CHECKING:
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
@click.option("--all", "everything", is_flag=True, help="Print every incident and finding, and whole diffs.")
@detector_options
def command(paths: tuple[Path, ...], as_json: bool, diffs: Path | None, everything: bool, detector: "Detector") -> None:
    """Explain the cache misses in files or folders.

    Reads captures, plain snapshots, Claude Code logs and Codex logs. Needs no server and stores nothing.
    """
    from cacheblame_cli.files.inputs import load_inputs

    snapshots = [snapshot for reading in load_inputs(paths) for snapshot in reading.snapshots]
    report_on(snapshots, detector, as_json=as_json, diffs=diffs, everything=everything)


def report_on(
    snapshots: "list[Snapshot]",
    detector: "Detector",
    *,
    as_json: bool,
    diffs: Path | None = None,
    everything: bool = False,
    stderr: bool = False,
) -> None:
    """Judges the calls and prints the report, as `run` does too. `stderr` does not apply to JSON."""
    from msgspec.structs import replace

    from cacheblame_cli.files.diff_files import write_diffs
    from cacheblame_cli.files.inputs import judging_status
    from cacheblame_cli.files.report import print_report
    from cacheblame_cli.terminal import open_console, print_json
    from cacheblame_detector.analysis import analyze

    with judging_status(len(snapshots)):
        report = analyze(snapshots, detector)
    if diffs:
        write_diffs(report.findings, diffs)
    if as_json:
        print_json(replace(report, findings=[finding.without_diff_parts() for finding in report.findings]))
    else:
        print_report(open_console(stderr=stderr), report, everything=everything)
