"""The annotations that `check` writes when it runs in GitHub Actions."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from cacheblame.files import Reading
from cacheblame_cli.blame.captured import CapturedBriefs
from cacheblame_cli.files.gate import CheckResult
from cacheblame_cli.terminal import printable
from cacheblame_detector.formatting import counted


@contextmanager
def commands_stopped(*, to_stderr: bool) -> Iterator[None]:
    """Turns workflow commands off for the block. A diff can quote one, such as `::add-mask::`, and it would run."""
    token = secrets.token_hex(16)
    click.echo(f"::stop-commands::{token}", err=to_stderr)
    try:
        yield
    finally:
        click.echo(f"::{token}::", err=to_stderr)


def print_annotations(
    result: CheckResult, readings: Sequence[Reading], briefs: CapturedBriefs, *, to_stderr: bool
) -> None:
    """One for each incident, since GitHub shows only a few: on its line of code, or else on its first finding's row."""
    firsts = {finding.incident_id: finding for finding in reversed(result.findings)}
    wanted = {finding.request_id for finding in firsts.values()}
    sources = {each.id: reading for reading in readings for each in reading.snapshots if each.id in wanted}
    for incident in result.incidents:
        finding = firsts[incident.id]
        source = sources[finding.request_id]
        lines = [
            finding.summary,
            f"Fix: {finding.fix}",
            f"{counted(incident.findings, 'request')} lost {incident.lost_tokens:,} tokens.",
            *finding.diff.split("\n")[:40],
        ]
        place = {"file": _in_workspace(source.path), "line": source.lines.get(finding.request_id)}
        if suspect := briefs.suspect(incident.id):
            place = {"file": _in_workspace(briefs.root / suspect.path), "line": suspect.line}
        click.echo(_annotation(lines, title=f"{incident.cause}: {incident.title}", **place), err=to_stderr)
    for reason in result.reasons[bool(result.findings) :]:
        click.echo(_annotation([reason], title="Cache hit rate"), err=to_stderr)


def _in_workspace(path: Path) -> str:
    workspace, path = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve(), path.resolve()
    return (path.relative_to(workspace) if path.is_relative_to(workspace) else path).as_posix()


def _annotation(lines: list[str], **properties: object) -> str:
    def escape(text: object) -> str:
        return printable(text).replace("%", "%25")

    listed = (
        f"{name}={escape(value).replace(':', '%3A').replace(',', '%2C')}" for name, value in properties.items() if value
    )
    return f"::error {','.join(listed)}::{'%0A'.join(map(escape, lines))}"
