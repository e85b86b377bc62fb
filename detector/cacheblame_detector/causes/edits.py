"""Names the first edit in the tools or the system prompt."""

from rapidfuzz.distance import Prefix

from cacheblame.model.chunks import place_of
from cacheblame.model.prompt import Block
from cacheblame_detector.diff.alignment import Split, changed_middle
from cacheblame_detector.diff.offsets import describe
from cacheblame_detector.results import Reason


def first_change(old: Block, new: Block) -> tuple[int, int]:
    """The line at which a system block or tool first differs, and the characters before that."""
    if old.chunks == new.chunks:
        return 1, 0
    return place_of(new.chunks, Prefix.similarity(old.chunks, new.chunks))


def is_reordered(old: Block, new: Block) -> bool:
    """Whether a system block or tool has the same lines in another order."""
    if (old.size, len(old.chunks)) != (new.size, len(new.chunks)):
        return False
    before, after = ([checksum for checksum, _ in lines] for lines in changed_middle(old.chunks, new.chunks))
    return before != after and sum(before) == sum(after) and sorted(before) == sorted(after)


def tools_edit(parted: Split) -> Reason:
    old, new = ({block.name: block for block in blocks} for blocks in (parted.old, parted.new))
    added = [block for name, block in new.items() if name not in old]
    removed = [block for name, block in old.items() if name not in new]
    in_place = parted.old and parted.new and parted.old[0].name == parted.new[0].name
    if not (parted.count or parted.new):
        return Reason(
            "tools_changed",
            "none",
            "Side requests leave out the conversation's tools",
            "The request has the conversation's history but none of its tools, so it matches no cached prefix",
            "Send the conversation's own tools with summaries and keep-alive calls too, as cacheblame.fork does. "
            "To keep the model from calling them, say so in the message or set tool_choice to none.",
            f"{describe(removed[0])}: removed",
        )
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
