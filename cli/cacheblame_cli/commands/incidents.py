"""`cacheblame incidents`."""

from typing import Any

import click

from cacheblame_cli.options import Query, filter_options, json_option, markdown_option, query_options

_ONLY_FOR_LISTS = ("state", "cause", "search", "limit", "cursor")
_RELEASES = 5
_NARROW_COLUMNS = 100  # below this, titles need the room that times take


@click.command("incidents")
@click.argument("incident_id", metavar="[ID]", required=False)
@query_options
@filter_options
@click.option("--release", help="Only requests with this release.")
@click.option("--state", multiple=True, help="Only incidents that are open, regressed, resolved or muted; repeatable.")
@click.option("--cause", help="Only incidents with this cause.")
@click.option("--search", help="Only incidents that hold these words.")
@click.option("--limit", type=click.IntRange(1, 1000), default=100, help="How many to list.")
@click.option("--cursor", help="Continue from the `next` of an earlier list.")
@json_option
@markdown_option
def command(query: Query, incident_id: str | None, as_json: bool, as_markdown: bool, **parameters: Any) -> None:
    """List incidents, costliest first, or explain one."""
    from cacheblame_cli.terminal import print_json

    if as_markdown:
        from cacheblame_cli.blame.output import print_briefs
        from cacheblame_cli.blame.sources import fetch_brief

        ids = [incident_id] if incident_id else [each["id"] for each in query("incidents", **parameters)["items"]]
        print_briefs(fetch_brief(query, id) for id in ids)
    elif incident_id:
        filters = {name: value for name, value in parameters.items() if name not in _ONLY_FOR_LISTS}
        (print_json if as_json else _print_incident)(query("incidents", incident_id, **filters))
    else:
        (print_json if as_json else _print_list)(query("incidents", **parameters))


def _print_list(page: dict[str, Any]) -> None:
    from rich.text import Text

    from cacheblame_cli.terminal import OWNER_STYLES, open_console, plain_table, printable
    from cacheblame_detector.formatting import loss

    console, incidents = open_console(), page["items"]
    if not incidents:
        console.print("No incidents.")
        return
    table = plain_table("ID", "State", ">Lost", ">Findings", "Last seen (UTC)", "Incident")
    for column in table.columns[:4]:
        column.no_wrap = True
    several_places = len({_place(incident) for incident in incidents}) > 1
    for incident in incidents:
        where = list(filter(None, [_place(incident) * several_places, incident["source"]]))
        table.add_row(
            incident["id"],
            incident["state"],
            loss(incident["lost_usd"], incident["unpriced_findings"]),
            f"{incident['findings']:,}",
            (incident["last_seen"] or "")[:16].replace("T", " "),
            Text.assemble(
                (incident["cause"], OWNER_STYLES[incident["owner"]]),
                f" {printable(incident['title'])}",
                (f" ({printable(', '.join(where))})" if where else "", "dim"),
            ),
        )
    if console.width < _NARROW_COLUMNS:
        del table.columns[4]
    console.print(table)
    console.print("`cacheblame incidents ID` explains one.", style="dim")
    if page["next"]:
        console.print(f"There are more: add --cursor {page['next']}", style="dim", soft_wrap=True)


def _print_incident(incident: dict[str, Any]) -> None:
    import msgspec

    from cacheblame_cli.terminal import open_console, print_facts, print_finding, printable
    from cacheblame_detector.episodes import Episode, describe
    from cacheblame_detector.formatting import counted, loss, short_release
    from cacheblame_detector.results import Finding

    console = open_console()
    console.print(printable(incident["title"]), style="bold")
    tags = {"release": short_release(incident["release"] or ""), "source": incident["source"]}
    started = [f"{tag} {value}" for tag, value in tags.items() if value]
    releases = [
        f"{short_release(each['name'])} ({each['findings']:,})" for each in incident["releases"] if each["name"]
    ]
    if len(releases) > _RELEASES:  # the costliest come first
        releases[_RELEASES:] = [f"and {counted(len(releases) - _RELEASES, 'other')}"]
    lost = f"{loss(incident['lost_usd'], incident['unpriced_findings'])} and {incident['lost_tokens']:,} tokens"
    facts = {
        "Incident": f"{incident['id']} in {_place(incident)}, {incident['state']}",
        "Lost": f"{lost} in {counted(incident['findings'], 'finding')}",
        "Seen": incident["first_seen"] and f"{incident['first_seen']} to {incident['last_seen']}",
        "Came back" if len(incident["episodes"]) > 1 else "Began": started and f"with {', '.join(started)}",
        "Status": describe(msgspec.convert(incident["episodes"], list[Episode])),
        "Releases": ", ".join(releases),
        "Lifetime": incident["advice"],
    }
    print_facts(console, facts.items())
    if incident["latest"]:
        console.print("\nLatest finding", style="bold")
        print_finding(console, msgspec.convert(incident["latest"], Finding))
    if incident["owner"] == "app":
        hint = f"In the application's checkout, `cacheblame blame {incident['id']}` finds the line."
        console.print(f"\n{hint}", style="dim")


def _place(incident: dict[str, Any]) -> str:
    return "/".join(filter(None, (incident["project"], incident["environment"])))
