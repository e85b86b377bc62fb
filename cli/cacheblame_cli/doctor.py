"""What `doctor` finds out about a collector, and how it says so."""

from typing import Any

import msgspec
from rich.table import Table
from rich.text import Text

from cacheblame.transport.http import Collector, CollectorError
from cacheblame.transport.outcomes import REASONS, STREAM_USAGE_ADVICE
from cacheblame_cli.terminal import open_console, printable
from cacheblame_detector.formatting import counted

_REQUIRED = {"role", "projects", "dropped", "rejected", "set_aside"}  # in the status of a collector of any version
_OUTCOMES = {
    "dropped": "Dropped by senders",
    "rejected": "Rejected on arrival",
    "passed_over": "Passed over",
    "set_aside": "Stored, not judged",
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
    if isinstance(status, dict) and status.keys() >= _REQUIRED:
        checkup.reachable, checkup.key_accepted, checkup.status = True, True, status
        if status["role"] == "read":
            checkup.problem = "This key can only read, so the hook cannot send with it. Make one with the role ingest."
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
    key = "not needed" if status["keyless"] else f"accepted: {status['role']}, {reach}"
    facts = [
        ("Collector", f"reachable at {checkup.url}, version {status['version']}", "green"),
        ("Key", f"{key}. {checkup.problem}", "red") if checkup.problem else ("Key", key, "green"),
        ("Text kept", f"at most content={status['content']}", ""),
    ]
    if status["requests"]:
        facts.append(("Seen", f"{counted(status['requests'], 'request')}, {status['pending']:,} not judged yet", ""))
    else:
        facts.append(("Seen", "nothing yet. Try `cacheblame run -- YOUR PROGRAM`", "yellow"))
    facts += [
        ("", f"{each['project']}: {counted(each['requests'], 'request')}, the last at {each['last_seen']}", "")
        for each in status["projects"]
        if each["last_seen"]
    ]
    if refused := status.get("refused_posts"):
        advice = "a sender has no key, a wrong one, or one that can only read"
        facts.append(("Refused", f"{counted(refused, 'POST')} since the collector started: {advice}", "yellow"))
    unmeasured = [
        f"{count:,} in {each['project']} reported no cache counts ({STREAM_USAGE_ADVICE})"
        for each in status["projects"]
        if (count := each.get("unmeasured_requests"))
    ]
    facts += _problems("Sent without usage", unmeasured)
    for outcome, label in _OUTCOMES.items():
        facts += _problems(label, list(map(_loss, status.get(outcome, ()))))
    return facts


def _problems(label: str, lines: list[str]) -> list[tuple[str, str, str]]:
    return [("" if number else label, line, "yellow") for number, line in enumerate(lines)] or [(label, "none", "")]


def _loss(loss: dict[str, Any]) -> str:
    where = f" in {loss['project']}" if loss["project"] else ""
    meaning = f" ({REASONS[loss['reason']]})" if loss["reason"] in REASONS else ""
    return f"{loss['count']:,}{where}, the last at {loss['last_seen']}: {loss['reason']}{meaning}"
