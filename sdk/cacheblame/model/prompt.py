"""A prompt as the provider caches it: blocks, in chains of content-addressed nodes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from types import MappingProxyType
from typing import Annotated, Literal

import msgspec

from cacheblame.model.fingerprints import Fingerprint, fingerprint

Section = Literal["tools", "system", "messages"]
SECTIONS: tuple[Section, ...] = ("tools", "system", "messages")

# An image or document weighs as much as this many characters: its encoded size says little about its tokens.
MEDIA_WEIGHT = 6_000

Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Label = Annotated[str, msgspec.Meta(max_length=256)]


class Block(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One tool, system block or piece of a message.

    It is sent and stored as an array, so a new field goes last and has a default. A new field is not part of the
    node's id (see `node_id`): of two blocks that differ only there, a store keeps whichever it saw first.
    """

    fingerprint: Fingerprint
    kind: Label  # tool, text, tool_use, tool_result, thinking, image, document, compaction, or the provider's own
    path: Label  # indexes the request as sent: "messages[2].content[0]"
    size: Count  # characters, without media
    role: Label = ""  # of a message block: user (results too), assistant or system
    name: Label = ""  # of the tool that it defines, calls or answers
    call: Fingerprint = 0  # of the tool-call id
    text_length: Count = 0  # of a result's text or a tool's description
    media: Count = 0  # images and documents in it
    saved: bool = False  # a result that was saved to disk and replaced by a preview
    chunks: bytes = b""  # of system text and tools: see chunks.py
    pieces: bytes = b""  # of a long text that the application put in a message: see chunks.py

    @property
    def weight(self) -> int:
        return self.size + self.media * MEDIA_WEIGHT


class Marker(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A cache breakpoint, after the block at `index` of its section's blocks."""

    section: Section
    index: Count
    ttl_seconds: Count = 0  # 0: the provider's default


_NO_TEXT: Mapping[int, str] = MappingProxyType({})


class Node:
    """A section of a prompt up to one tool, system block or message. Requests that share a prefix share its nodes."""

    __slots__ = ("blocks", "count", "id", "parent", "prefix", "result_weight", "texts", "weight")

    def __init__(self, parent: "Node | None", blocks: tuple[Block, ...], texts: Mapping[int, str] = _NO_TEXT) -> None:
        self.parent = parent
        self.blocks = blocks
        self.texts = texts  # masked, by block fingerprint; what the content setting withholds is absent
        prefix = count = weight = result_weight = 0
        if parent:
            prefix, count, weight, result_weight = parent.prefix, parent.count, parent.weight, parent.result_weight
        for block in blocks:
            prefix = extend_prefix(prefix, block)
            weight += (own := block.weight)
            if block.kind == "tool_result":
                result_weight += own
        self.id: int = node_id(parent.id, blocks) if parent else 0
        # These four cover the whole chain. Unlike `id`, `prefix` ignores paths: it is what the provider sees.
        self.prefix: int = prefix
        self.count: int = count + len(blocks)
        self.weight: int = weight
        self.result_weight: int = result_weight

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and other.id == self.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"Node({self.id:x}, {self.count} blocks)"

    def ancestry(self) -> Iterator["Node"]:
        """This node and those before it, last first."""
        node = self
        while node.id:  # a collector reads a stored node's parent only when it is asked for
            yield node
            node = node.parent or EMPTY

    def step_back(self) -> "tuple[Sequence[Block], Node]":
        """The last blocks, and the node before them. A stored run gives all its blocks at once, without its nodes."""
        return self.blocks, self.parent or EMPTY

    def all_blocks(self) -> list[Block]:
        node, steps = self, []
        while node.count:
            blocks, node = node.step_back()
            steps.append(blocks)
        return joined_backwards(steps)


def joined_backwards(steps: list[Sequence[Block]]) -> list[Block]:
    """The blocks of several calls of `step_back`, in the prompt's order."""
    return list(chain.from_iterable(reversed(steps)))


def extend_prefix(prefix: int, block: Block) -> int:
    return fingerprint((block.role, block.fingerprint), prefix)


# Databases and running hooks refer to nodes by id, so this list and its order never change.
_identity_fields = attrgetter(
    "fingerprint", "kind", "path", "size", "role", "name", "call", "text_length", "media", "saved", "chunks"
)


def node_id(parent_id: int, blocks: tuple[Block, ...]) -> int:
    return fingerprint(list(map(_identity_fields, blocks)), parent_id)


# The root of every chain, and a section that is known to hold nothing.
EMPTY = Node(None, ())
