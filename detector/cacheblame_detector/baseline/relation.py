"""How two requests are related: one carries the other on, branches off it, or only resembles it."""

from itertools import dropwhile, takewhile

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.diff.alignment import (
    DISTINCTIVE_SIZE,
    Split,
    has_model_turn,
    is_model_output,
    shared_size,
    split,
    weight_of,
)
from cacheblame_detector.diff.compare import differences
from cacheblame_detector.results import Relation

_TINY_SECTION = 1_000


def keeps_a_turn(parted: Split) -> bool:
    """Whether a model turn survives after the split, which it does not in a rewind or a fork."""
    kept = parted.kept()
    said = {block.fingerprint: block for block in kept if is_model_output(block)}.values()
    return any(block.call for block in kept) or len(said) > 1 or weight_of(said) >= DISTINCTIVE_SIZE


def relation_by_answer(old: Node, parted: Split) -> Relation:
    """For new messages with a model turn that no request is known to have asked for: whether `old` did."""
    if not any(map(is_model_output, parted.new)):
        return "sibling"
    if len(parted.kept()) > max(len(parted.old) / 2, 2) or _is_renumbered(parted):
        return "turns"
    blocks = old.all_blocks()
    asked = list(dropwhile(_is_assistant, reversed(blocks)))  # a prefill is no part of the question
    question = list(takewhile(lambda block: not _is_assistant(block), asked))
    still_there = {block.fingerprint for block in (*blocks[: parted.count], *parted.new)}
    kept = weight_of(block for block in question if block.fingerprint in still_there)
    if kept >= DISTINCTIVE_SIZE and kept > weight_of(question) / 2:
        return "turns"
    # They agree up to the last question, on a history that holds a model turn.
    if 0 < len(asked) - len(question) <= parted.count:
        return "turns" if kept else "answered"
    return "sibling"


def _is_assistant(block: Block) -> bool:
    return block.role == "assistant"


def _is_renumbered(parted: Split) -> bool:
    """Whether the same tool calls and results seem to have been sent again under new ids."""
    if not any(block.call for block in parted.old) or len(parted.new) <= len(parted.old):
        return False
    pairs = zip(parted.old, parted.new, strict=False)
    return all((old.kind, old.name, old.size) == (new.kind, new.name, new.size) for old, new in pairs)


def same_head(old: Snapshot, new: Snapshot) -> bool:
    return (old.model, old.tools, old.system, old.settings) == (new.model, new.tools, new.system, new.settings)


def tagged_apart(old: Snapshot, new: Snapshot) -> bool:
    return len({old.tags.get("conversation"), new.tags.get("conversation")} - {None}) > 1


def only_begins_alike(old: Snapshot, new: Snapshot) -> bool:
    """Whether a request with the same opening messages belongs to another conversation."""
    if has_model_turn(new.messages or EMPTY):
        return False
    return tagged_apart(old, new) or not (resemble(old.tools, new.tools) and resemble(old.system, new.system))


def resemble(old: Node | None, new: Node | None) -> bool:
    """Whether two system prompts, or two lists of tools, are mostly the same."""
    parted = split(old or EMPTY, new or EMPTY)
    size = parted.weight + max(weight_of(parted.old), weight_of(parted.new))
    return size < _TINY_SECTION or parted.weight + shared_size(parted.old, parted.new) > size / 2


def was_compacted(old: Snapshot, new: Snapshot) -> bool:
    """Whether under half of the history is kept. A trimmed result counts as kept: that is an edit."""
    before, after = old.all_messages, new.all_messages
    if not (before and after) or old.fingerprint_version != new.fingerprint_version:
        halved = 0 < new.usage.prompt_tokens < old.usage.prompt_tokens / 2
        # Sizes are weak evidence, and yield to anything else that is known to have changed.
        return halved and not (old.summed or new.summed or differences(old, new))
    if after.weight > before.weight * 0.75 or not has_model_turn(before):
        return False
    parted = split(before, after)
    kept = parted.kept()
    return parted.count + len(kept) < before.count / 2 and parted.weight + weight_of(kept) < before.weight / 2
