"""Line-sized fingerprints of a text, which place a small difference without the text itself."""

import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cacheblame.model.fingerprints import fingerprint

# A long line is cut after sentences, where the cuts fall the same whatever was inserted before them.
_CHUNK = re.compile(r"[^\n]{0,200}\n|[^\n]{1,400}?(?:[.!?;] |\u3002)|[^\n]{1,400}")
# A message is cut into pieces that are too long to guess from their checksums.
_SHORTEST_PIECE, _LONGEST_PIECE = 256, 640
# After a line or a sentence, or else after a word. Starting with one class of characters makes the search faster.
_PIECE_ENDS = (re.compile(r"[\n.!?;\u3002](?:(?<=[\n\u3002])| )"), re.compile(r"[,\s]"))
_SHORTEST_IN_PIECES = 2_000  # no provider caches less
_NO_CHECKSUM = 2**32
_PACKED = struct.Struct("<IH")
_ENDS_LINE = 0x8000
_WITHIN_LINE = bytes(range(_ENDS_LINE >> 8))  # the high bytes of sizes that end no line
CHUNK_BYTES = _PACKED.size
# The pieces of an image or document are its content and then these fields. They are stored, so new ones go last.
MEDIA_FIELDS = ("name", "title", "filename", "context", "citations", "detail", "url")


class Chunk(NamedTuple):
    checksum: int
    size: int
    line: int  # from 1


def pack_chunks(text: str) -> bytes:
    # Commas count only in the size, so JSON with its keys reordered has the same checksums in another order.
    return b"".join(
        _PACKED.pack(zlib.crc32(piece.rstrip(",\n").encode()), len(piece) | (_ENDS_LINE if piece[-1] == "\n" else 0))
        for piece in _CHUNK.findall(text)
    )


def pack_pieces(text: str) -> bytes:
    """For the text of a message, in the same form as chunks. A short text has none."""
    pieces = _pieces(text) if len(text) >= _SHORTEST_IN_PIECES else ()
    return b"".join(_PACKED.pack(zlib.crc32(piece.encode()), len(piece)) for piece in pieces)


def _pieces(text: str) -> Iterator[str]:
    """Of the places where a piece may end, takes the one whose last words hash lowest.

    Two texts with a passage in common therefore soon cut it alike, whatever comes before it.
    """
    start = 0
    while len(text) - start >= _LONGEST_PIECE + _SHORTEST_PIECE:
        first, last = start + _SHORTEST_PIECE, start + _LONGEST_PIECE
        end, lowest = last, _NO_CHECKSUM
        for pattern in _PIECE_ENDS:
            for found in pattern.finditer(text, first, last):
                place = found.end()
                if (checksum := zlib.crc32(text[place - 24 : place].encode())) < lowest:
                    end, lowest = place, checksum
            if lowest < _NO_CHECKSUM:
                break
        yield text[start:end]
        start = end
    yield text[start:]


def pack_media(content: object, fields: Mapping[str, object]) -> bytes:
    """For an image or document. Its fields are hashed with its content, so a short name cannot be guessed."""
    seed = fingerprint(content)
    hashes = [fingerprint("content", seed), *(fingerprint(fields.get(name), seed) for name in MEDIA_FIELDS)]
    return b"".join(_PACKED.pack(each & 0xFFFFFFFF, 0) for each in hashes)


def pack_whole(identity: int, size: int) -> bytes:
    """Stands in for the chunks of a block that has none."""
    full, rest = divmod(size, _ENDS_LINE - 1)
    return b"".join(_PACKED.pack(identity & 0xFFFFFFFF, each) for each in [*[_ENDS_LINE - 1] * full, rest])


def iter_chunks(packed: bytes) -> Iterator[Chunk]:
    line = 1
    for checksum, size in _PACKED.iter_unpack(packed):
        yield Chunk(checksum, size & ~_ENDS_LINE, line)
        line += size >= _ENDS_LINE


def unpack_chunks(packed: bytes) -> list[Chunk]:
    return list(iter_chunks(packed))


def checksums(packed: bytes) -> list[int]:
    return [checksum for checksum, _ in _PACKED.iter_unpack(packed)]


def sized_checksums(packed: bytes) -> list[tuple[int, int]]:
    return [(checksum, size & ~_ENDS_LINE) for checksum, size in _PACKED.iter_unpack(packed)]


def common_start(ours: bytes, theirs: bytes) -> int:
    """How many bytes of whole chunks two packed texts begin with."""
    length = min(len(ours), len(theirs))
    length -= ((int.from_bytes(ours[:length]) ^ int.from_bytes(theirs[:length])).bit_length() + 7) // 8
    return length - length % CHUNK_BYTES


def place_of(packed: bytes, byte: int) -> tuple[int, int]:
    """The line of the chunk that a byte of the packed form belongs to, and the characters before that chunk."""
    # Slicing out the two bytes of each size is many times faster than unpacking thousands of chunks.
    before = packed[: byte - byte % CHUNK_BYTES]
    low, high = before[4::CHUNK_BYTES], before[5::CHUNK_BYTES]
    lines = len(high.translate(None, _WITHIN_LINE))
    return lines + 1, sum(low) + (sum(high) << 8) - lines * _ENDS_LINE
