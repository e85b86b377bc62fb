"""The structure of a diff. `unified`, the terminal and the dashboard each render it."""

from typing import Literal, TypeAlias

import msgspec

LineKind = Literal["context", "removed", "added"]
# How much a diff holds: a screen or two; every changed line in full; or the unchanged lines of each part as well.
Detail = Literal["short", "changes", "text"]


class Line(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    kind: LineKind
    text: str
    omitted: int = 0  # if set, `text` is a note that stands for this many lines


class Hunk(msgspec.Struct, frozen=True):
    """Changed lines that are close together, with the unchanged lines around them."""

    old_offset: int  # how many lines of the old text come before the hunk
    new_offset: int
    lines: tuple[Line, ...]


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """The changes to one setting, tool, system block or message block."""

    name: str
    hunks: tuple[Hunk, ...]
    note: str = ""  # such as "added" or "it holds a clock"
    omitted_changes: int = 0  # after the last hunk
    shortened: bool = False  # some changed text is left out, which a diff with more `Detail` has


Diff: TypeAlias = tuple[Part, ...]  # in cache order; empty where nothing differs
