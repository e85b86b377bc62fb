"""`cacheblame check`"""

import os
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import detector_options, json_option

if TYPE_CHECKING:
    from cacheblame_detector.detector import Detector


def _read_causes(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
    from cacheblame_detector.results import CAUSES

    choice = click.Choice(CAUSES, case_sensitive=False)
    return frozenset(choice.convert(cause.strip(), option, context) for value in values for cause in value.split(","))


def _read_share(context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    with suppress(ValueError):
        if 0 <= (share := float(value.removesuffix("%")) / (100 if value.endswith("%") else 1)) <= 1:
            return share
    raise click.BadParameter(f"{value!r} is not a share such as 0.9 or 90%")


@click.command("check")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--min-hit-rate", metavar="SHARE", callback=_read_share, help="Fail under this hit rate: 0.9 or 90%.")
@click.option(
    "--max-avoidable",
    metavar="SHARE",
    callback=_read_share,
    help="Fail if more of the input cost than this is avoidable: 0.1 or 10%.",
)
@click.option("--allow", metavar="CAUSE", multiple=True, callback=_read_causes, help="Let this cause pass. Repeatable.")
@json_option
@detector_options
def command(
    paths: tuple[Path, ...],
    min_hit_rate: float | None,
    max_avoidable: float | None,
    allow: frozenset[str],
    as_json: bool,
    detector: "Detector",
) -> None:
    """Fail if the application breaks its cache: a gate for CI.

    Exits with 0 when clean, 1 on a finding owned by `app`, a low hit rate or too much waste, and 2 on unusable or
    empty input.
    """
    from msgspec.structs import replace

    from cacheblame_cli.blame.captured import CapturedBriefs
    from cacheblame_cli.files.gate import check, print_result
    from cacheblame_cli.files.github import commands_stopped, print_annotations
    from cacheblame_cli.files.inputs import load_inputs
    from cacheblame_cli.terminal import open_console, print_json

    inputs = load_inputs(paths)
    result = check(paths, inputs, detector, allow, min_hit_rate, max_avoidable, every_diff=as_json)
    recommendations = result.savings.recommendations if result.savings else ()
    briefs = CapturedBriefs(inputs.snapshots, result.incidents, result.findings, recommendations, inputs.paths)
    on_github = os.environ.get("GITHUB_ACTIONS") == "true"
    with commands_stopped(to_stderr=as_json) if on_github else nullcontext():
        if as_json:
            print_json(replace(result, findings=[finding.without_diff_parts() for finding in result.findings]))
        else:
            print_result(open_console(), result, briefs)
    if on_github:
        print_annotations(result, inputs.readings, briefs, to_stderr=as_json)
    raise SystemExit(0 if result.passed else 1)
