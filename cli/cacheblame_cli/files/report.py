"""The report of `analyze`, for people: what matters first, on a screen or two however much was found."""

from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from cacheblame_cli.blame.captured import CapturedBriefs
from cacheblame_cli.blame.output import print_suspect
from cacheblame_cli.files.origins import FindingOrigin, FindingOrigins
from cacheblame_cli.files.report_tables import print_budget_events, print_preceding_events, print_totals
from cacheblame_cli.files.savings_report import print_top_recommendations
from cacheblame_cli.terminal import print_facts, print_finding, printable
from cacheblame_detector.analysis import Analysis
from cacheblame_detector.episodes import describe
from cacheblame_detector.formatting import counted, dollars, loss, percent
from cacheblame_detector.grouping import Incident
from cacheblame_detector.judging import costliness
from cacheblame_detector.results import NOT_FLAGGED_TEXT, Finding, NotFlagged
from cacheblame_detector.summary import Summary

_EXPLAINED = 3  # incidents that are shown with their costliest finding
_LISTED = 6  # the others among these get only their fix
# With these reasons a miss could not have been seen, so "no misses" would claim too much.
_INCONCLUSIVE: tuple[NotFlagged, ...] = ("usage_unknown", "cache_unproven", "conversation_unknown", "markers_unknown")


def print_report(
    console: Console, report: Analysis, origins: FindingOrigins, briefs: CapturedBriefs, *, everything: bool
) -> None:
    if not report.summary.requests:
        console.print("No requests.")
        return
    _print_summary(console, report.summary)
    _print_verdict(console, report)
    findings = defaultdict(list)
    for finding in sorted(report.findings, key=costliness, reverse=True):
        findings[finding.incident_id].append(finding)
    for rank, incident in enumerate(report.incidents[: None if everything else _LISTED], 1):
        costliest, *others = findings[incident.id]
        _print_heading(console, rank, incident)
        if everything or rank <= _EXPLAINED:
            print_finding(console, costliest, brief=not everything, more=_facts(origins.of(costliest), incident))
            print_suspect(console, briefs.suspect(incident.id))
        else:
            print_facts(console, [("Fix", costliest.fix)], indent=2)
        if everything:
            _print_other_findings(console, others, origins)
    print_preceding_events(console, report.preceding_events, everything)
    print_totals(console, report.totals, origins.repositories, everything)
    print_budget_events(console, report.budget_events, everything)
    if not everything and len(report.findings) > 1:
        unlisted = len(report.incidents) - _LISTED
        more = f"{counted(unlisted, 'more incident')}, " if unlisted > 0 else ""
        console.print(f"\n--all lists {more}every finding with its session and file, and whole tables.", style="dim")
    print_top_recommendations(console, report.savings, briefs)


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


def _print_verdict(console: Console, report: Analysis) -> None:
    blind = [(reason, report.not_flagged[reason]) for reason in _INCONCLUSIVE if reason in report.not_flagged]
    if report.findings:
        heading = f"{counted(len(report.incidents), 'incident')}, {counted(len(report.findings), 'finding')}"
        console.print(f"\n{heading}", style="bold")
    elif blind:
        console.print("\nNo cache miss was found, but some requests could not be judged.", style="yellow")
    elif report.savings.recommendations:
        console.print("\nNo request broke the cache, but the cache could save more.", style="yellow")
    else:
        console.print("\nNo cache misses.", style="green")
    for reason, count in blind:
        console.print(f"Not judged ({counted(count, 'request')}): {NOT_FLAGGED_TEXT[reason]}", style="dim")


def _print_heading(console: Console, rank: int, incident: Incident) -> None:
    lost = f"{incident.lost_tokens:,} tokens"
    if incident.lost_usd is not None:
        lost = loss(incident.lost_usd, incident.unpriced_findings)
    figures = f"{lost} lost in {counted(incident.findings, 'miss')}"
    if incident.owner == "expected":
        figures = counted(incident.findings, "time")
    source = f" of {printable(incident.source)}" if incident.source else ""
    console.print(Text.assemble((f"\n{rank}. {printable(incident.title)}", "bold"), f": {figures}{source}"))


def _facts(origin: FindingOrigin, incident: Incident) -> list[tuple[str, str | None]]:
    session = " in ".join(filter(None, (origin.session, origin.repository)))
    # What an agent's user did once did not stop because of the agent's next release.
    history = describe(incident.episodes) if incident.owner == "app" and not origin.repository else None
    return [("Status", history), ("Lifetime", incident.advice), ("Session", session), ("File", _file(origin))]


def _file(origin: FindingOrigin) -> str:
    return f"{origin.file}:{origin.line}" if origin.line else origin.file or ""


def _print_other_findings(console: Console, findings: Sequence[Finding], origins: FindingOrigins) -> None:
    lines = []
    for each in findings:
        origin = origins.of(each)
        read = f"read {each.read_tokens:,} of {each.expected_tokens:,}"
        cells = ((each.time or "")[:19], each.request_id, read, origin.session, origin.repository, _file(origin))
        lines.append(f"  {dollars(each.cost_usd):>8}  {printable('  '.join(filter(None, cells)))}")
    if lines:
        console.print("\n  Also in this incident (times in UTC):", style="dim")
        console.out("\n".join(lines))
