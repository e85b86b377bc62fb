"""Anchors: a few checksums from a prompt, by which other conversations with nearly the same prompt find it."""

from functools import lru_cache
from itertools import takewhile

from cacheblame.model.chunks import CHUNK_BYTES, sized_checksums
from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import prompt_key
from cacheblame_detector.diff.alignment import content_of, has_model_turn, is_model_output

OPENING_BLOCKS = 42  # room for twenty example exchanges and a question. Longer histories are rarely shared
# Characters. Shorter lines are headings and braces, which unrelated prompts share, unless there are no others.
_ANCHOR_SIZES = (30, 4)
_STRETCH_BYTES = 128 * CHUNK_BYTES  # few enough lines to unpack quickly, and few stretches to a prompt
_DOCUMENT_WEIGHT = 4_000  # about 1,000 tokens, the least that most providers cache


def head_keys(snapshot: Snapshot, *, only_first: bool = False) -> list[int]:
    """Index keys that other conversations with nearly the same opening are likely to share."""
    anchors = _anchors(snapshot.system or EMPTY) or _anchors(snapshot.tools or EMPTY)
    if only_first:
        anchors = anchors[:1]
    elif document := _opening_document(snapshot):
        anchors += (min(content_of(document))[0],)
    return [prompt_key(snapshot, "head", snapshot.model, anchor) for anchor in anchors]


@lru_cache(maxsize=256)
def _anchors(section: Node) -> tuple[int, ...]:
    """Checksums of three lines that one edit is unlikely to change together: the lowest, the first and the last."""
    packed = b"".join(block.chunks for block in section.all_blocks())
    anchors: tuple[int, ...] = ()
    for shortest in _ANCHOR_SIZES:
        stretches = (packed[start : start + _STRETCH_BYTES] for start in range(0, len(packed), _STRETCH_BYTES))
        if found := [each for stretch in stretches if (each := _stretch_anchors(stretch, shortest))]:
            anchors = tuple(dict.fromkeys((min(found)[0], found[0][1], found[-1][2])))
            if len(anchors) > 1:
                break
    return anchors


@lru_cache(maxsize=2_048)
def _stretch_anchors(packed: bytes, shortest: int) -> tuple[int, ...]:
    """A prompt in which one line changes is a new prompt each time, but all its other stretches are known."""
    lines = [checksum for checksum, size in sized_checksums(packed) if size >= shortest]
    return (min(lines), lines[0], lines[-1]) if lines else ()


def _opening_document(snapshot: Snapshot) -> Block | None:
    """The largest block before the first model turn, if it is large enough to cache and the conversation is young."""
    messages = snapshot.all_messages
    if not messages or messages.weight <= _DOCUMENT_WEIGHT:
        return None
    if messages.count > OPENING_BLOCKS and has_model_turn(messages):
        return None
    largest = max(opening_blocks(messages), key=lambda block: block.weight, default=None)
    return largest if largest and largest.weight > _DOCUMENT_WEIGHT else None


def opening_blocks(messages: Node) -> list[Block]:
    return list(takewhile(lambda block: not is_model_output(block), messages.all_blocks()))


def document_of(snapshot: Snapshot) -> Block | None:
    """The largest block of a conversation's first request, if it is large enough to cache."""
    return None if has_model_turn(snapshot.all_messages or EMPTY) else _opening_document(snapshot)
