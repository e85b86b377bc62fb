"""`cacheblame proxy`."""

import click

from cacheblame_cli.options import CONTENT_CHOICE, collector_options


@click.command("proxy")
@click.option("--upstream", required=True, metavar="URL", help="The provider, such as https://api.anthropic.com.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8472, help="On 127.0.0.1; 0 takes a free one.")
@collector_options
@click.option("--project", help="The project of every call.  [default: CACHEBLAME_PROJECT]")
@click.option("--environment", help="A tag for every call.  [default: CACHEBLAME_ENVIRONMENT]")
@click.option("--release", help="A tag for every call.  [default: CACHEBLAME_RELEASE]")
@click.option("--source", help="A tag for every call.")
@click.option(
    "--content",
    type=CONTENT_CHOICE,
    help="Which text goes to the collector.  [default: CACHEBLAME_CONTENT, else prompts]",
)
def command(upstream: str, port: int, **given: str | None) -> None:
    """Watch any program that has a base-URL setting.

    Passes its calls to the upstream unchanged, and reports them to the collector in the background.
    """
    import asyncio
    import logging
    import signal
    import socket
    from contextlib import suppress

    from cacheblame.options import read_options
    from cacheblame.transport.addresses import base_url, is_loopback
    from cacheblame_cli.proxy.relay import serve
    from cacheblame_cli.proxy.upstream import Upstream

    try:
        provider = Upstream(base_url(upstream))
        if provider.port == port and is_loopback(provider.host):
            raise ValueError("that is the proxy's own address")
    except (OSError, ValueError) as error:
        raise click.BadParameter(str(error), param_hint="--upstream") from None
    try:
        options = read_options(**given)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    options.tags.setdefault("source", "")  # or the proxy's own code would be named
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise click.ClickException(f"Cannot listen on port {port}: {error.strerror}. Choose one with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each event of a stream leaves at once
    logging.basicConfig(format="%(message)s")
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that the queue is flushed
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has background jobs ignore it
    click.echo(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}: use it in place of {provider.base_url}")
    click.echo(f"Reporting to {options.collector.url}")
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(listener, provider, options))
