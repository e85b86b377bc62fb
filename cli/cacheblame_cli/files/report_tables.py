"""The tables at the end of the `analyze` report. Each shows its first rows, unless all are asked for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from rich.console import Console
from rich.table import Table

from cacheblame_cli.terminal import plain_table, printable
from cacheblame_detector.formatting import counted, dollars, percent
from cacheblame_detector.preceding_events import PrecedingEvent
from cacheblame_detector.request_events import RequestEvent
from cacheblame_detector.totals import Total, Totals

_ROWS = 5
_BUDGET_ROWS = 3
_SESSION_PREFIX = 13  # of a UUID. Codex's begin with their time, so fewer characters often match several


def print_preceding_events(console: Console, events: Sequence[PrecedingEvent], everything: bool) -> None:
    shown = events if everything else [event for event in events if event.misses][:_ROWS]
    table = plain_table("Just before the request", ">Times", ">Misses", ">Share", ">Lost")
    for event in shown:
        counts = (f"{event.requests:,}", f"{event.misses:,}", percent(event.misses / event.requests))
        table.add_row(event.description, *counts, dollars(event.lost_usd))
    _print(console, table)


def print_totals(console: Console, totals: Totals, repositories: Mapping[str, str], everything: bool) -> None:
    """A split with only one part is left out, since the summary has its figures."""
    sessions = {total.name: _session(total.name, repositories, everything) for total in totals.by_session if total.name}
    splits: list[tuple[str, list[Total], Mapping[str, str]]] = [
        ("day", totals.by_day, {}),
        ("session", totals.by_session, sessions),
        ("model", totals.by_model, {}),
    ]
    for noun, parts, labels in splits:
        if len(parts) > 1 or everything:
            shown = parts if everything else parts[:_ROWS]
            heading = f"By {noun}" + (f" ({len(shown)} of {len(parts):,})" if len(shown) < len(parts) else "")
            table = plain_table(heading, ">Requests", ">Hit rate", ">Cost", ">Lost")
            for total in shown:
                name, sums = labels.get(total.name or "", total.name or "not recorded"), total.summary
                figures = (percent(sums.hit_rate), dollars(sums.cost_usd), dollars(sums.lost_usd))
                table.add_row(printable(name), f"{sums.requests:,}", *figures)
            _print(console, table)


def _session(name: str, repositories: Mapping[str, str], everything: bool) -> str:
    if not (path := repositories.get(name)):
        return name
    return f"{name}  {path}" if everything else f"{name[:_SESSION_PREFIX]}  {PurePath(path).name}"


def print_budget_events(console: Console, events: Sequence[RequestEvent], everything: bool) -> None:
    groups = defaultdict(list)
    for event in events:
        groups[event.kind, event.tool or event.level or ""].append(event)
    table = plain_table(counted(len(events), "budget event"), "Tool or level", ">Count", ">Largest", ">Limit")
    if everything:
        table.add_column("Largest in", overflow="fold")
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    for (kind, subject), members in largest_first[: None if everything else _BUDGET_ROWS]:
        largest = max(members, key=lambda event: event.size or 0)
        sizes = ("" if size is None else f"{size:,}" for size in (largest.size, largest.limit))
        example = [printable(largest.request_id)] if everything else []
        table.add_row(kind, printable(subject), f"{len(members):,}", *sizes, *example)
    _print(console, table)


def _print(console: Console, table: Table) -> None:
    if table.row_count:
        console.print()
        console.print(table)
