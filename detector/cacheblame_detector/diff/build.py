"""Builds the diff of two requests: a part for each setting, tool and block that differs, in cache order."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import msgspec

from cacheblame.model.chunks import unpack_chunks
from cacheblame.model.prompt import Block, Section
from cacheblame.model.snapshot import Snapshot, digest_key
from cacheblame_detector.causes.edits import is_reordered
from cacheblame_detector.causes.volatile_text import volatile_text_in
from cacheblame_detector.diff.alignment import Split, identity, split
from cacheblame_detector.diff.compare import SettingChange, comparable, model_changes, scope_changes, setting_changes
from cacheblame_detector.diff.hunks import diff_lines
from cacheblame_detector.diff.offsets import describe
from cacheblame_detector.diff.parts import Diff, Part
from cacheblame_detector.diff.sequences import changed_runs

TextOf = Callable[[int], str | None]

_MAX_MESSAGE_PARTS = 10
_MAX_MESSAGE_LINES = 40
_NEAR_BLOCKS = 50  # how far the later form of a block is looked for
_MAX_WHOLE_BLOCK_LINES = 12  # enough to recognise a block that came or went


def build_diff(old: Snapshot, new: Snapshot, text: TextOf) -> Diff:
    """Empty where nothing differs. Turns that were only appended do not differ."""

    def section(name: Section, show: Callable[[Split, TextOf], Iterator[Part | None]]) -> list[Part | None]:
        pair = comparable(old, new, name)
        return list(show(split(*pair), text)) if pair else []

    parts = [
        *(_setting(change, text) for change in (*model_changes(old, new), *scope_changes(old, new))),
        *section("tools", _tools),
        *section("system", _system),
        *(_setting(change, text) for change in setting_changes(old, new)),
        *section("messages", _messages),
    ]
    return tuple(part for part in parts if part and part.hunks)


def _setting(change: SettingChange, text: TextOf) -> Part:
    def spelled_out(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: spelled_out(item) for name, item in value.items()}
        known = text(key) if (key := digest_key(value)) is not None else None
        try:
            return value if known is None else msgspec.json.decode(known)
        except msgspec.DecodeError:  # masking may have cut into the JSON
            return known

    def lines(value: Any) -> list[str]:
        encoded = msgspec.json.encode(spelled_out(value))
        shown = msgspec.json.format(encoded, indent=2 if len(encoded) > 200 else 0).decode()
        return f"{change.name}: {shown}".split("\n")

    return diff_lines(change.name, lines(change.old), lines(change.new))


def _tools(parted: Split, text: TextOf) -> Iterator[Part | None]:
    old, new = ({block.name: block for block in blocks} for blocks in (parted.old, parted.new))
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield diff_lines("tools", list(old), list(new), f"reordered, from tools[{parted.count}] on")
    for name in new | old:
        yield _block(old.get(name), new.get(name), text)


def _system(parted: Split, text: TextOf) -> Iterator[Part | None]:
    if _is_permutation(parted.old, parted.new):
        yield _reordered("system", parted.old, parted.new)
        return
    for run in changed_runs(*([block.fingerprint for block in blocks] for blocks in (parted.old, parted.new))):
        old, new = parted.old[run.old_start : run.old_end], parted.new[run.new_start : run.new_end]
        for index in range(max(len(old), len(new))):
            yield _block(old[index] if index < len(old) else None, new[index] if index < len(new) else None, text)


def _messages(parted: Split, text: TextOf) -> Iterator[Part | None]:
    if not parted.old:
        return
    parted = parted.before_new_turns()
    if _is_permutation(parted.old, parted.new):
        yield _reordered("messages", parted.old, parted.new)
        return
    pairs = list(_pair_up(parted.old, parted.new))
    for old, new in pairs[:_MAX_MESSAGE_PARTS]:
        yield _block(old, new, text, _MAX_MESSAGE_LINES if old and new else _MAX_WHOLE_BLOCK_LINES)
    rest = pairs[_MAX_MESSAGE_PARTS:]
    removed, added = ([_outline(block) for pair in rest if (block := pair[side])] for side in (0, 1))
    yield diff_lines("messages", removed, added, f"{len(rest)} more blocks differ", _MAX_MESSAGE_LINES)


def _pair_up(old: list[Block], new: list[Block]) -> Iterator[tuple[Block | None, Block | None]]:
    """Each block that differs, with its earlier form if it has one."""
    for run in changed_runs([block.fingerprint for block in old], [block.fingerprint for block in new]):
        removed, added = old[run.old_start : run.old_end], new[run.new_start : run.new_end]
        for block in removed:
            successor = next((other for other in added[:_NEAR_BLOCKS] if _succeeds(block, other, added)), None)
            if successor:
                added.remove(successor)
            yield block, successor
        yield from ((None, block) for block in added)


def _succeeds(old: Block, new: Block, added: list[Block]) -> bool:
    if old.call:
        return identity(old) == identity(new) or (old.path, old.kind) == (new.path, new.kind)
    return new is added[0] and (old.kind, old.role) == (new.kind, new.role)


def _is_permutation(old: list[Block], new: list[Block]) -> bool:
    return len(old) > 1 and sorted(block.fingerprint for block in old) == sorted(block.fingerprint for block in new)


def _reordered(name: str, old: list[Block], new: list[Block]) -> Part:
    names = {block.fingerprint: _outline(block) for block in old}
    before, after = ([names[block.fingerprint] for block in blocks] for blocks in (old, new))
    return diff_lines(name, before, after, "reordered")


def _block(old: Block | None, new: Block | None, text: TextOf, most_lines: int = 1_000) -> Part | None:
    block = new or old
    if block is None or (old and new and old.fingerprint == new.fingerprint):
        return None
    before, after = (text(side.fingerprint) if side else "" for side in (old, new))
    notes = ["added" if not old else "removed" if not new else ""]
    if before is None or after is None or before == after:
        old_lines, new_lines = _without_text(old), _without_text(new)
        if old and new and old.call != new.call:
            notes.append("under another call id")
        else:
            notes.append("text not captured" if None in (before, after) else "differs outside its text")
    else:
        old_lines, new_lines = (content.split("\n") if content else [] for content in (before, after))
        if old and new:
            notes.append(_note(old, new, before, after))
    return diff_lines(describe(block), old_lines, new_lines, ", ".join(filter(None, notes)), most_lines)


def _note(old: Block, new: Block, before: str, after: str) -> str:
    if is_reordered(old, new) or (new.kind == "tool_use" and _words(before) == _words(after)):
        return "the same content in another order" if before.split() != after.split() else "whitespace only"
    volatile = volatile_text_in(before, after)
    return volatile.what if volatile else ""


def _words(text: str) -> list[str]:
    return sorted(re.findall(r"\w+", text))


def _without_text(block: Block | None) -> list[str]:
    if block is None or not block.chunks:
        return [_outline(block)] if block else []
    lines = (list(chunks) for _, chunks in groupby(unpack_chunks(block.chunks), key=lambda chunk: chunk.line))
    return [f"[{sum(c.size for c in line)} characters, #{sum(c.checksum for c in line) % 2**32:08x}]" for line in lines]


def _outline(block: Block) -> str:
    name = f" of {block.name}" if block.name and block.role else ""
    media = f", {block.media} media" if block.media else ""
    size = f"{block.text_length or block.size:,} characters{media}"
    return " ".join(f"{describe(block)}{name}: {size}, #{block.fingerprint % 2**32:08x}".split())
