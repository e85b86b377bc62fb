"""Cuts long texts and runs of nodes into pieces, so that versions which differ a little share most of their rows.

The id of a piece is negative. That keeps it apart from the fingerprint of a text, with which it shares a table.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise

import msgspec
from msgspec.structs import force_setattr, replace

from cacheblame.model.fingerprints import fingerprint_bytes
from cacheblame.model.prompt import Block

# A version costs one piece, and the lists that lead to it. Smaller pieces would take longer and compress worse.
LONG_TEXT_BYTES = 8_000
_TEXT_PIECE_BYTES = 1_500
_TEXT_ENDINGS = (b"\n\n", b"\n", b". ", b" ")
LONG_NODE_BYTES = 1_500
_NODE_PIECE_BYTES = 300
_NODE_ENDINGS = (b"\xa5", b"\x5a")  # a long node is mostly checksums, in which any byte is as good as another

_SHORTEST_IN_GROUPS = 24  # messages or ids
_GROUP = 8  # their mean number in a group

_NO_INDEX = -1
_REMEMBERED_PATHS = 8_192
_encode = msgspec.msgpack.Encoder().encode
_RUN = msgspec.msgpack.Decoder(list[tuple[Block, ...]])
_MSGPACK_ARRAY = b"\xdd"  # followed by its length in four bytes


class Layout(msgspec.Struct, array_like=True):
    """What the pieces of a run leave out, because it changes when a tool or a message moves."""

    nodes: int
    steps: list[int]  # from the index in one block's path to that in the next


def piece_id(data: bytes) -> int:
    return ~fingerprint_bytes(data)


def cut_text(text: bytes) -> Iterator[bytes]:
    return _cut(text, _TEXT_PIECE_BYTES, _TEXT_ENDINGS)


def cut_node(encoded: bytes) -> Iterator[bytes]:
    return _cut(encoded, _NODE_PIECE_BYTES, _NODE_ENDINGS)


def cut_run(run: Sequence[tuple[Block, ...]]) -> Iterator[slice]:
    """Which nodes share a piece. Messages keep their order as they move, so they go in groups. Tools do not."""
    if any(block.role for block in run[0]):
        return groups([blocks[0].fingerprint if blocks else 1 for blocks in run])
    return map(slice, range(len(run)), range(1, len(run) + 1))


def groups(hashes: Sequence[int]) -> Iterator[slice]:
    """Cuts after the hashes that have a chosen remainder, so the cuts stay where they are as items come and go."""
    every = _GROUP if len(hashes) >= _SHORTEST_IN_GROUPS else 1
    ends = [end for end, each in enumerate(hashes[:-1], 1) if not each % every]
    return map(slice, [0, *ends], [*ends, len(hashes)])


def split_run(run: Sequence[tuple[Block, ...]]) -> tuple[Layout, list[bytes]]:
    """Encodes each node's blocks without their place: the path "tools[7]" becomes "tools[]"."""
    indexes, encoded = [0], []
    for blocks in run:
        placeless = []
        for block in blocks:
            path, index = _without_index(block.path)
            indexes.append(index)
            placeless.append(replace(block, path=path))
        encoded.append(_encode(placeless))
    return Layout(len(run), [after - before for before, after in pairwise(indexes)]), encoded


def join_run(layout: Layout, encoded: bytes) -> list[tuple[Block, ...]]:
    """Undoes `split_run`, given its encoded nodes one after another."""
    run = _RUN.decode(_MSGPACK_ARRAY + layout.nodes.to_bytes(4) + encoded)
    for block, index in zip(chain.from_iterable(run), accumulate(layout.steps), strict=True):
        force_setattr(block, "path", _with_index(block.path, index))  # nothing else has seen the block yet
    return run


@lru_cache(maxsize=_REMEMBERED_PATHS)
def _without_index(path: str) -> tuple[str, int]:
    head, _, rest = path.partition("[")
    digits, bracket, tail = rest.partition("]")
    if bracket and digits.isdecimal() and len(digits) < 10 and str(index := int(digits)) == digits:
        return f"{head}[]{tail}", index
    return path, _NO_INDEX


@lru_cache(maxsize=_REMEMBERED_PATHS)
def _with_index(path: str, index: int) -> str:
    return path if index == _NO_INDEX else path.replace("[", f"[{index}", 1)


def _cut(data: bytes, least: int, endings: Sequence[bytes]) -> Iterator[bytes]:
    """A piece ends at the best ending that soon follows `least` bytes. After an edit the cuts fall back into step."""
    start = 0
    while len(data) - start > 2 * least:
        for ending in endings:
            if (end := data.find(ending, start + least, start + 3 * least)) >= 0:
                break
        else:
            end = start + 2 * least
        yield data[start:end]
        start = end
    yield data[start:]
