"""Names the first edit in a section of the prompt."""

from rapidfuzz.distance import Prefix

from cacheblame.model.chunks import checksums, place_of
from cacheblame.model.prompt import Block
from cacheblame_detector.diff.alignment import Split, identity, is_model_output
from cacheblame_detector.diff.offsets import describe
from cacheblame_detector.diff.sequences import changed_runs
from cacheblame_detector.results import Reason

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


def first_change(old: Block, new: Block) -> tuple[int, int]:
    """The line at which a system block or tool first differs, and the characters before that."""
    if old.chunks == new.chunks:
        return 1, 0
    return place_of(new.chunks, Prefix.similarity(old.chunks, new.chunks))


def is_reordered(old: Block, new: Block) -> bool:
    """Whether a system block or tool has the same lines in another order."""
    if (old.size, len(old.chunks)) != (new.size, len(new.chunks)):
        return False
    before, after = checksums(old.chunks), checksums(new.chunks)
    return before != after and sum(before) == sum(after) and sorted(before) == sorted(after)


def tools_edit(parted: Split) -> Reason:
    old, new = ({block.name: block for block in blocks} for blocks in (parted.old, parted.new))
    added = [block for name, block in new.items() if name not in old]
    removed = [block for name, block in old.items() if name not in new]
    in_place = parted.old and parted.new and parted.old[0].name == parted.new[0].name
    if not in_place and (added or removed):
        tool, verb = (added[0], "added") if added else (removed[0], "removed")
        others = len(added) + len(removed) - 1
        return Reason(
            "tools_changed",
            "set",
            "Tools are added or removed during a conversation",
            f"The tool {tool.name} was {verb}" + (f", and {others} more came or went" if others else ""),
            "Send the same tools from the first request on. Load rare ones by deferred loading, and switch tools "
            "off with tool_choice or in their handler.",
            f"{describe(tool)}: {verb}",
        )
    tool = (parted.new or parted.old)[0]
    if not in_place:
        return Reason(
            "tools_changed",
            "order",
            "Tools are sent in a changing order",
            "The same tools were sent in another order",
            "Sort the tools by name before sending them.",
            f"{describe(tool)}: reordered",
        )
    before, name = parted.old[0], tool.name or tool.path
    if is_reordered(before, tool):
        return Reason(
            "tools_changed",
            "key order",
            "Tool schemas are serialised in a changing order",
            f"The definition of {name} has the same content in another order",
            "Serialise schemas with a fixed key order, and sort lists that come from sets.",
            f"{describe(tool)}: key order",
        )
    _, offset = first_change(before, tool)
    part = "description" if before.text_length != tool.text_length or offset < tool.text_length else "schema"
    return Reason(
        "tools_changed",
        f"tool {tool.name}",
        f"The tool {name} changes",
        f"The {part} of {name} changed",
        "Keep tool definitions constant, and pass what varies in a message or a tool result.",
        f"{describe(tool)}: {part}",
    )


def system_edit(parted: Split) -> Reason:
    block = (parted.new or parted.old)[0]
    fix = "Keep the system prompt constant, and send what varies at the end of the newest message."
    if not (parted.old and parted.new):
        verb = "added" if parted.new else "removed"
        title, what = "System blocks are added or removed", f"The system block {block.path} was {verb}"
        return Reason("system_changed", "blocks", title, what, fix, f"{block.path}: {verb}")
    location = f"{block.path} line {first_change(parted.old[0], block)[0]}"
    verb = "has its lines in another order" if is_reordered(parted.old[0], block) else "changed"
    title = f"The system prompt changes in {block.path}" if "[" in block.path else "The system prompt changes"
    what = f"The system prompt {verb} at {location}"
    return Reason("system_changed", f"block {parted.count}", title, what, fix, location)


def history_edit(parted: Split) -> Reason:
    kind = _kind_of_edit(parted.before_new_turns())
    title, what, fix = _HISTORY_EDITS[kind]
    return Reason("messages_changed", kind, title, what, fix, describe(parted.old[0]))


def _kind_of_edit(parted: Split) -> str:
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
