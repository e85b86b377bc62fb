"""Parses one element of a request, such as a tool or a message, apart from the place where it stands."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from cacheblame.model.chunks import pack_chunks, pack_pieces
from cacheblame.model.content import Content, allows
from cacheblame.model.prompt import Block, Section
from cacheblame.parsing.blocks import Breakpoint, Piece
from cacheblame.parsing.body import Parser
from cacheblame.parsing.masking import mask, safe_break
from cacheblame.parsing.values import LONGEST_LABEL, parse_field

Mark = tuple[int, Breakpoint]  # after this many blocks

_PASSAGE = 4_000  # characters


class Element(msgspec.Struct, gc=False):
    path: str
    blocks: tuple[Block, ...]
    texts: dict[int, str]  # masked, by block fingerprint
    marks: tuple[Mark, ...]
    text_bytes: int  # the memory of its texts and checksums

    def moved(self, path: str) -> "Element | None":
        """The same element in another place. None if a path there or here is so long that it is cut."""
        blocks, start = [], len(self.path)
        for block in self.blocks:
            if len(block.path) + len(path) >= LONGEST_LABEL:
                return None
            blocks.append(replace(block, path=path + block.path[start:]))
        return Element(path, tuple(blocks), self.texts, self.marks, self.text_bytes)


def parse_element(data: bytes | msgspec.Raw, path: str, parser: Parser, section: Section, content: Content) -> Element:
    """Raises `UnreadableError`."""
    keeps_text = allows(content, "all" if section == "messages" else "prompts")
    blocks: list[Block] = []
    texts: dict[int, str] = {}
    marks: list[Mark] = []
    size = 0
    for part in parser(parse_field(data, path), path):
        if not isinstance(part, Piece):
            marks.append((len(blocks), part))
            continue
        block, text = part
        if section != "messages":
            chunks, shown = _prompt_text(text, keeps_text)
            block = replace(block, role="", chunks=chunks)
        else:
            shown = mask(text) if keeps_text else ""
            if block.kind == "text" and block.role != "assistant" and (pieces := pack_pieces(text)):
                block = replace(block, pieces=pieces)
        blocks.append(block)
        size += len(block.chunks) + len(block.pieces)
        if keeps_text:
            texts[block.fingerprint] = shown
            size += shown.__sizeof__()
    return Element(path, tuple(blocks), texts, tuple(marks), size)


def _prompt_text(text: str, keeps_text: bool) -> tuple[bytes, str]:
    """Its chunks and its masked form. A long one goes by passages, so that a changed line costs only its own."""
    if len(text) < 2 * _PASSAGE or "PRIVATE KEY" in text:
        return _passage(text, keeps_text)
    chunks, shown = zip(
        *((_known_passage if len(each) < 4 * _PASSAGE else _passage)(each, keeps_text) for each in _passages(text)),
        strict=True,
    )
    return b"".join(chunks), "".join(shown)


def _passages(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = safe_break(text, start + _PASSAGE)
        yield text[start:end]
        start = end


def _passage(text: str, keeps_text: bool) -> tuple[bytes, str]:
    return pack_chunks(text), mask(text) if keeps_text else ""


_known_passage = lru_cache(maxsize=512)(_passage)
