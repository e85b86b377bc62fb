"""`cacheblame diff`."""

import click

from cacheblame_cli.options import Query, json_option, query_options


@click.command("diff")
@click.argument("request")
@click.argument("other", required=False)
@query_options
@click.option("--all", "everything", is_flag=True, help="Print every changed line in full.")
@json_option
def command(query: Query, request: str, other: str | None, everything: bool, as_json: bool) -> None:
    """Show how two stored requests differ.

    The diff goes from REQUEST to OTHER. Without OTHER, it goes to REQUEST from the request that it continues.
    """
    import msgspec

    from cacheblame_cli.terminal import open_console, print_diff, print_json, printable
    from cacheblame_detector.diff.parts import Diff
    from cacheblame_detector.formatting import counted

    answer = query(
        "diff", new=other or request, old=request if other else None, detail="changes" if everything else None
    )
    if as_json:
        print_json(answer)
    elif answer["diff"]:
        diff = msgspec.convert(answer["diff_parts"], Diff)
        print_diff(open_console(), diff)
        if any(part.shortened for part in diff):
            click.echo("Long changes are shortened: --all prints them in full.", err=True)
    else:
        old, new = printable(answer["old"]["id"]), printable(answer["new"]["id"])
        unknown = [name for name, state in answer["dimensions"].items() if state == "unknown"]
        click.echo(f"Nothing that is known of {old} changed in {new}.", err=True)
        if appended := answer["appended_messages"]:
            click.echo(f"It appends {counted(appended, 'message')}.", err=True)
        if unknown:
            click.echo(f"Not known: {', '.join(unknown)}.", err=True)
