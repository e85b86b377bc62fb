"""The `cacheblame` command. Each command imports what it needs only when it runs, which keeps `--help` quick."""

from typing import Any

import click

from cacheblame_cli.commands import (
    alerts,
    analyze,
    blame,
    check,
    compare,
    costs,
    database,
    demo,
    diff,
    doctor,
    export,
    import_,
    incidents,
    keys,
    proxy,
    run,
    savings,
    serve,
)

_IN_HELP_ORDER = (
    run,
    serve,
    demo,
    analyze,
    savings,
    blame,
    import_,
    check,
    incidents,
    costs,
    diff,
    compare,
    export,
    proxy,
    doctor,
    keys,
    alerts,
    database,
)
_NEED_SERVER_EXTRA = ("serve", "demo", "keys", "database")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if ctx.invoked_subcommand not in _NEED_SERVER_EXTRA:
                raise
            raise click.ClickException(
                f"`{ctx.invoked_subcommand}` needs the server extra, and {error.name} is not installed. "
                'In a checkout, run: pip install ".[server]"'
            ) from None


@click.group(
    cls=Commands,
    commands=[module.command for module in _IN_HELP_ORDER],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="cacheblame")
def main() -> None:
    """Explains, prices and groups prompt-cache misses."""
