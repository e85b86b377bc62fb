"""Builds the sections of a prompt as chains of nodes, parsing only the elements that were not seen before."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_digest

from cacheblame.model.content import Content
from cacheblame.model.prompt import EMPTY, Block, Node, Section
from cacheblame.parsing.body import RawList
from cacheblame.parsing.elements import Element, Mark, parse_element

BLOCK_BYTES = 700  # what a block costs in memory, with its share of a node and a cache entry
_FEW_BLOCKS = 64
_MAX_SEEN_ONCE = 50_000
_GENERATION_SECONDS = 300  # a conversation that has been quiet for longer is seldom continued


class Chain(NamedTuple):
    node: Node
    marks: list[Mark]


class _Step(msgspec.Struct, gc=False):
    """What one element adds to the node before it. The application's garbage collector need not visit these."""

    node: Node
    marks: Sequence[Mark]
    cost: int


class _ToolNames:
    """Finds the tool that a result answers, looking at each block of a growing chain once."""

    def __init__(self, known: Mapping[int, str]) -> None:
        self._names = dict(known)
        self._seen = 0

    def added_to(self, block: Block, before: Node) -> Block:
        if block.kind == "tool_result" and block.call and not block.name:
            return replace(block, name=self._of(block.call, before))
        return block

    def _of(self, call: int, node: Node) -> str:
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
        self._elements: dict[tuple[bytes, bool], Element] = {}  # those parsed lately, wherever they stood
        self._element_bytes = 0
        self._seen_once: set[int] = set()
        self.built_bytes = 0  # the memory of all the nodes that it has made
        self._seed = int.from_bytes(os.urandom(8))  # random, so that one sender cannot forge another's key

    def build(self, section: Section, lists: Iterable[RawList], calls: Mapping[int, str] = {}) -> Chain:
        """`calls` names the tools that were called before the first element, by `Block.call`."""
        node, marks, names, keeps = EMPTY, list[Mark](), _ToolNames(calls), True
        for items in lists:
            seed = self._seed ^ abs(hash((section, items.parser, items.path, items.start is None, *calls.items())))
            for index, data in enumerate(items.elements, items.start or 0):
                key = (node.id, index, digest := xxh3_128_digest(data, seed))
                if (step := self._young.get(key)) is None:
                    if (step := self._old.get(key)) is None:
                        element, is_moved = self._element(section, items, index, data, digest)
                        step = self._step(section, node, element, names)
                        if is_moved or not keeps:  # a step holds on to all those before it
                            keeps &= self._has_come_before(key)
                    if keeps:
                        self._remember(key, step)
                node = step.node
                marks += step.marks
        return Chain(node, marks)

    def _has_come_before(self, key: object) -> bool:
        """A rearranged chain is kept only when it comes again. Most never do, and would soon fill the cache."""
        if (number := hash(key)) in self._seen_once:
            return True
        if len(self._seen_once) >= _MAX_SEEN_ONCE:
            self._seen_once = set()
        self._seen_once.add(number)
        return False

    def _remember(self, key: object, step: _Step) -> None:
        if self._young_bytes > self._max_bytes // 8:
            now = time.monotonic()
            if self._young_bytes > self._max_bytes // 2 or now - self._young_since > _GENERATION_SECONDS:
                self._old, self._young, self._young_bytes, self._young_since = self._young, {}, 0, now
        self._young[key] = step
        self._young_bytes += step.cost

    def _element(
        self, section: Section, items: RawList, index: int, data: bytes | msgspec.Raw, key: bytes
    ) -> tuple[Element, bool]:
        """Also whether it was known from another place, as with tools in a new order or a sliding window."""
        path = items.path if items.start is None else f"{items.path}[{index}]"
        if (known := self._elements.get((key, index == 0))) and (element := known.moved(path)):
            return element, True
        element = parse_element(data, path, items.parser, section, self._content)
        self.built_bytes += element.text_bytes
        if self._element_bytes > self._max_bytes // 8:
            self._elements, self._element_bytes = {}, 0
        self._elements[key, index == 0] = element
        self._element_bytes += BLOCK_BYTES * (len(element.blocks) or 1) + element.text_bytes
        return element, False

    def _step(self, section: Section, node: Node, element: Element, names: _ToolNames) -> _Step:
        blocks, texts = element.blocks, element.texts
        marks = [(node.count + before, mark) for before, mark in element.marks] if element.marks else ()
        if section != "messages":
            for block in blocks:
                node = Node(node, (block,), texts if len(texts) <= 1 else {block.fingerprint: texts[block.fingerprint]})
        elif blocks:
            node = Node(node, tuple([names.added_to(block, node) for block in blocks]), texts)
        self.built_bytes += (size := BLOCK_BYTES * (len(blocks) or 1))
        return _Step(node, marks, size + element.text_bytes)
