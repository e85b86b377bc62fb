"""`analyze --diffs`: writes each finding and its diff to a file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from cacheblame_cli.terminal import printable
from cacheblame_detector.results import Finding


def write_diffs(findings: Sequence[Finding], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number, finding in enumerate(findings, 1):
            # An id comes from the input, so it decides no path. The number keeps names apart and in order of time.
            name = f"{number:04}-{finding.cause}-{re.sub(r'[^A-Za-z0-9_-]', '_', finding.request_id)[:80]}.diff"
            with open(folder / name, "w", encoding="utf-8", newline="", opener=_open_privately) as file:
                file.write(_preamble(finding) + finding.diff)
    except OSError as error:
        raise click.ClickException(f"Cannot write diffs to {printable(folder)}: {error.strerror}") from None


def _preamble(finding: Finding) -> str:
    """Comment lines that describe the finding. Tools that read diffs skip the lines before the first header."""
    facts = {
        "Request": finding.request_id,
        "After": finding.baseline_id,
        "Cause": finding.cause,
        "Where": finding.location,
        "What": finding.summary,
        "Fix": finding.fix,
    }
    return "".join(f"# {label}: {printable(fact)}\n" for label, fact in facts.items() if fact)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)  # a diff holds prompt text
