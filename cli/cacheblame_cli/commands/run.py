"""`cacheblame run`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import detector_options, hook_options

if TYPE_CHECKING:
    from cacheblame.options import Options
    from cacheblame_detector.detector import Detector


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--capture",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the calls in this file, with all their text, for analyze, check, savings and blame.",
)
@click.option("--report", is_flag=True, help="Print the report even if a collector takes the calls.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the report as JSON. The program's output goes to standard error."
)
@hook_options
@detector_options
def command(
    program: tuple[str, ...],
    capture: Path | None,
    report: bool,
    as_json: bool,
    options: "Options",
    detector: "Detector",
) -> None:
    """Run a program unchanged, and watch its model calls.

    They go to the collector if one is running. Otherwise a report on them is printed when the program ends. Exits as
    the program does.
    """
    if os.name != "posix":
        raise click.ClickException("`run` needs Linux or macOS. Use cacheblame.instrument() or `cacheblame proxy`.")
    from cacheblame_cli.run.session import run_watched

    run_watched(program, options, detector, capture=capture, report=report or as_json, as_json=as_json)
