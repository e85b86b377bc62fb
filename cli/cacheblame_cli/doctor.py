"""What `doctor` finds out about a collector, and how it says so."""

from typing import Any

import msgspec
from rich.table import Table
from rich.text import Text

from cacheblame.transport.http import Collector, CollectorError
from cacheblame_cli.terminal import open_console, printable
from cacheblame_detector.formatting import counted

_LOSSES = {"dropped": "Dropped by senders", "rejected": "Rejected on arrival", "set_aside": "Stored, not judged"}
_DROP_REASONS = {
    "queue_full": "the collector was unreachable or too slow for longer than the sender could wait",
    "too_large": "the call was larger than the sender's whole queue",
    "unreadable": "the request was not in the format of its API",
    "rejected": "the collector rejected the record",
    "refused": "the collector refused the batch, usually for its key",
    "internal_error": 'a fault in the hook; the "cacheblame" logger shows it at DEBUG',
}


class Checkup(msgspec.Struct, kw_only=True):
    url: str | None = None
    reachable: bool = False
    key_accepted: bool | None = None  # None: it did not come to that
    problem: str | None = None
    status: dict[str, Any] | None = None  # the answer to GET /api/v1/status


def examine(url: str, key: str | None, project: str | None) -> Checkup:
    checkup = Checkup()
    try:
        collector = Collector(url, key, timeout=5)
        checkup.url = collector.url
        status = collector.get("/api/v1/status", project=project)
    except CollectorError as error:
        checkup.problem = str(error)
        if error.status in (401, 403):
            checkup.reachable, checkup.key_accepted = True, False
        return checkup
    if isinstance(status, dict) and status.keys() >= {"role", "projects", *_LOSSES}:
        checkup.reachable, checkup.key_accepted, checkup.status = True, True, status
    else:
        checkup.problem = f"What answers at {collector.url} is not a cacheblame collector"
    return checkup


def print_checkup(checkup: Checkup) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, fact, style in _facts(checkup):
        table.add_row(label, Text(printable(fact), style))
    open_console().print(table)


def _facts(checkup: Checkup) -> list[tuple[str, str, str]]:
    if (status := checkup.status) is None:
        if not checkup.reachable:
            return [("Collector", f"not usable. {checkup.problem}", "red")]
        return [("Collector", f"reachable at {checkup.url}", "green"), ("Key", f"refused. {checkup.problem}", "red")]
    reach = f"project {status['project']}" if status["project"] else "all projects"
    facts = [
        ("Collector", f"reachable at {checkup.url}, version {status['version']}", "green"),
        ("Key", "not needed" if status["keyless"] else f"accepted: {status['role']}, {reach}", "green"),
        ("Text kept", f"at most content={status['content']}", ""),
    ]
    if status["requests"]:
        facts.append(("Seen", f"{counted(status['requests'], 'request')}, {status['pending']:,} not judged yet", ""))
    else:
        facts.append(("Seen", "nothing yet. Call a watched client, or run `cacheblame import`", "yellow"))
    facts += [
        ("", f"{each['project']}: {counted(each['requests'], 'request')}, the last at {each['last_seen']}", "")
        for each in status["projects"]
        if each["last_seen"]
    ]
    for fate, label in _LOSSES.items():
        losses = [_loss(each, _DROP_REASONS if fate == "dropped" else {}) for each in status[fate]]
        facts += [("" if number else label, loss, "yellow") for number, loss in enumerate(losses)]
        if not losses:
            facts.append((label, "none", ""))
    return facts


def _loss(loss: dict[str, Any], meanings: dict[str, str]) -> str:
    where = f" in {loss['project']}" if loss["project"] else ""
    meaning = f" ({meanings[loss['reason']]})" if loss["reason"] in meanings else ""
    return f"{loss['count']:,}{where}, the last at {loss['last_seen']}: {loss['reason']}{meaning}"
