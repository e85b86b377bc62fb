"""`cacheblame costs`."""

from typing import Any

import click

from cacheblame_cli.options import Query, filter_options, json_option, query_options


@click.command("costs")
@click.option("--by", default="source", metavar="TAG", help="Any tag, such as model, release or one of your own.")
@query_options
@filter_options
@click.option("--release", help="Only requests with this release.")
@click.option("--limit", type=click.IntRange(min=1), default=25, help="How many to list. --json has them all.")
@json_option
def command(query: Query, by: str, limit: int, as_json: bool, **filters: Any) -> None:
    """Show spend and loss for each value of a tag, costliest first."""
    from cacheblame_cli.terminal import open_console, plain_table, print_json, printable
    from cacheblame_detector.formatting import counted, loss, percent

    by = by.removeprefix("tag:")
    answer = query("breakdown", by=f"tag:{by}", **filters)
    if as_json:
        print_json(answer)
        return
    console, shares = open_console(), answer["items"]
    if not any(share["value"] for share in shares):
        known = ", ".join(["model", "source", "environment", "release", *query("tags", **filters)["items"]])
        console.print(printable(f"No request that matches has the tag {by}. Try one of: {known}."))
        return
    table = plain_table(printable(by), ">Requests", ">Hit rate", ">Spend", ">Lost")
    for share in shares[:limit]:
        totals = share["summary"]
        spend, lost = (
            loss(totals[usd], totals[unpriced])
            for usd, unpriced in (("cost_usd", "unpriced_requests"), ("lost_usd", "unpriced_findings"))
        )
        value = printable(share["value"]) or "(none)"
        table.add_row(value, f"{totals['requests']:,}", percent(totals["hit_rate"]), spend, lost)
    console.print(table)
    if len(shares) > limit:
        console.print(f"And {counted(len(shares) - limit, 'other')}: raise --limit to list them.", style="dim")
