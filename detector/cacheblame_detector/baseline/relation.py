"""Tells whether a request continues an earlier one, branches off it, or only looks like it.

Most of these questions are asked of a `Split`: the blocks that two lists of messages have after their common prefix.
A "model turn" is what the model wrote between two messages of the user.
"""

from itertools import dropwhile, takewhile

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.anchors import opening_blocks
from cacheblame_detector.diff.alignment import (
    DISTINCTIVE_SIZE,
    Split,
    differing_size,
    has_model_turn,
    is_model_output,
    repeated_weight,
    split,
    weight_of,
)
from cacheblame_detector.diff.compare import differences
from cacheblame_detector.results import Relation

# Characters. A section this short is a sentence or two, so one edit can change most of it.
_TINY_SECTION = 1_000
# A history that keeps this share of its size was trimmed or rewritten, whatever became of its blocks.
_NOT_COMPACTED_SHARE = 0.75
_SHORTEST_SUMMARY = 1_000  # characters
_FULL_CONTEXT_TOKENS = 100_000  # where agents on the smaller of today's windows have to compact


def keeps_a_turn(parted: Split) -> bool:
    """Whether the new messages still hold a model turn that came after the first difference.

    That shows an edit to one conversation. A rewind or a fork drops every turn after the point where it branches.
    """
    kept = parted.kept()
    outputs = {block.fingerprint: block for block in kept if is_model_output(block)}.values()
    return any(block.call for block in kept) or len(outputs) > 1 or weight_of(outputs) >= DISTINCTIVE_SIZE


def relation_by_answer(old: Node, parted: Split) -> Relation:
    """Decides whether `old` asked for a model turn in the new messages, when no request is known to have done so.

    If it did, the new request continues it ("turns", or "answered" if the question itself was replaced). If not,
    the two are separate branches ("sibling").
    """
    if not any(map(is_model_output, parted.new)):
        return "sibling"
    # Most of the old blocks are still there, and more than the one or two that could recur by chance.
    if len(parted.kept()) > max(len(parted.old) / 2, 2) or _has_new_call_ids(parted):
        return "turns"
    blocks = old.all_blocks()
    without_prefill = list(dropwhile(_is_assistant, reversed(blocks)))
    question = list(takewhile(lambda block: not _is_assistant(block), without_prefill))
    kept = repeated_weight((*blocks[: parted.count], *parted.new), question)
    if kept >= DISTINCTIVE_SIZE and kept > weight_of(question) / 2:
        return "turns"
    # They agree on everything before the last question, and that includes a model turn.
    if 0 < len(without_prefill) - len(question) <= parted.count:
        return "turns" if kept else "answered"
    return "sibling"


def _is_assistant(block: Block) -> bool:
    return block.role == "assistant"


def _has_new_call_ids(parted: Split) -> bool:
    """Whether the same tool calls and results seem to have been sent again under new ids."""
    if not any(block.call for block in parted.old) or len(parted.new) <= len(parted.old):
        return False
    pairs = zip(parted.old, parted.new, strict=False)
    return all((old.kind, old.name, old.size) == (new.kind, new.name, new.size) for old, new in pairs)


def same_head(old: Snapshot, new: Snapshot) -> bool:
    """Whether everything ahead of the messages is the same: the model, tools, system prompt, settings and scope."""
    ours = old.model, old.tools, old.system, old.settings, old.scope
    return ours == (new.model, new.tools, new.system, new.settings, new.scope)


def tagged_apart(old: Snapshot, new: Snapshot) -> bool:
    """Whether both have a conversation tag, and the tags differ."""
    ours, theirs = old.tags.get("conversation"), new.tags.get("conversation")
    return ours != theirs and None not in (ours, theirs)


def tagged_together(old: Snapshot, new: Snapshot) -> bool:
    return "conversation" in new.tags and old.tags.get("conversation") == new.tags["conversation"]


def _heads_resemble(old: Snapshot, new: Snapshot) -> bool:
    return resemble(old.system, new.system) and resemble(old.tools, new.tools)


def may_be_a_stranger(old: Snapshot, new: Snapshot, answered: bool) -> bool:
    """Whether a request that `new` begins with, but under another head, may open another conversation.

    Many conversations open with the same words, so equal opening messages prove little. `answered` says that `new`
    adds a model turn to them.
    """
    if tagged_together(old, new):
        return not has_model_turn(new.messages or EMPTY) and not _heads_resemble(old, new)  # a helper, such as a titler
    if tagged_apart(old, new) or not answered:
        return True
    return not resemble(old.system, new.system) and not _says_much(old)


def _says_much(snapshot: Snapshot) -> bool:
    return (snapshot.messages or EMPTY).weight >= DISTINCTIVE_SIZE


def resemble(old: Node | None, new: Node | None) -> bool:
    """Whether two system prompts, or two lists of tools, have more than half of their text in common."""
    size = max((old or EMPTY).weight, (new or EMPTY).weight)
    return size < _TINY_SECTION or differing_size(old, new) < size / 2


def was_compacted(old: Snapshot, new: Snapshot) -> bool:
    """Whether under half of the history is kept. A tool result that was only trimmed counts as kept."""
    before, after = old.all_messages, new.all_messages
    if not (before and after) or old.fingerprint_version != new.fingerprint_version:
        halved = 0 < new.usage.prompt_tokens < old.usage.prompt_tokens / 2
        # Token counts alone are weak evidence, so any change that was recorded is the better explanation.
        return halved and not (old.summed or new.summed or differences(old, new))
    if after.weight > before.weight * _NOT_COMPACTED_SHARE or not has_model_turn(before):
        return False
    parted = split(before, after)
    kept = parted.kept()
    return parted.count + len(kept) < before.count / 2 and parted.weight + weight_of(kept) < before.weight / 2


def starts_from_a_summary(old: Snapshot, new: Snapshot) -> bool:
    """Tells a compaction that keeps no model turn from a new task under the same conversation tag."""
    if not was_compacted(old, new):
        return False
    if old.closing_usage.prompt_tokens >= _FULL_CONTEXT_TOKENS:
        return True
    # A task that is long because of its template or attachments repeats the one before it. A summary is new text.
    blocks = (new.messages or EMPTY).all_blocks()
    text = [block for block in blocks if not block.media]
    unseen = weight_of(text) - repeated_weight(opening_blocks(old.messages or EMPTY), text)
    return unseen >= _SHORTEST_SUMMARY
