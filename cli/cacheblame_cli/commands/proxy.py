"""`cacheblame proxy`."""

from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import hook_options

if TYPE_CHECKING:
    from cacheblame.options import Options


@click.command("proxy")
@click.option(
    "--upstream",
    "given",
    required=True,
    multiple=True,
    metavar="[NAME=]URL",
    help="A provider, such as https://api.anthropic.com. Repeat it with names to serve each one below /NAME.",
)
@click.option("--port", type=click.IntRange(0, 65_535), default=8472, help="On 127.0.0.1; 0 takes a free one.")
@hook_options
def command(given: tuple[str, ...], port: int, options: "Options") -> None:
    """Watch any program that has a base-URL setting.

    Passes its calls to the upstream unchanged, and reports them to the collector in the background. A request's
    X-Cacheblame-NAME headers become its tags.
    """
    import asyncio
    import signal
    from contextlib import suppress

    from cacheblame_cli.proxy.relay import listen, serve
    from cacheblame_cli.proxy.upstream import Upstreams

    try:
        upstreams = Upstreams.parse(given, port)
    except (OSError, ValueError) as error:
        raise click.BadParameter(str(error), param_hint="--upstream") from None
    try:
        listener = listen(port)
    except OSError as error:
        raise click.ClickException(f"Cannot listen on port {port}: {error.strerror}. Choose one with --port.") from None
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that the queue is flushed
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has background jobs ignore it
    for name, upstream in upstreams.by_name.items():
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{name}".rstrip("/")
        click.echo(f"Listening on {address}: use it in place of {upstream.base_url}")
    click.echo(f"Reporting to {options.collector.url}")
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(listener, upstreams, options))
