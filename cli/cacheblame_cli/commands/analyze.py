"""`cacheblame analyze`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import detector_options, json_option

if TYPE_CHECKING:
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
    from msgspec.structs import replace

    from cacheblame_cli.files.diff_files import write_diffs
    from cacheblame_cli.files.inputs import judging_status, load_inputs
    from cacheblame_cli.files.report import print_report
    from cacheblame_cli.terminal import open_console, print_json
    from cacheblame_detector.analysis import analyze

    readings = load_inputs(paths)
    with judging_status(readings):
        report = analyze([snapshot for reading in readings for snapshot in reading.snapshots], detector)
    if diffs:
        write_diffs(report.findings, diffs)
    if as_json:
        print_json(replace(report, findings=[finding.without_diff_parts() for finding in report.findings]))
    else:
        print_report(open_console(), report, everything=everything)
