"""What commands print. Text from prompts and files stays text: never markup, never an escape sequence."""

import textwrap
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import groupby

import click
import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cacheblame_detector.diff.parts import Diff
from cacheblame_detector.diff.unified import SIGNS, unified_outline
from cacheblame_detector.diff.words import with_changed_words
from cacheblame_detector.escaping import printable as printable
from cacheblame_detector.formatting import dollars
from cacheblame_detector.results import Finding

OWNER_STYLES = {"app": "bold red", "idle": "yellow", "expected": "blue", "provider": "cyan", "unknown": "magenta"}
_DIFF_STYLES = {"part": "bold", "hunk": "cyan", "context": "dim", "removed": "red", "added": "green"}
_LABEL_WIDTH = 10
_BRIEF_LINES, _BRIEF_RUN, _BRIEF_COLUMNS = 30, 8, 1_000


def open_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if isinstance(console.file, TextIOWrapper):
        console.file.reconfigure(errors="backslashreplace")  # a prompt can hold what the locale cannot
    if not console.is_terminal:
        console.width = max(console.width, 160)  # a log or a pipe has no edge to fold tables at
    return console


def plain_table(*headings: str) -> Table:
    """A heading that starts with `>` is set to the right."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
    return table


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def print_diff(console: Console, diff: Diff, *, brief: bool = False) -> None:
    """Prints a diff in unified form, with changed words highlighted. A brief one fits on a screen."""
    lines = list(_diff_lines(diff))
    if lines:
        console.print(Text("\n").join(_shortened(lines) if brief else lines), soft_wrap=True)


def _diff_lines(diff: Diff) -> Iterator[Text]:
    for kind, item in unified_outline(diff):
        if isinstance(item, str):
            yield Text(printable(item), _DIFF_STYLES[kind])
            continue
        for line, spans in with_changed_words(item.lines):
            text, done = Text(SIGNS[line.kind], _DIFF_STYLES[line.kind]), 0
            for start, end in spans:
                text.append(printable(line.text[done:start]))
                text.append(printable(line.text[start:end]), "bold reverse")
                done = end
            yield text.append(printable(line.text[done:]))


def _shortened(lines: list[Text]) -> list[Text]:
    """Long runs are shortened first, so that what was removed does not push out what took its place."""
    shown: list[Text] = []
    for _, group in groupby(lines, key=lambda line: line.style):
        run = list(group)
        if len(run) > _BRIEF_RUN + 1:
            run[_BRIEF_RUN:] = [Text(f" ... {len(run) - _BRIEF_RUN:,} more lines", "dim")]
        shown += run
    if len(shown) == len(lines) <= _BRIEF_LINES and all(len(line) <= _BRIEF_COLUMNS for line in lines):
        return lines
    for line in shown:
        line.truncate(_BRIEF_COLUMNS)
    return [*shown[:_BRIEF_LINES], Text(" ... cut short: --all prints the whole diff", "dim")]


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


def print_finding(
    console: Console, finding: Finding, *, brief: bool = False, more: Iterable[tuple[str, str | None]] = ()
) -> None:
    """Prints the verdict, the fix, any `more` facts and the diff."""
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
        ("After", None if brief else finding.baseline_id),
        ("Evidence", " ".join(each for each in finding.evidence if not each.startswith("It read "))),  # said above
        ("Next", "; ".join(finding.breaks_next)),
        ("Fix", finding.fix),
        *more,
    ]
    print_facts(console, facts, indent=2)
    print_diff(console, finding.diff_parts or (), brief=brief)


def _costing(amount: float | None) -> str:
    return "at an unknown price" if amount is None else f"costing {dollars(amount)}"
