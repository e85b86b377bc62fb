"""Prints blame in a terminal, and shapes it for `--json`."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from cacheblame_cli.blame.blamer import Blamer
from cacheblame_cli.terminal import print_diff, print_facts
from cacheblame_detector.escaping import printable
from cacheblame_detector.fixes.brief import Brief
from cacheblame_detector.fixes.markdown import as_markdown
from cacheblame_detector.fixes.suspects import Blame, Suspect

_MAX_FRAMES = 3


def as_json(results: Sequence[tuple[Brief, Blame]]) -> dict[str, Any]:
    lists: dict[str, list[object]] = {"incidents": [], "recommendations": []}
    for brief, blame in results:
        known = {name: getattr(brief, name) for name in ("id", "title", "cause", "call_site", "fix", "snippet")}
        lists[f"{brief.kind}s"].append(known | {"suspects": blame.suspects, "note": blame.note or None})
    return lists


def print_blame(console: Console, brief: Brief, blame: Blame) -> None:
    console.print(Text.assemble((printable(brief.title), "bold underline"), (f"  {brief.id}", "dim")), soft_wrap=True)
    print_facts(console, [("What", brief.evidence[0] if brief.evidence else None), ("Impact", brief.stakes)], indent=2)
    if brief.cause.endswith("_changed") and (part := brief.changed_part()):
        print_diff(console, (part,), brief=True)
    print_suspect(console, blame.suspects[0] if blame.suspects else None)
    frames = brief.call_site.frames[:_MAX_FRAMES] if brief.call_site else ()
    others = [("Or", f"{each.path}:{each.line} {each.reason}. {each.history}") for each in blame.suspects[1:]]
    called = ", from ".join(f"{frame.path}:{frame.line} in {frame.function}" for frame in frames)
    print_facts(console, [("Note", blame.note), *others, ("Called", called), ("Fix", brief.fix)], indent=2)
    if brief.snippet:
        console.print(f"\n  With {brief.snippet.library}:\n", style="dim")
        console.print(brief.snippet.code, soft_wrap=True)  # not indented, so that it can be pasted


def print_suspect(console: Console, suspect: Suspect | None, indent: int = 2) -> None:
    """The line in its context, with its commit."""
    if not suspect:
        return
    print_facts(console, [("Code", f"{suspect.path}:{suspect.line} {suspect.reason}")], indent)
    for number, text in suspect.context.items():
        mark, style = (">", "bold") if number == suspect.line else (" ", "dim")
        console.print(f"{' ' * indent}{mark}{number:>7} | {printable(text)}".rstrip(), style=style, soft_wrap=True)
    if suspect.history:
        print_facts(console, [("Commit", suspect.history)], indent)


def print_briefs(briefs: Iterable[Brief], captures: Collection[Path] = ()) -> None:
    """As Markdown, with their lines of code if the current folder is in a repository."""
    blamer = Blamer.in_current_repository(captures)
    print_markdown([(brief, blamer.blame(brief) if blamer else None) for brief in briefs])


def print_markdown(results: Sequence[tuple[Brief, Blame | None]]) -> None:
    click.echo("\n".join(as_markdown(*result) for result in results).encode(), nl=False)
    if not results:
        click.echo("There is nothing to write a brief about.", err=True)
