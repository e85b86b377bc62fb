"""Finds a large document that separate conversations share, behind something small that differs."""

from typing import NamedTuple

from cacheblame.model.chunks import common_start, sized_checksums
from cacheblame.model.prompt import EMPTY, Block
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.anchors import document_of
from cacheblame_detector.diff.alignment import differing_size, repeated_weight, split, weight_of
from cacheblame_detector.diff.compare import Difference
from cacheblame_detector.diff.offsets import (
    WEIGHT_PER_TOKEN,
    describe,
    marker_offsets,
    section_start,
    tokens_up_to,
    total_weight,
)
from cacheblame_detector.results import Reason

# What differs ahead of the document may be this share of it. Larger differences are separate agents or tasks.
_SMALL_SHARE = 1 / 8
_FIXES = {
    "tools_changed": "Send the same tools every time, and name the one to use in the question after the document.",
    "system_changed": "Keep the system prompt the same, and put the instructions that vary after the document.",
    "settings_changed": "Use the same settings and output schema for every request about the document.",
    "messages_changed": "Put the document first, and whatever varies after it.",
}


class BlockedDocument(NamedTuple):
    reason: Reason
    tokens: int  # what could have been read, up to the document's end


def blocked_document(
    old: Snapshot, new: Snapshot, first: Difference, prompt_tokens: int, explicit: bool
) -> BlockedDocument | None:
    """`first` is the first difference between the two. The document must be most of both prompts."""
    before, document = document_of(old), document_of(new)
    if not (before and document) or first.cause not in _FIXES or old.tags.get("release") != new.tags.get("release"):
        return None
    blocks = (new.messages or EMPTY).all_blocks()
    start = section_start(new, "messages") + weight_of(blocks[: blocks.index(document)])
    end = start + document.weight
    repeated = repeated_weight([before], [document])
    if first.offset >= end or (explicit and max(marker_offsets(new), default=0) < end):
        return None
    if first.offset == start and (same_start := _same_start(before, document)) > repeated / 2:
        tokens = prompt_tokens * (start + same_start) // total_weight(new)
        return BlockedDocument(_in_one_block(document), tokens) if explicit or new.usage.cache_write_tokens else None
    if document.media:  # its weight says nothing about its size, so the text is estimated and the rest is media
        text_tokens = (total_weight(new) - sum(block.weight for block in blocks if block.media)) / WEIGHT_PER_TOKEN
        tokens = int(prompt_tokens - text_tokens) // sum(block.media for block in blocks) if repeated else 0
    else:
        tokens = prompt_tokens * repeated // total_weight(new)
    differing = differing_size(old.tools, new.tools) + differing_size(old.system, new.system)
    differing += max(start - section_start(new, "messages") - _common_weight(old, new), 0)
    small = differing <= tokens * WEIGHT_PER_TOKEN * _SMALL_SHARE
    if not small or tokens * 2 <= max(prompt_tokens, old.usage.prompt_tokens):
        return None
    return BlockedDocument(_reason(first.reason, document), tokens)


def blocked_system_prompt(
    old: Snapshot, new: Snapshot, first: Difference, prompt_tokens: int, explicit: bool
) -> BlockedDocument | None:
    """The same for a document in the system prompt, behind a few tools or an output schema."""
    system = new.system
    is_ahead = first.cause == "tools_changed" or first.reason.place == "output_format"
    if not (is_ahead and system and old.system == system) or old.tags.get("release") != new.tags.get("release"):
        return None
    end = section_start(new, "messages")
    if max((old.tools or EMPTY).weight, end - system.weight) > system.weight * _SMALL_SHARE:
        return None
    if not system.weight or (explicit and max(marker_offsets(new), default=0) < end):
        return None
    document = max(system.all_blocks(), key=lambda block: block.weight)
    return BlockedDocument(_reason(first.reason, document), tokens_up_to(new, end, prompt_tokens))


def _same_start(old: Block, new: Block) -> int:
    return sum(size for _, size in sized_checksums(new.pieces[: common_start(old.pieces, new.pieces)]))


def _common_weight(old: Snapshot, new: Snapshot) -> int:
    return split(old.messages or EMPTY, new.messages or EMPTY).weight


def _in_one_block(document: Block) -> Reason:
    """For a cache that keeps only whole blocks."""
    return Reason(
        "marker_misplaced",
        "one block",
        "Shared and changing text are sent as one block",
        f"The text at {describe(document)} begins as it did before, but ends differently, and is cached only whole",
        "Send the shared text as its own block with a cache marker, and what changes after it. If the block is a "
        "transcript, send its turns as separate messages.",
        describe(document),
    )


def _reason(change: Reason, document: Block) -> Reason:
    if change.place == "media field":  # the document's own name or title differs, which already says it all
        return change
    what = "The text ahead of it differs" if change.cause == "messages_changed" else change.what
    return change._replace(
        place="ahead of a document",
        title="Something small changes ahead of a shared document",
        what=f"The document at {describe(document)} was sent before but could not be read. {what}",
        fix=_FIXES[change.cause],
    )
