"""Cuts long texts and runs of nodes into pieces, so that versions which differ a little share most of their rows.

The id of a piece is negative. That keeps it apart from the fingerprint of a text, with which it shares a table.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import msgspec
from msgspec.structs import replace

from cacheblame.model.fingerprints import fingerprint_bytes
from cacheblame.model.prompt import Block

# A version costs one piece and 8 bytes for the id of each, so these sizes suit a prompt of about 100 KB.
LONG_TEXT_BYTES = 8_000
_TEXT_PIECE_BYTES = 1_500
_TEXT_ENDINGS = (b"\n\n", b"\n", b". ", b" ")
LONG_NODE_BYTES = 1_500
_NODE_PIECE_BYTES = 300
_NODE_ENDINGS = (b"\xa5", b"\x5a")  # a long node is mostly checksums, in which any byte is as good as another

_NO_INDEX = -1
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


def split_run(run: Sequence[tuple[Block, ...]]) -> tuple[Layout, list[bytes]]:
    """Encodes each node's blocks without their place: the path "tools[7]" becomes "tools[]"."""
    indexes, encoded = [0], []
    for blocks in run:
        placeless = []
        for block in blocks:
            head, _, rest = block.path.partition("[")
            digits, bracket, tail = rest.partition("]")
            if bracket and digits.isdecimal() and len(digits) < 10 and str(index := int(digits)) == digits:
                indexes.append(index)
                placeless.append(replace(block, path=f"{head}[]{tail}"))
            else:
                indexes.append(_NO_INDEX)
                placeless.append(block)
        encoded.append(msgspec.msgpack.encode(placeless))
    return Layout(len(run), [after - before for before, after in pairwise(indexes)]), encoded


def join_run(layout: Layout, encoded: bytes) -> list[tuple[Block, ...]]:
    """Undoes `split_run`, given its encoded nodes one after another."""
    indexes = accumulate(layout.steps)
    run = _RUN.decode(_MSGPACK_ARRAY + layout.nodes.to_bytes(4) + encoded)
    return [tuple([_placed(block, next(indexes)) for block in blocks]) for blocks in run]


def _placed(block: Block, index: int) -> Block:
    return block if index == _NO_INDEX else replace(block, path=block.path.replace("[", f"[{index}", 1))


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
