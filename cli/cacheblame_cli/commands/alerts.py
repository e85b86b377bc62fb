"""`cacheblame alerts`."""

from typing import Any

import click

from cacheblame_cli.options import collector_options, json_option


@click.group("alerts")
def command() -> None:
    """See a collector's alerts and its digest, and test where they go."""


@command.command("list")
@click.option("--project", help="Only this project's.")
@click.option("--limit", type=click.IntRange(1, 1_000), default=20, help="How many, the latest first.")
@collector_options
@json_option
def list_alerts(project: str | None, limit: int, url: str, key: str | None, as_json: bool) -> None:
    """List alerts and what became of each delivery."""
    from cacheblame.transport.http import Collector
    from cacheblame_cli.terminal import open_console, plain_table, print_json, printable

    page = Collector(url, key).get("/api/v1/alerts", project=project, limit=limit)
    if as_json:
        print_json(page)
    elif not page["items"]:
        click.echo("No alerts have been raised.")
    else:
        table = plain_table("Time (UTC)", "Event", "Project", "Incident", "Deliveries")
        for alert in page["items"]:
            cells = (alert["time"][:19].replace("T", " "), alert["event"], alert["project"], alert["title"])
            table.add_row(
                *map(printable, cells), "\n".join(map(_describe_delivery, alert["deliveries"])) or "in a summary"
            )
        open_console().print(table)


@command.command()
@click.option("--project", help="The project to report on.  [default: the key's, else default]")
@collector_options
@json_option
def digest(project: str | None, url: str, key: str | None, as_json: bool) -> None:
    """Print the weekly digest as it would read for the last seven days."""
    from cacheblame.transport.http import Collector
    from cacheblame_cli.terminal import print_json, printable

    alert = Collector(url, key).get("/api/v1/alerts/digest", project=project)
    if as_json:
        print_json(alert)
    else:
        click.echo("\n".join(map(printable, (f"{alert['title']}, in {alert['project']}", *alert["details"]))))


@command.command()
@click.option("--project", help="The project whose targets to test.  [default: the key's, else default]")
@collector_options
@json_option
def test(project: str | None, url: str, key: str | None, as_json: bool) -> None:
    """Have the collector send a test alert to each target. Exits 1 if one fails."""
    from cacheblame.transport.http import Collector
    from cacheblame_cli.terminal import print_json

    alert = Collector(url, key).request("POST", "/api/v1/alerts/test", project=project)
    if as_json:
        print_json(alert)
    else:
        click.echo("\n".join(map(_describe_delivery, alert["deliveries"])))
    if any(delivery["error"] for delivery in alert["deliveries"]):
        raise SystemExit(1)


def _describe_delivery(delivery: dict[str, Any]) -> str:
    from cacheblame_cli.terminal import printable

    problem = f" (attempt {delivery['attempts']}: {delivery['error']})" if delivery["error"] else ""
    return printable(f"{delivery['target']}: {delivery['state']}{problem}")
