"""Line-sized fingerprints of a text, which place a small difference without the text itself."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

# A long line is cut after sentences, where the cuts fall the same whatever was inserted before them.
_PIECE = re.compile(r"[^\n]{0,200}\n|[^\n]{1,400}?(?:[.!?;] |\u3002)|[^\n]{1,400}")
_PACKED = struct.Struct("<IH")
_ENDS_LINE = 0x8000


class Chunk(NamedTuple):
    checksum: int
    size: int
    line: int  # from 1


def pack_chunks(text: str) -> bytes:
    # Commas count only in the size, so JSON with its keys reordered has the same checksums in another order.
    return b"".join(
        _PACKED.pack(zlib.crc32(piece.rstrip(",\n").encode()), len(piece) | (_ENDS_LINE if piece[-1] == "\n" else 0))
        for piece in _PIECE.findall(text)
    )


def iter_chunks(packed: bytes) -> Iterator[Chunk]:
    line = 1
    for checksum, size in _PACKED.iter_unpack(packed):
        yield Chunk(checksum, size & ~_ENDS_LINE, line)
        line += size >= _ENDS_LINE


def unpack_chunks(packed: bytes) -> list[Chunk]:
    return list(iter_chunks(packed))


def checksums(packed: bytes) -> list[int]:
    return [checksum for checksum, _ in _PACKED.iter_unpack(packed)]


def place_of(packed: bytes, byte: int) -> tuple[int, int]:
    """The line of the chunk that a byte of the packed form belongs to, and the characters before that chunk."""
    sizes = [size for _, size in _PACKED.iter_unpack(packed[: byte - byte % _PACKED.size])]
    lines = sum(size >= _ENDS_LINE for size in sizes)
    return lines + 1, sum(sizes) - lines * _ENDS_LINE
