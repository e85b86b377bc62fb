"""`cacheblame import`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from cacheblame_cli.options import CONTENT_CHOICE, collector_options, json_option

if TYPE_CHECKING:
    from cacheblame.model.content import Content


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@collector_options
@click.option(
    "--project",
    envvar="CACHEBLAME_PROJECT",
    help="Put every request in this project. CACHEBLAME_PROJECT does so for those that name none.",
)
@click.option(
    "--content",
    envvar="CACHEBLAME_CONTENT",
    type=CONTENT_CHOICE,
    default="prompts",
    help="The text to send: none, the system prompt and tools, or messages too.",
)
@click.option("--follow", is_flag=True, help="Keep sending what is added, until interrupted.")
@json_option
def command(
    paths: tuple[Path, ...],
    url: str,
    key: str | None,
    project: str | None,
    content: "Content",
    follow: bool,
    as_json: bool,
) -> None:
    """Send files or folders to a collector.

    Reads what `analyze` reads. Importing a file again changes nothing, and imported requests raise no alert.
    """
    from cacheblame.transport.http import Collector
    from cacheblame.transport.uploader import Uploader
    from cacheblame_cli.files.importer import Importer, follow_inputs, in_batches
    from cacheblame_cli.files.inputs import read_inputs
    from cacheblame_cli.terminal import open_console, print_json

    named = click.get_current_context().get_parameter_source("project") is ParameterSource.COMMANDLINE
    collector = Collector(url, key)
    collector.get("/healthz")  # a wrong address fails now, before any reading; later outages are retried
    uploader = Uploader(collector, content, patience_seconds=float("inf") if follow else 60)
    importer = Importer(uploader, project, override_project=named)
    batches = ([each] for each in follow_inputs(paths, content)) if follow else in_batches(read_inputs(paths, content))
    for readings in batches:
        importer.send(readings)
    if as_json:
        print_json(importer.result)
    else:
        open_console().print(importer.result.describe(collector.url), soft_wrap=True)
    if importer.result.rejected:
        raise SystemExit(1)
