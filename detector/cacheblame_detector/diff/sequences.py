"""Aligns two sequences in bounded time, however long and repetitive they are."""

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix

_LETTERS = 0x110000 - 2  # every code point but the two that stand for what only one side has
# Cells of the edit matrix that each method may fill, so that an alignment takes some tens of milliseconds at most.
_EXACT_CELLS = 100_000_000
_BANDED_CELLS = 600_000_000


class ChangedRun(NamedTuple):
    """`old[old_start:old_end]` was replaced by `new[new_start:new_end]`. Either may be empty."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def changed_runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[ChangedRun]:
    # rapidfuzz is fastest on strings of few letters, so all that only one side has becomes one letter.
    letters = {item: chr(2 + number % _LETTERS) for number, item in enumerate(set(old).intersection(new))}
    before, after = ("".join(map(letters.get, items, repeat(own))) for items, own in ((old, "\0"), (new, "\1")))
    head = Prefix.similarity(before, after)
    tail = Postfix.similarity(before[head:], after[head:])
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if len(before) * len(after) <= _EXACT_CELLS:
        opcodes = Indel.opcodes(before, after)
    else:
        band = _BANDED_CELLS // max(len(before), len(after))
        distance = Levenshtein.distance(before, after, score_cutoff=band, score_hint=32)
        if distance > band:
            return [ChangedRun(head, head + len(before), head, head + len(after))]
        opcodes = Levenshtein.opcodes(before, after, score_hint=distance)
    runs: list[ChangedRun] = []
    for tag, *bounds in opcodes.as_list():
        if tag == "equal":
            continue
        run = ChangedRun(*(head + int(bound) for bound in bounds))
        if runs and (runs[-1].old_end, runs[-1].new_end) == (run.old_start, run.new_start):
            runs[-1] = runs[-1]._replace(old_end=run.old_end, new_end=run.new_end)
        else:
            runs.append(run)
    return runs
