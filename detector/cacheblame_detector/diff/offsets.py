"""Distances along a prompt, in weight: characters, with a fixed amount for each image or document."""

from collections.abc import Iterator
from itertools import takewhile

from cacheblame.model.prompt import SECTIONS, Block, Marker, Section
from cacheblame.model.snapshot import Snapshot

WEIGHT_PER_TOKEN = 4  # the providers' own rule of thumb for English, for use where there is no usage to go by
_DENSEST_PLAIN_TEXT = 3  # characters to a token, as in code and JSON
SLACK = 1.25  # weight only estimates tokens, so a read within this factor of a place may have ended there


def section_start(snapshot: Snapshot, section: Section) -> int:
    return sum(node.weight for name in SECTIONS[: SECTIONS.index(section)] if (node := getattr(snapshot, name)))


def total_weight(snapshot: Snapshot) -> int:
    return sum(node.weight for node in (snapshot.tools, snapshot.system, snapshot.messages) if node)


def tokens_up_to(snapshot: Snapshot, offset: int, prompt_tokens: int) -> int:
    """Estimates the tokens before an offset from the prompt's total.

    A long PDF or a text in Chinese has many tokens for its weight. Where such content may lie after the offset, the
    part before it is taken for plain text, since too high an estimate would be a false alarm.
    """
    total = total_weight(snapshot) or 1
    share, as_plain_text = prompt_tokens * offset // total, offset // _DENSEST_PLAIN_TEXT
    if share <= as_plain_text:
        return share
    if any(block.media for block in blocks_between(snapshot, offset, total)):
        return as_plain_text
    holds_the_dense_part = offset > total / 2 or any(block.media for block in blocks_between(snapshot, 0, offset))
    return share if holds_the_dense_part else as_plain_text


def marker_offset(snapshot: Snapshot, marker: Marker) -> int:
    section = snapshot.sections[marker.section]
    offset = section_start(snapshot, marker.section)
    for node in section.ancestry() if section else ():
        behind = node.count - 1 - marker.index
        if behind < len(node.blocks):
            return offset + node.weight - sum(block.weight for block in node.blocks[len(node.blocks) - behind :])
    return offset


def marker_offsets(snapshot: Snapshot) -> list[int]:
    return sorted(marker_offset(snapshot, marker) for marker in snapshot.markers or ())


def all_blocks(snapshot: Snapshot) -> list[Block]:
    return [block for node in snapshot.sections.values() if node for block in node.all_blocks()]


def blocks_between(snapshot: Snapshot, start: int, end: int) -> list[Block]:
    """The blocks that end after `start` and no later than `end`."""
    return [block for block, _ in takewhile(lambda each: each[1] > start, _back_from(snapshot, end))][::-1]


def _back_from(snapshot: Snapshot, end: int) -> Iterator[tuple[Block, int]]:
    """The blocks that end by an offset, last first, each with where it ends. Only what is asked for is walked."""
    for section in reversed(SECTIONS):
        start, last = section_start(snapshot, section), snapshot.sections[section]
        for node in last.ancestry() if last and start < end else ():
            offset = start + node.weight
            for block in reversed(node.blocks):
                if offset <= end:
                    yield block, offset
                offset -= block.weight


def describe(block: Block) -> str:
    """A block's place and what is there: `tools[3] search_orders`, `messages[2].content[0] tool_result`."""
    if block.kind == "tool":
        return f"{block.path} {block.name}".rstrip()
    return f"{block.path} {block.kind}" if block.role else block.path


def describe_at(snapshot: Snapshot, offset: int) -> str:
    """The last block that ends by an offset."""
    return next((describe(block) for block, _ in _back_from(snapshot, offset)), "")
