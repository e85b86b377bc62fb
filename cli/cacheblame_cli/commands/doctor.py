"""`cacheblame doctor`."""

import click

from cacheblame_cli.options import collector_options, json_option


@click.command("doctor")
@collector_options
@click.option("--project", help="Only this project.")
@json_option
def command(url: str, key: str | None, project: str | None, as_json: bool) -> None:
    """Check the connection to a collector, and what it has seen.

    Exits with 1 if the collector cannot be reached, or if the hook could not send with the key.
    """
    from cacheblame_cli.doctor import examine, print_checkup
    from cacheblame_cli.terminal import print_json

    checkup = examine(url, key, project)
    (print_json if as_json else print_checkup)(checkup)
    raise SystemExit(1 if checkup.problem else 0)
