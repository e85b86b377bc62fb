"""What commands print. Text from prompts and files stays text: never markup, never an escape sequence."""

import re
import textwrap
from collections.abc import Iterable
from io import TextIOWrapper

import click
import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cacheblame_detector.diff.words import parse_diff
from cacheblame_detector.results import Finding

OWNER_STYLES = {"app": "bold red", "idle": "yellow", "expected": "blue", "unknown": "magenta"}
_DIFF_STYLES = {"header": "bold", "hunk": "cyan", "context": "dim", "removed": "red", "added": "green"}
_LABEL_WIDTH = 10
_SIGNS = {"context": " ", "removed": "-", "added": "+"}
# Control characters but the tab, marks that reverse the direction of text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def open_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if isinstance(console.file, TextIOWrapper):
        console.file.reconfigure(errors="backslashreplace")  # a prompt can hold what the locale cannot
    if not console.is_terminal:
        console.width = max(console.width, 160)  # a log or a pipe has no edge to fold tables at
    return console


def printable(text: object) -> str:
    """One line that is safe to print: what a terminal would act on is spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount < 0:
        return f"-{dollars(-amount)}"
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def plain_table(*headings: str) -> Table:
    """A heading that starts with `>` is set to the right."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
    return table


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def print_diff(console: Console, diff: str) -> None:
    """Prints a unified diff, with changed words highlighted and long lines left whole."""
    lines = []
    for line in parse_diff(diff):
        text, done = Text(_SIGNS.get(line.kind, ""), _DIFF_STYLES[line.kind]), 0
        for start, end in line.spans:
            text.append(printable(line.text[done:start]))
            text.append(printable(line.text[start:end]), "bold reverse")
            done = end
        lines.append(text.append(printable(line.text[done:])))
    if lines:
        console.print(Text("\n").join(lines), soft_wrap=True)


def print_facts(console: Console, facts: Iterable[tuple[str, str | None]], indent: int = 0) -> None:
    """Prints each fact that is not empty beside its label. In a pipe, each stays on one line."""
    margin, lines = indent + _LABEL_WIDTH, []
    for label, fact in facts:
        if fact:
            text = printable(fact)
            folded = textwrap.wrap(text, max(console.width - margin, 20)) if console.is_terminal else [text]
            lines.append(
                Text.assemble((f"{' ' * indent}{label}".ljust(margin), "dim"), f"\n{' ' * margin}".join(folded))
            )
    console.print(Text("\n").join(lines), soft_wrap=True)


def print_finding(console: Console, finding: Finding) -> None:
    """Prints the verdict, the fix and the diff."""
    console.print(
        Text.assemble(
            (finding.cause, OWNER_STYLES[finding.owner]),
            " (predicted)" * finding.predicted,
            f"  {printable(finding.request_id)}",
            (f"  {finding.time or ''}", "dim"),
        ),
        soft_wrap=True,
    )
    loss = f"{finding.lost_tokens:,} tokens lost, {_costing(finding.lost_usd)}"
    if finding.owner == "expected":
        loss = f"{_costing(finding.cost_usd)}, which is not counted as lost"
    facts = [
        ("What", finding.summary),
        ("Where", finding.location),
        ("Read", f"{finding.read_tokens:,} of {finding.expected_tokens:,} expected tokens; {loss}"),
        ("After", finding.baseline_id),
        ("Evidence", " ".join(finding.evidence)),
        ("Next", "; ".join(finding.breaks_next)),
        ("Fix", finding.fix),
    ]
    print_facts(console, facts, indent=2)
    print_diff(console, finding.diff)


def _costing(amount: float | None) -> str:
    return "at an unknown price" if amount is None else f"costing {dollars(amount)}"
