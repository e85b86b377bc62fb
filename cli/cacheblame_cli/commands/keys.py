"""`cacheblame keys`."""

from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import json_option
from cacheblame_cli.storage import database_option, open_store

if TYPE_CHECKING:
    from cacheblame_collector.access.grant import Role


def _label(_: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    # An unset shell variable must not turn a key for one project into a key for all.
    if text is not None and not (0 < len(text) <= 256 and text.isprintable()):
        raise click.BadParameter("expected 1 to 256 printable characters")
    return text


@click.group("keys")
def command() -> None:
    """Create, list and revoke access keys.

    These commands open the collector's database, so give them its --database.
    """


@command.command()
@click.option(
    "--role",
    type=click.Choice(["ingest", "read", "triage", "admin"]),
    required=True,
    help="ingest sends traffic; read sees it; triage also resolves and mutes incidents; admin does everything.",
)
@click.option("--project", callback=_label, help="The one project that it is for. Without this, all.")
@click.option("--name", callback=_label, help="A note to recognise it by.")
@database_option
@json_option
def create(role: "Role", project: str | None, name: str | None, database: str | None, as_json: bool) -> None:
    """Print a new key. From then on the collector requires keys."""
    import msgspec

    from cacheblame_cli.terminal import print_json
    from cacheblame_collector.access.keys import Keyring

    with open_store(database) as store:
        key, secret = Keyring(store).create(role, project, name or "")
    if as_json:
        print_json({"key": secret} | msgspec.structs.asdict(key))
    else:
        click.echo(f"Created {role} key {key.id} in {store}. Keep it now: only its hash is stored.", err=True)
        click.echo(secret)


@command.command("list")
@database_option
@json_option
def list_keys(database: str | None, as_json: bool) -> None:
    """List the keys, without their secrets."""
    from cacheblame_cli.terminal import open_console, plain_table, print_json, printable
    from cacheblame_collector.access.keys import Keyring

    with open_store(database, create=False) as store:
        keys = Keyring(store).listed()
    if as_json:
        print_json({"items": keys})
    elif not keys:
        click.echo(f"There are no keys in {store}.")
    else:
        table = plain_table("Id", "Role", "Project", "Name", "Created", "Revoked")
        for key in keys:
            cells = (key.id, key.role, key.project or "(all)", key.name, key.created[:10], (key.revoked or "")[:10])
            table.add_row(*map(printable, cells))
        open_console().print(table)


@command.command()
@click.argument("id_or_key")
@database_option
@json_option
def revoke(id_or_key: str, database: str | None, as_json: bool) -> None:
    """End a key and its dashboard sessions, at once."""
    from cacheblame_cli.terminal import print_json
    from cacheblame_collector.access.keys import Keyring

    with open_store(database, create=False) as store:
        key = Keyring(store).revoke(id_or_key.strip())
    if key is None:
        raise click.ClickException(f"{store} has no such key: `cacheblame keys list` shows their ids")
    if as_json:
        print_json(key)
    else:
        click.echo(f"Revoked {key.role} key {key.id}.")
