"""`cacheblame database`: looks after the collector's database, also while a collector runs on it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheblame_cli.options import detector_options, json_option
from cacheblame_cli.storage import database_option, open_store

if TYPE_CHECKING:
    from cacheblame_collector.db.store import Store
    from cacheblame_detector.detector import Detector

_IN_SQLITE = (
    "Its text is still in the database's files, because another program is reading them. It is erased once that "
    "program has finished: by a running collector within a minute, or else when the database is next closed."
)
_IN_POSTGRESQL = (
    "PostgreSQL keeps its text in the tables' files until a vacuum, and in the write-ahead log until that is recycled."
)


@click.group("database")
def command() -> None:
    """Back up the database, delete from it, or judge its traffic again."""


@command.command()
@click.argument("destination", type=click.Path(dir_okay=False, path_type=Path))
@database_option
@json_option
def backup(destination: Path, database: str | None, as_json: bool) -> None:
    """Copy a SQLite database to a new file. To restore, serve the copy."""
    from cacheblame_collector.maintenance.backup import back_up

    with open_store(database, create=False) as store:
        back_up(store, destination)
    _report(as_json, f"Backed up to {destination}.", path=str(destination), bytes=destination.stat().st_size)


@command.command()
@click.option("--project", required=True, help="The project to delete, or to delete from.")
@click.option("--conversation", help="Delete only this conversation.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
@database_option
@json_option
def delete(project: str, conversation: str | None, yes: bool, database: str | None, as_json: bool) -> None:
    """Delete a conversation or a whole project, with its texts and its share of the totals."""
    from cacheblame_collector.maintenance.deletion import delete_conversation, delete_project, erase_deleted, exists

    subject = f"project {project!r}" if conversation is None else f"conversation {conversation!r} of {project!r}"
    with open_store(database, create=False) as store:
        if not exists(store, project, conversation):
            raise click.ClickException(f"there is no {subject} in {store}")
        if not yes:
            click.confirm(f"Delete {subject} for good?", abort=True, err=True)
        count = (
            delete_project(store, project)
            if conversation is None
            else delete_conversation(store, project, conversation)
        )
        erased = erase_deleted(store)
    what = f"{subject}, with {count:,} requests"
    if erased:
        _report(as_json, f"Deleted {what}.", deleted_requests=count, erased=True)
    else:
        remains = _IN_SQLITE if store.path else _IN_POSTGRESQL
        _report(as_json, f"Removed {what}. {remains}", deleted_requests=count, erased=False)
        if store.path:
            raise SystemExit(1)


@command.command()
@click.option("--project", help="Only this project.")
@database_option
@detector_options
@json_option
def reprice(project: str | None, database: str | None, detector: "Detector", as_json: bool) -> None:
    """Price stored requests and their findings again. Give it the prices and thresholds that `serve` has."""
    from cacheblame_collector.maintenance.rejudge import reprice

    with open_store(database, create=False, detector=detector) as store:
        _check_project(store, project)
        count = reprice(store, project)
    _report(as_json, f"The cost of {count:,} requests changed.", repriced_requests=count)


@command.command()
@click.option("--project", help="Only this project.")
@database_option
@detector_options
@json_option
def rejudge(project: str | None, database: str | None, detector: "Detector", as_json: bool) -> None:
    """Judge stored traffic again with the current rules. Give it the prices and thresholds that `serve` has.

    It raises no alert, and keeps mutes and resolutions.
    """
    from cacheblame_collector.maintenance.rejudge import rejudge

    with open_store(database, create=False, detector=detector) as store:
        _check_project(store, project)
        done = rejudge(store, project)
    sentence = f"Judged {done.rejudged_requests:,} requests again. The cost of {done.repriced_requests:,} changed."
    _report(as_json, sentence, **vars(done))


def _check_project(store: "Store", project: str | None) -> None:
    from cacheblame_collector.maintenance.deletion import exists

    if project is not None and not exists(store, project):
        raise click.ClickException(f"there is no project {project!r} in {store}")


@command.command()
@click.option("--shards", type=click.IntRange(1, 1_024), default=32, help="The most workers that it can ever use.")
@database_option
@json_option
def distribute(shards: int, database: str | None, as_json: bool) -> None:
    """Spread the projects over the workers of a Citus cluster. Stop the collectors first."""
    from cacheblame_collector.db import citus

    with open_store(database, create=False) as store, store.write() as connection:
        names = citus.distribute(connection, shards)
    sentence = f"Distributed {len(names)} tables by project." if names else "It is distributed already."
    _report(as_json, sentence, distributed_tables=names)


def _report(as_json: bool, sentence: str, **facts: object) -> None:
    if as_json:
        from cacheblame_cli.terminal import print_json

        print_json(facts)
    else:
        click.echo(sentence)
