"""Builds the sections of a prompt as chains of nodes, parsing only the elements that were not seen before."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_128_digest

from cacheblame.model.chunks import pack_chunks, pack_pieces
from cacheblame.model.content import Content, allows
from cacheblame.model.prompt import EMPTY, Block, Node, Section
from cacheblame.parsing.blocks import Breakpoint, Part, Piece
from cacheblame.parsing.body import RawList
from cacheblame.parsing.masking import mask
from cacheblame.parsing.values import parse_field

BLOCK_BYTES = 700  # what a block costs in memory, with its share of a node and a cache entry
_FEW_BLOCKS = 64
_GENERATION_SECONDS = 300  # a conversation that has been quiet for longer is seldom continued

Mark = tuple[int, Breakpoint]  # after this many blocks of the section


class Chain(NamedTuple):
    node: Node
    marks: list[Mark]


class _Step(NamedTuple):
    """What one element adds to the node before it."""

    node: Node
    marks: list[Mark]
    cost: int


class _ToolNames:
    """Finds the tool that a result answers, looking at each block of a growing chain once."""

    def __init__(self, known: Mapping[int, str]) -> None:
        self._names = dict(known)
        self._seen = 0

    def of(self, call: int, node: Node) -> str:
        if len(node.blocks) < _FEW_BLOCKS:  # nearly always, the call is in the message just before
            for block in reversed(node.blocks):
                if block.call == call and block.role == "assistant":
                    return block.name
        unseen = []
        for ancestor in node.ancestry():
            if ancestor.count <= self._seen:
                break
            unseen.append(ancestor)
        self._seen = node.count
        for ancestor in reversed(unseen):
            for block in ancestor.blocks:
                if block.call and block.role == "assistant":
                    self._names[block.call] = block.name
        return self._names.get(call, "")


class Chains:
    """Builds chains, and caches what each element of a request added to its chain.

    The cache has two generations: when the young one is full it becomes the old one, so a hit needs no bookkeeping.
    A generation is full at an eighth of `max_bytes`, but may grow to half while it is only minutes old. So a process
    with many live conversations keeps them all, and one with few stays small. Threads may share it, since a race only
    repeats work.
    """

    def __init__(self, content: Content, max_bytes: int = 128_000_000) -> None:
        self._content = content
        self._max_bytes = max_bytes
        self._young: dict[object, _Step] = {}
        self._old: dict[object, _Step] = {}
        self._young_bytes, self._young_since = 0, time.monotonic()
        self.built_bytes = 0  # the memory of all the nodes that it has made
        self._seed = int.from_bytes(os.urandom(8))  # random, so that one sender cannot forge another's key

    def build(self, section: Section, lists: Iterable[RawList], calls: Mapping[int, str] = {}) -> Chain:
        """`calls` names the tools that were called before the first element, by `Block.call`."""
        node, marks, names = EMPTY, [], _ToolNames(calls)
        for items in lists:
            seed = self._seed ^ abs(hash((section, items.parser, items.path, items.start is None, *calls.items())))
            for index, element in enumerate(items.elements, items.start or 0):
                key = (node.id, index, xxh3_128_digest(element, seed))
                step = self._young.get(key)
                if step is None:
                    if (step := self._old.get(key)) is None:
                        path = items.path if items.start is None else f"{items.path}[{index}]"
                        step = self._step(section, node, items.parser(parse_field(element, path), path), names)
                        self.built_bytes += step.cost
                    self._remember(key, step)
                node = step.node
                marks += step.marks
        return Chain(node, marks)

    def _remember(self, key: object, step: _Step) -> None:
        if self._young_bytes > self._max_bytes // 8:
            now = time.monotonic()
            if self._young_bytes > self._max_bytes // 2 or now - self._young_since > _GENERATION_SECONDS:
                self._old, self._young, self._young_bytes, self._young_since = self._young, {}, 0, now
        self._young[key] = step
        self._young_bytes += step.cost

    def _step(self, section: Section, node: Node, parts: Iterable[Part], names: _ToolNames) -> _Step:
        pieces: list[Piece] = []
        marks: list[Mark] = []
        for part in parts:
            if isinstance(part, Piece):
                pieces.append(part)
            else:
                marks.append((node.count + len(pieces), part))
        keeps_text = allows(self._content, "all" if section == "messages" else "prompts")
        texts = {block.fingerprint: mask(text) for block, text in pieces} if keeps_text else {}
        cost = BLOCK_BYTES * (len(pieces) or 1) + sum(map(str.__sizeof__, texts.values()))
        if section != "messages":
            for block, text in pieces:
                block = replace(block, role="", chunks=pack_chunks(text))
                node = Node(node, (block,), {block.fingerprint: texts[block.fingerprint]} if keeps_text else {})
                cost += len(block.chunks)
        elif pieces:
            node = Node(node, tuple(_message_block(piece, node, names) for piece in pieces), texts)
        return _Step(node, marks, cost)


def _message_block(piece: Piece, before: Node, names: _ToolNames) -> Block:
    block = piece.block
    if block.kind == "text" and block.role != "assistant" and (packed := pack_pieces(piece.text)):
        return replace(block, pieces=packed)
    if block.kind == "tool_result" and block.call and not block.name:
        return replace(block, name=names.of(block.call, before))
    return block
