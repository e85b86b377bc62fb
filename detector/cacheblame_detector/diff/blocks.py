"""The part of a diff for one block or setting, with its text where that was captured."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from cacheblame.model.chunks import unpack_chunks
from cacheblame.model.prompt import Block
from cacheblame.model.snapshot import digest_key
from cacheblame_detector.causes.edits import is_reordered
from cacheblame_detector.causes.volatile_text import volatile_text_in
from cacheblame_detector.diff.compare import SettingChange
from cacheblame_detector.diff.hunks import MAX_LINES, diff_lines
from cacheblame_detector.diff.offsets import describe
from cacheblame_detector.diff.parts import Detail, Part

TextOf = Callable[[int], str | None]  # looks up captured text by its fingerprint


class PartMaker(NamedTuple):
    text: TextOf
    detail: Detail

    def lines(self, name: str, old: Sequence[str], new: Sequence[str], note: str = "", most: int = MAX_LINES) -> Part:
        return diff_lines(name, old, new, note, most, self.detail)

    def setting(self, change: SettingChange) -> Part:
        def lines(value: Any) -> list[str]:
            encoded = msgspec.json.encode(self._without_digests(value))
            shown = msgspec.json.format(encoded, indent=2 if len(encoded) > 200 else 0).decode()
            return f"{change.name}: {shown}".split("\n")

        return self.lines(change.name, lines(change.old), lines(change.new))

    def block(self, old: Block | None, new: Block | None, note: str = "", most: int = MAX_LINES) -> Part | None:
        """A block is None on the side that lacks it."""
        block = new or old
        if block is None:
            return None
        if old and new and old.fingerprint == new.fingerprint:
            return self.lines(describe(new), [f"role: {old.role}"], [f"role: {new.role}"], "the same content")
        before, after = (self.text(side.fingerprint) if side else "" for side in (old, new))
        notes = [note, "added" if not old else "removed" if not new else ""]
        if before is None or after is None or before == after:
            old_lines, new_lines = _without_text(old), _without_text(new)
            if old and new and old.call != new.call:
                notes.append("under another call id")
            else:
                notes.append("text not captured" if None in (before, after) else "differs outside its text")
        else:
            old_lines, new_lines = (content.split("\n") if content else [] for content in (before, after))
            if old and new:
                notes.append(_kind_of_edit(old, new, before, after))
        return self.lines(describe(block), old_lines, new_lines, ", ".join(filter(None, notes)), most)

    def _without_digests(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._without_digests(item) for name, item in value.items()}
        known = self.text(key) if (key := digest_key(value)) is not None else None
        try:
            return value if known is None else msgspec.json.decode(known)
        except msgspec.DecodeError:  # masking may have cut into the JSON
            return known


def outline(block: Block) -> str:
    """One line that stands for a block: its place, size and fingerprint."""
    name = f" of {block.name}" if block.name and block.role else ""
    media = f", {block.media} media" if block.media else ""
    size = f"{block.text_length or block.size:,} characters{media}"
    return " ".join(f"{describe(block)}{name}: {size}, #{block.fingerprint % 2**32:08x}".split())


def _kind_of_edit(old: Block, new: Block, before: str, after: str) -> str:
    if is_reordered(old, new) or (new.kind == "tool_use" and _words(before) == _words(after)):
        return "the same content in another order" if before.split() != after.split() else "whitespace only"
    volatile = volatile_text_in(before, after)
    return volatile.what if volatile else ""


def _words(text: str) -> list[str]:
    return sorted(re.findall(r"\w+", text))


def _without_text(block: Block | None) -> list[str]:
    if block is None or not block.chunks:
        return [outline(block)] if block else []
    lines = (list(chunks) for _, chunks in groupby(unpack_chunks(block.chunks), key=lambda chunk: chunk.line))
    return [f"[{sum(c.size for c in line)} characters, #{sum(c.checksum for c in line) % 2**32:08x}]" for line in lines]
