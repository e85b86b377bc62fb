"""Names the first edit in the messages of a conversation."""

from cacheblame.model.chunks import CHUNK_BYTES, MEDIA_FIELDS, common_start
from cacheblame.model.prompt import Block
from cacheblame_detector.diff.alignment import Split, identity, is_model_output, repeated_weight
from cacheblame_detector.diff.offsets import describe
from cacheblame_detector.diff.sequences import changed_runs
from cacheblame_detector.results import Reason

_LARGE_WEIGHT = 6_000  # an image, or 1,500 tokens of text. A smaller text that moves is a reminder
_SLID_BLOCKS = 16  # a window drops a turn or two at a time, and the rest of these must follow unchanged
_MOVED_BLOCKS = 3  # a document stands at the first difference or just after it

# For each kind of history edit: the incident's title, what happened, and the fix.
_HISTORY_EDITS = {
    "window": (
        "Old turns are dropped from the history",
        "Earlier turns were dropped, so everything after them moved",
        "Keep the history append-only. If it must shrink, drop many turns at once and rarely, not one each request.",
    ),
    "tool_result": (
        "Tool results are rewritten after they were sent",
        "A tool result that the model had already seen was changed",
        "Trim a result before it is first sent and then keep it byte for byte, as cacheblame.budget does.",
    ),
    "tool_use": (
        "Tool calls are re-encoded in the history",
        "An earlier tool call was sent again in another form",
        "Send tool calls back exactly as the model wrote them: the same ids, key order and number formats.",
    ),
    "thinking": (
        "Thinking blocks are dropped from the history",
        "An earlier thinking block was removed or changed",
        "Send thinking blocks back unchanged on every later request.",
    ),
    "media": (
        "Images or documents are dropped from the history",
        "An earlier image or document was removed or changed",
        "Keep media in the history, or remove it in rare, large steps.",
    ),
    "moved": (
        "A large document moves to the newest message",
        "A large document or text was taken out of an earlier message and sent again in the newest one",
        "Keep it at one place ahead of the turns, such as the system prompt or the first message.",
    ),
    "order": (
        "Earlier messages are reordered",
        "Earlier blocks were sent in another order",
        "Keep blocks in the order first sent; parallel tool results are the usual culprit.",
    ),
    "text": (
        "Earlier messages are edited",
        "Text in an earlier message was changed, added or removed",
        "Leave reminders and context in the history once sent, or put them after the last cache marker.",
    ),
}


def history_edit(parted: Split) -> Reason:
    if parted.new and (field := _changed_media_field(parted.old[0], parted.new[0])):
        block = parted.new[0]
        return Reason(
            "messages_changed",
            "media field",
            "The same file is sent under a changing name or address",
            f"The {block.kind} is the same as before, but its {field} changed",
            f"Give the {block.kind} the same {field} every time, such as one made from its content.",
            f"{describe(block)}: {field}",
        )
    kind = "window" if _has_slid(parted) else _kind_of_edit(parted)
    title, what, fix = _HISTORY_EDITS[kind]
    return Reason("messages_changed", kind, title, what, fix, describe(parted.old[0]))


def _changed_media_field(old: Block, new: Block) -> str | None:
    """The field that differs between two images or documents with the same content."""
    if not (old.media and new.media and old.pieces and new.pieces):
        return None
    same = common_start(old.pieces, new.pieces) // CHUNK_BYTES
    return MEDIA_FIELDS[same - 1] if 0 < same <= len(MEDIA_FIELDS) else None


def _has_moved(parted: Split, earlier: Split) -> bool:
    """Whether something large left its place in the history, and is now in the turns that were appended."""
    first = [block for block in parted.old[:_MOVED_BLOCKS] if block.role != "assistant" and not block.call]
    appended = parted.new[len(earlier.new) :]
    moved = repeated_weight(appended, first) - repeated_weight(earlier.new[:_MOVED_BLOCKS], first)
    return moved >= _LARGE_WEIGHT


def _has_slid(parted: Split) -> bool:
    """Recognises the usual sliding window from its first blocks, without aligning the whole history."""
    old, new = ([block.fingerprint for block in side[:_SLID_BLOCKS]] for side in (parted.old, parted.new))
    dropped = old.index(new[0]) if len(new) == _SLID_BLOCKS and new[0] in old[: _SLID_BLOCKS // 2] else 0
    return dropped > 1 and old[dropped:] == new[:-dropped] and any(map(is_model_output, parted.old[:dropped]))


def _kind_of_edit(whole: Split) -> str:
    parted = whole.before_new_turns()
    if _has_moved(whole, parted):
        return "moved"
    first = parted.old[0]
    old, new = ([block.fingerprint for block in blocks] for blocks in (parted.old, parted.new))
    run = changed_runs(*([identity(block) for block in blocks] for blocks in (parted.old, parted.new)))[:1]
    if run and run[0].old_start == 0 and run[0].old_end > max(run[0].new_end, 1):
        gone = parted.old[: run[0].old_end]
        if any(map(is_model_output, gone)):
            return "window"
    if first.kind == "thinking":
        return "thinking"
    if new and old[0] in new:
        return "order" if new[0] in old and first.call else "text"
    if first.media:
        return "media"
    return first.kind if first.kind in _HISTORY_EDITS else "text"
