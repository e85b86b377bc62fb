"""`cacheblame export`."""

import sys
from pathlib import Path
from typing import Any

import click

from cacheblame_cli.options import collector_options, filter_options, json_option

_FORMATS = ("csv", "jsonl", "json")


@click.command("export")
@click.argument("subject", type=click.Choice(["requests", "findings", "incidents"]), default="requests")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Instead of standard output.")
@click.option("--format", type=click.Choice(_FORMATS), help="[default: the output's suffix, else csv]")
@collector_options
@click.option("--project", envvar="CACHEBLAME_PROJECT", help="Only this project; otherwise all that the key sees.")
@filter_options
@click.option("--release", help="Only requests with this release.")
@json_option
def command(
    subject: str, output: Path | None, format: str | None, url: str, key: str | None, as_json: bool, **filters: Any
) -> None:
    """Write a collector's requests, findings or incidents as CSV or JSON Lines."""
    from cacheblame.transport.http import Collector

    suffix = output.suffix.lower().removeprefix(".") if output else ""
    format = "json" if as_json else format or (suffix if suffix in _FORMATS else "csv")
    chunks = Collector(url, key).download(f"/api/v1/export/{subject}", format=format, **filters)
    if output is None:
        sys.stdout.buffer.writelines(chunks)
        return
    # It replaces the file only once it is whole, so a failed export loses nothing and looks like none.
    partial = output.with_name(f"{output.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(output)
    except OSError as error:
        raise click.ClickException(f"cannot write {output}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)
