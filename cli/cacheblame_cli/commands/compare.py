"""`cacheblame compare`."""

from typing import TYPE_CHECKING, Any

import click

from cacheblame_cli.options import Query, filter_options, json_option, query_options

if TYPE_CHECKING:
    from rich.table import Table


@click.command("compare")
@click.option("--release", "releases", nargs=2, required=True, metavar="A B", help="The releases before and after.")
@query_options
@filter_options
@json_option
def command(query: Query, releases: tuple[str, str], as_json: bool, **parameters: Any) -> None:
    """Compare two releases: hit rate, cost, losses and prompts."""
    import msgspec

    from cacheblame_cli.terminal import open_console, print_diff, print_json, printable
    from cacheblame_detector.diff.parts import Diff
    from cacheblame_detector.formatting import counted, dollars, short_release

    comparison = query("compare", before=releases[0], after=releases[1], **parameters)
    if as_json:
        print_json(comparison)
        return
    console = open_console()
    console.print(_figures(comparison))
    if change := comparison["cost_change_usd"]:
        before, after = (printable(short_release(each)) for each in releases)
        totals = comparison["after"]["summary"]
        requests = counted(
            totals["requests"] - totals["unpriced_requests"],
            "priced request" if totals["unpriced_requests"] else "request",
        )
        console.print(
            f"\nThe {requests} of {after} cost {dollars(abs(change))} "
            f"{'more' if change > 0 else 'less'} than as many did with {before}.",
            style="bold red" if change > 0 else "bold green",
        )
    for each in comparison["changes"]:
        place = "/".join(filter(None, (each["project"], each["source"])))
        console.print(f"\n{printable(place)}: {', '.join(each['dimensions']) or 'other settings'}", style="bold")
        print_diff(console, msgspec.convert(each["diff_parts"], Diff))
    if unmatched := comparison["unmatched_workloads"]:
        prompts = counted(unmatched, "prompt")
        console.print(f"\nNot compared: {prompts} with no counterpart found in the other release.", style="dim")
    if not comparison["changes"]:
        console.print("\nNo difference is known in system prompts, tools or settings.", style="dim")


def _figures(comparison: dict[str, Any]) -> "Table":
    from rich.text import Text

    from cacheblame_cli.terminal import plain_table, printable
    from cacheblame_detector.formatting import loss, percent, short_release, unit_price

    sides = comparison["before"], comparison["after"]
    points, extra = comparison["hit_rate_change"], comparison["cost_per_request_change_usd"]
    table = plain_table("", *(f">{printable(short_release(side['release']))}" for side in sides), ">Change")
    table.add_row("Requests", *(f"{side['summary']['requests']:,}" for side in sides))
    table.add_row(
        "Hit rate",
        *(percent(side["summary"]["hit_rate"]) for side in sides),
        Text(f"{points * 100:+.1f} points", "green" if points > 0 else "red") if points else "",
    )
    table.add_row(
        "Cost for each request",
        *(unit_price(side["cost_per_request_usd"]) for side in sides),
        Text(f"{'+' if extra > 0 else '-'}{unit_price(abs(extra))}", "red" if extra > 0 else "green") if extra else "",
    )
    table.add_row("Lost for each request", *(unit_price(side["lost_per_request_usd"]) for side in sides))
    table.add_row("Lost", *(loss(side["summary"]["lost_usd"], side["summary"]["unpriced_findings"]) for side in sides))
    causes = [
        {each["name"]: loss(each["lost_usd"], each["unpriced_findings"]) for each in side["causes"]} for side in sides
    ]
    for cause in causes[1] | causes[0]:
        table.add_row(f"  {cause}", *(own.get(cause, "-") for own in causes))
    return table
