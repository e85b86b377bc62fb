"""Where two versions of a section first differ, and what they share after that."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import Struct
from rapidfuzz.distance import Postfix, Prefix

from cacheblame.model.chunks import CHUNK_BYTES, sized_checksums
from cacheblame.model.prompt import EMPTY, Block, Node, joined_backwards

# Characters, about a sentence. Shorter text ("Done.") recurs by chance, so it does not link two requests.
DISTINCTIVE_SIZE = 80

Line = tuple[int, int]  # its checksum and size


class Split(Struct, frozen=True):
    """Two versions of a section, cut at their first difference."""

    count: int  # this and `weight` measure the common prefix
    weight: int
    old: list[Block]  # what follows it
    new: list[Block]

    def kept(self) -> list[Block]:
        """The old blocks after the split that are still there, whole or as another result of the same call."""
        remaining = Counter(lineages(self.new))
        whole = {block.fingerprint for block in self.new if block.size >= DISTINCTIVE_SIZE}
        kept = []
        for block, lineage in zip(self.old, lineages(self.old), strict=True):
            if remaining[lineage] > 0 or (block.kind == "tool_result" and block.fingerprint in whole):
                remaining[lineage] -= 1
                kept.append(block)
        return kept

    def before_new_turns(self) -> "Split":
        """Without the model turns that the new version appends, and what follows them."""
        answered = {identity(block) for block in self.old if block.role == "assistant" or block.call}
        last = max((index for index, block in enumerate(self.new) if identity(block) in answered), default=-1)
        if last < 0 and any(block.role == "assistant" for block in self.old):
            return self
        for index in range(last + 1, len(self.new)):
            if self.new[index].role == "assistant" and (index == 0 or self.new[index - 1].role != "assistant"):
                return Split(self.count, self.weight, self.old, self.new[:index])
        return self

    def shared_count(self) -> int:
        after = Counter(block.fingerprint for block in self.old) & Counter(block.fingerprint for block in self.new)
        return self.count + after.total()


@lru_cache(maxsize=8)  # judging one request asks about the same few pairs several times
def split(old: Node, new: Node) -> Split:
    """Walks back from both ends, so it costs what differs and not the length of the section."""
    if not old.id:
        return Split(0, 0, [], new.all_blocks())
    old_steps, new_steps = [], []
    while old.prefix != new.prefix and (old.id or new.id):
        if old.count > new.count or not new.id:
            blocks, old = old.step_back()
            old_steps.append(blocks)
        else:
            blocks, new = new.step_back()
            new_steps.append(blocks)
    old_tail, new_tail = joined_backwards(old_steps), joined_backwards(new_steps)
    same = 0
    for before, after in zip(old_tail, new_tail, strict=False):
        if (before.fingerprint, before.role) != (after.fingerprint, after.role):
            break
        same += 1
    return Split(new.count + same, new.weight + weight_of(new_tail[:same]), old_tail[same:], new_tail[same:])


def lineages(blocks: Iterable[Block]) -> Iterator[object]:
    """Each block's fingerprint; for a result, that of its call, since some servers name every call `call_0`."""
    calls: dict[object, int] = {}
    for block in blocks:
        if block.kind == "tool_result":
            yield block.call or block.name, calls.get(block.call or block.name)
        else:
            calls[block.call or block.name] = block.fingerprint
            yield block.fingerprint


def identity(block: Block) -> object:
    """What stays the same when a block's content is edited, as far as anything does."""
    if block.kind == "tool":
        return block.name
    return (block.kind, block.call) if block.call else block.fingerprint


def weight_of(blocks: Iterable[Block]) -> int:
    return sum(block.weight for block in blocks)


def is_model_output(block: Block) -> bool:
    return block.role == "assistant" and block.kind != "thinking"


def has_model_turn(messages: Node) -> bool:
    return any(any(map(is_model_output, node.blocks)) for node in messages.ancestry())


def differing_lines(old: list[Block], new: list[Block]) -> tuple[list[Line], list[Line]]:
    """The lines of system blocks or tools that only the old and only the new have, wherever they stand."""
    shared = {block.chunks for block in old}.intersection(block.chunks for block in new)
    ours, theirs = (b"".join(block.chunks for block in side if block.chunks not in shared) for side in (old, new))
    before, after = map(Counter, changed_middle(ours, theirs))
    return list((before - after).elements()), list((after - before).elements())


def changed_middle(old: bytes, new: bytes) -> tuple[list[Line], list[Line]]:
    """The lines of two packed texts from their first difference to their last. The rest is never unpacked."""
    start = Prefix.similarity(old, new) // CHUNK_BYTES * CHUNK_BYTES
    end = Postfix.similarity(old[start:], new[start:]) // CHUNK_BYTES * CHUNK_BYTES
    return sized_checksums(old[start : len(old) - end]), sized_checksums(new[start : len(new) - end])


def differing_size(old: Node | None, new: Node | None) -> int:
    """How many characters of a system prompt or list of tools the other version lacks, for the one with more."""
    parted = split(old or EMPTY, new or EMPTY)
    return max(sum(size for _, size in lines) for lines in differing_lines(parted.old, parted.new))


def content_of(block: Block) -> list[tuple[int, int]]:
    """Checksums and weights that find a block's content again under another name, or inside another block."""
    if not block.pieces:
        return [(block.fingerprint, block.weight)]
    pieces = sized_checksums(block.pieces)
    return [(pieces[0][0], block.weight)] if block.media else pieces


def repeated_weight(old: Iterable[Block], new: Iterable[Block]) -> int:
    """How much of the new message blocks is somewhere in the old."""
    known = {checksum for block in old for checksum, _ in content_of(block)}
    return sum(weight for block in new for checksum, weight in content_of(block) if checksum in known)
