"""The report of `analyze`, for people: the costliest first, and short however much was found."""

from collections import defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cacheblame_cli.terminal import OWNER_STYLES, print_facts, print_finding, printable
from cacheblame_detector.analysis import Analysis
from cacheblame_detector.formatting import counted, dollars, percent
from cacheblame_detector.results import Finding, Summary

_INCIDENTS_LISTED = 20
_INCIDENTS_SHOWN = 8
_FINDINGS_LISTED = 25
_EVENT_GROUPS = 15


def print_report(console: Console, report: Analysis, *, everything: bool) -> None:
    def most(limit: int) -> int | None:
        return None if everything else limit

    _print_summary(console, report.summary)
    if not report.findings:
        console.print("\nNo cache misses.", style="green")
    else:
        _print_incidents(console, report, most(_INCIDENTS_LISTED))
    findings = defaultdict(list)
    for finding in sorted(report.findings, key=lambda each: (-(each.cost_usd or 0), -each.lost_tokens)):
        findings[finding.incident_id].append(finding)
    for rank, incident in enumerate(report.incidents[: most(_INCIDENTS_SHOWN)], 1):
        console.print(f"\n{rank}. {printable(incident.title)}", style="bold underline")
        if incident.advice:
            console.print(printable(incident.advice))
        costliest, *others = findings[incident.id]
        print_finding(console, costliest, brief=not everything)
        _print_other_findings(console, others, most(_FINDINGS_LISTED))
    if not everything and len(report.incidents) > _INCIDENTS_SHOWN:
        console.print(f"\nThose are the {_INCIDENTS_SHOWN} costliest incidents: --all prints the others.", style="dim")
    _print_events(console, report, most(_EVENT_GROUPS))


def _print_summary(console: Console, summary: Summary) -> None:
    def noted(field: str, figure: str) -> str:
        return f"{figure}, {summary.caveats[field]}" if field in summary.caveats else figure

    tokens = [f"{summary.cache_read_tokens:,} read", f"{summary.cache_write_tokens:,} written"]
    tokens.append(f"{max(summary.input_tokens - summary.unmeasured_tokens, 0):,} uncached")
    if summary.unmeasured_requests:
        unmeasured = f"{summary.unmeasured_tokens:,} input of which the cached share is unknown"
        tokens = [unmeasured] if summary.unmeasured_requests == summary.requests else [*tokens, unmeasured]
    facts = {
        "Requests": f"{summary.requests:,}",
        "Hit rate": noted("hit_rate", percent(summary.hit_rate)),
        "Tokens": ", ".join([*tokens, f"{summary.output_tokens:,} output"]),
        "Cost": noted("cost_usd", dollars(summary.cost_usd)),
        "Lost": noted("lost_usd", f"{dollars(summary.lost_usd)} on {summary.lost_tokens:,} tokens"),
    }
    if summary.requests and summary.unmeasured_requests == summary.requests and not summary.lost_tokens:
        facts["Lost"] = "unknown: no request reported its cache use"
    print_facts(console, facts.items())


def _print_incidents(console: Console, report: Analysis, most: int | None) -> None:
    drops = sum(finding.drop for finding in report.findings)
    heading = f"{counted(len(report.incidents), 'incident')}, {counted(len(report.findings), 'finding')}"
    console.print(f"\n{heading} ({counted(drops, 'drop')})", style="bold")
    table = _table(["#", "Lost", "Tokens", "Findings"], ["Cause"], "Incident")
    for rank, incident in enumerate(report.incidents[:most], 1):
        numbers = (str(rank), dollars(incident.lost_usd), f"{incident.lost_tokens:,}", f"{incident.findings:,}")
        table.add_row(*numbers, Text(incident.cause, OWNER_STYLES[incident.owner]), printable(incident.title))
    console.print(table)
    _print_remainder(console, len(report.incidents) - table.row_count, "incident")


def _print_other_findings(console: Console, findings: Sequence[Finding], most: int | None) -> None:
    lines = [
        f"  {dollars(each.cost_usd):>8}  {(each.time or '')[:19]:19}  {printable(each.request_id)}  "
        f"read {each.read_tokens:,} of {each.expected_tokens:,}{', a drop' * each.drop}"
        for each in findings[:most]
    ]
    if lines:
        console.print("\n  Also in this incident (times in UTC):", style="dim")
        console.out("\n".join(lines))
    _print_remainder(console, len(findings) - len(lines), "finding")


def _print_events(console: Console, report: Analysis, most: int | None) -> None:
    groups = defaultdict(list)
    for event in report.budget_events:
        groups[event.kind, event.tool or event.level or ""].append(event)
    if not groups:
        return
    console.print(f"\n{counted(len(report.budget_events), 'budget event')}", style="bold")
    table = _table(["Count", "Largest", "Limit"], ["Kind"], "Tool or level", "Largest in")
    for (kind, subject), events in sorted(groups.items(), key=lambda group: -len(group[1]))[:most]:
        largest = max(events, key=lambda event: event.size or 0)
        sizes = ("" if size is None else f"{size:,}" for size in (largest.size, largest.limit))
        table.add_row(f"{len(events):,}", *sizes, kind, printable(subject), printable(largest.request_id))
    console.print(table)
    _print_remainder(console, len(groups) - table.row_count, "group")


def _table(numbers: list[str], words: list[str], *texts: str) -> Table:
    return Table(
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        *(Column(name, no_wrap=True) for name in words),
        *(Column(name, overflow="fold") for name in texts),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 1),
        header_style="dim",
    )


def _print_remainder(console: Console, count: int, noun: str) -> None:
    if count:
        console.print(f"  ... and {counted(count, f'more {noun}')}: --all prints them", style="dim")
