"""`cacheblame savings`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import Query, detector_options, json_option, markdown_option, query_options

if TYPE_CHECKING:
    from cacheblame_detector.detector import Detector
    from cacheblame_detector.savings.results import Savings


@click.command("savings")
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=click.Path(exists=True, path_type=Path))
@query_options
@click.option("--environment", help="Only the workloads of this environment.")
@click.option("--source", help="Only the workloads of this source.")
@click.option("--model", help="Only the workloads of this model.")
@click.option("--all", "everything", is_flag=True, help="Print every recommendation and workload, with its plans.")
@json_option
@markdown_option
@detector_options
def command(
    paths: tuple[Path, ...],
    query: Query,
    everything: bool,
    as_json: bool,
    as_markdown: bool,
    detector: "Detector",
    **tags: str | None,
) -> None:
    """Say what the input bill could be, and which changes get it there.

    Replays the requests in files or folders. Without a path, shows what a collector found in its latest traffic.
    `cacheblame blame` gives the line to change and the code to paste.
    """
    import msgspec

    from cacheblame_cli.files.savings_report import print_savings
    from cacheblame_cli.terminal import open_console, print_json
    from cacheblame_detector.savings.results import Savings
    from cacheblame_detector.savings.totals import narrowed

    if as_markdown:
        _print_briefs(paths, query, detector, tags)
        return
    if paths:
        savings = narrowed([_from_files(paths, detector)], **tags)
    else:
        savings = msgspec.convert(query("savings", **tags), Savings)
    if as_json:
        print_json(savings)
    else:
        print_savings(open_console(), savings, everything=everything)


def _print_briefs(paths: tuple[Path, ...], query: Query, detector: "Detector", tags: dict[str, str | None]) -> None:
    from cacheblame_cli.blame.output import print_briefs
    from cacheblame_cli.blame.sources import fetch_brief, read_briefs
    from cacheblame_detector.savings.totals import narrowed

    if paths:
        briefs, savings = read_briefs(paths, detector)
        print_briefs((briefs.brief(each.id) for each in narrowed([savings], **tags).recommendations), paths)
    else:
        print_briefs(fetch_brief(query, each["id"]) for each in query("savings", **tags)["recommendations"])


def _from_files(paths: tuple[Path, ...], detector: "Detector") -> "Savings":
    from cacheblame_cli.files.cores import analyze_with_status
    from cacheblame_cli.files.inputs import load_inputs

    return analyze_with_status(load_inputs(paths, "none").snapshots, detector).savings
