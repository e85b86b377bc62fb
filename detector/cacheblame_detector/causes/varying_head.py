"""Compares the tools and system prompts of two conversations, to find a small part that varies between them."""

from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.diff.alignment import differing_lines, differing_size, split, weight_of
from cacheblame_detector.diff.compare import Difference
from cacheblame_detector.diff.offsets import marker_offsets, section_start
from cacheblame_detector.results import Reason

_SMALL_CHANGE_SIZE = 400  # characters: room for a few lines that name a user, a tenant or a date
_SMALL_CHANGE_LINES = 3  # one each for those. More lines than this are more likely an edit of the prompt


def shared_head(old: Snapshot, new: Snapshot, explicit: bool) -> int:
    """The weight of the tools and system prompt that two conversations have in common.

    It is 0 if they differ as separate agents or releases would: in their tools' names, or in over a quarter of the
    text after the first change.
    """
    if old.tags.get("release") != new.tags.get("release") or not _same_tool_names(old, new):
        return 0
    shared = section_start(new, "messages")
    for before, after in ((old.tools, new.tools), (old.system, new.system)):
        differing = differing_size(before, after)
        if differing > max(weight_of(split(before or EMPTY, after or EMPTY).new) / 4, _SMALL_CHANGE_SIZE):
            return 0
        shared -= differing
    return min(shared, max(marker_offsets(new), default=0)) if explicit else shared


def _same_tool_names(old: Snapshot, new: Snapshot) -> bool:
    parted = split(old.tools or EMPTY, new.tools or EMPTY)
    return {tool.name for tool in parted.old} == {tool.name for tool in parted.new}


def is_small_change(first: Difference, old: Snapshot, new: Snapshot) -> bool:
    """Whether the tools and system prompts differ only in the order of their lines, or in a few near the top."""
    splits = [split(old.tools or EMPTY, new.tools or EMPTY), split(old.system or EMPTY, new.system or EMPTY)]
    lines = [differing_lines(parted.old, parted.new) for parted in splits]
    before, after = (sorted(checksum for pair in lines for checksum, _ in pair[side]) for side in (0, 1))
    return before == after or (first.within <= _SMALL_CHANGE_SIZE and len(before) == len(after) <= _SMALL_CHANGE_LINES)


def varying_head(difference: Difference) -> Reason:
    reason = difference.reason
    reason = reason._replace(what=f"{reason.what}, in a prompt that conversations otherwise share")
    if reason.place in ("order", "key order"):
        return reason
    return reason._replace(fix="Put the shared text first, end it with a cache marker, and put what varies after it.")
