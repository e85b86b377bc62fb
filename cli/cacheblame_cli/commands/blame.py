"""`cacheblame blame`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import Query, detector_options, json_option, markdown_option, query_options

if TYPE_CHECKING:
    from cacheblame_detector.detector import Detector
    from cacheblame_detector.fixes.brief import Brief

_ID = re.compile(r"[0-9a-f]{8,32}")
_SHOWN = 10


@click.command("blame")
@click.argument("subjects", metavar="[PATH... | ID]", nargs=-1)
@click.option(
    "--repo",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The application's checkout.",
)
@query_options
@click.option("--all", "everything", is_flag=True, help=f"Print all, and not only the {_SHOWN} costliest.")
@json_option
@markdown_option
@detector_options
def command(
    subjects: tuple[str, ...],
    repo: Path,
    query: Query,
    everything: bool,
    as_json: bool,
    as_markdown: bool,
    detector: "Detector",
) -> None:
    """Find the line of code and the commit behind cache misses, with a fix to paste.

    Takes captures, or the id of an incident or recommendation on a collector; with both, that one of the captures.
    With neither, it takes the collector's open incidents and recommendations. Source code never leaves this machine.
    """
    from cacheblame_cli.blame import output
    from cacheblame_cli.blame.blamer import Blamer
    from cacheblame_cli.blame.git import Git
    from cacheblame_cli.terminal import open_console, print_json

    if as_json and as_markdown:
        raise click.UsageError("Give either --json or --markdown.")
    ids = [each for each in subjects if _ID.fullmatch(each) and not Path(each).exists()]
    paths = [click.Path(exists=True, path_type=Path)(each) for each in subjects if each not in ids]
    most = None if everything or as_json or ids else _SHOWN
    briefs, total = _of_files(paths, ids, detector, most) if paths else _of_collector(query, ids, most)
    blamer = Blamer(repo, Git.around(repo), paths)
    results = [(brief, blamer.blame(brief)) for brief in briefs]
    if as_json:
        print_json(output.as_json(results))
    elif as_markdown:
        output.print_markdown(results)
    else:
        console = open_console()
        for number, result in enumerate(results):
            console.print("\n" * bool(number), end="")
            output.print_blame(console, *result)
        if not results:
            console.print("There is no incident or recommendation to blame.")
    if total > len(results):
        click.echo(f"\nThose are the first {len(results)} of {total:,}: --all prints the others.", err=True)


def _of_files(
    paths: Sequence[Path], ids: Sequence[str], detector: "Detector", most: int | None
) -> tuple[list["Brief"], int]:
    """The briefs to print, and how many there are."""
    from cacheblame_cli.blame.sources import read_briefs, worth_showing

    briefs, _ = read_briefs(paths, detector)
    known = [*briefs.incidents, *briefs.recommendations]
    if unknown := [each for each in ids if each not in known]:
        raise click.ClickException(f"The captures have no incident or recommendation {unknown[0]}.")
    own = [each.id for each in briefs.incidents.values() if each.owner == "app"]
    chosen = ids or (known if most is None else worth_showing(own, briefs.recommendations.values()))
    return [briefs.brief(each) for each in chosen[:most]], len(chosen)


def _of_collector(query: Query, ids: Sequence[str], most: int | None) -> tuple[list["Brief"], int]:
    import msgspec

    from cacheblame_cli.blame.sources import fetch_brief, worth_showing
    from cacheblame_detector.savings.results import Recommendation

    if not ids:
        incidents = query("incidents", state=["open", "regressed"], owner="app", limit=1000)["items"]
        recommendations = msgspec.convert(query("savings")["recommendations"], list[Recommendation])
        own = [each["id"] for each in incidents]
        ids = [*own, *(each.id for each in recommendations)] if most is None else worth_showing(own, recommendations)
    return [fetch_brief(query, each) for each in ids[:most]], len(ids)
