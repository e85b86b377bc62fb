"""`cacheblame demo`."""

import signal
from contextlib import suppress

import click

from cacheblame_cli.storage import open_store


@click.command("demo")
@click.option("--port", type=click.IntRange(0, 65535), default=8471, help="0 picks a free one.")
def command(port: int) -> None:
    """Serve simulated traffic from a throw-away database."""
    import gc
    import tempfile
    import time
    from pathlib import Path

    # Being stopped unwinds like Ctrl-C, so the database is removed whenever that happens.
    # SIGINT is among them because a shell has background jobs ignore it.
    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="cacheblame-demo-") as folder:
        gc.disable()  # importing and simulating make many objects and few cycles
        from cacheblame_cli.demo.populate import populate
        from cacheblame_cli.service import serve

        click.echo("Simulating a shop's agents...", err=True)
        with open_store(str(Path(folder, "demo.db"))) as store:
            populate(store, time.time(), days=14)  # the overview compares the eventful week with the one before
            gc.enable()
            serve(store, "127.0.0.1", port, simulated=True, on_ready=lambda url: click.echo(f"The demo is at {url}"))
