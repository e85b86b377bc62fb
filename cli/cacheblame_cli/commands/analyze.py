"""`cacheblame analyze`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import detector_options, json_option
from cacheblame_cli.period import local_time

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
    from cacheblame_cli.files.reporting import report_on
    from cacheblame_detector.analysis import TimeRange

    if since is not None and until is not None and since >= until:
        raise click.UsageError("--since must be earlier than --until.")
    period = TimeRange(since, until)
    report_on(load_inputs(paths), detector, period, as_json=as_json, diffs=diffs, everything=everything)
