"""Content that repeats but was never cached, so that no read ever falls."""

from typing import NamedTuple

from cacheblame.model.chunks import checksums
from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.search import Baseline, neighbours
from cacheblame_detector.causes import markers
from cacheblame_detector.causes.cache_state import needs_markers
from cacheblame_detector.diff.alignment import shared_size, split, weight_of
from cacheblame_detector.diff.compare import Difference, differences
from cacheblame_detector.diff.offsets import marker_offsets, section_start, total_weight
from cacheblame_detector.findings import Miss
from cacheblame_detector.results import Reason, Thresholds
from cacheblame_detector.rules import may_have_lapsed, rules_for

_LARGEST_MINIMUM = 4_096
_NAME_SIZE = 400  # this much may differ in a section however short it is
_NAME_LINES = 3
_MOST = 0.95  # of a repeat: what remains is within the error of estimating tokens from sizes


class Repeat(NamedTuple):
    """What a request has in common with an earlier one, and why it could not be read, if there is a reason."""

    old: Snapshot
    tokens: int = 0
    reason: Reason | None = None
    tentative: bool = False  # no name near the head: this may be a second agent, or a new version of the prompt


def never_cached(
    new: Snapshot, prompt_tokens: int, read: int, baseline: Baseline | None, history: History, thresholds: Thresholds
) -> Miss | None:
    if not new.all_messages or not thresholds.exceeded(prompt_tokens, read):
        return None

    def miss(against: Baseline, cold: Repeat) -> Miss | None:
        lost = thresholds.exceeded(cold.tokens, read)
        return Miss(against, cold.reason, cold.tokens, read) if cold.reason and lost else None

    if baseline is None:
        cold = _across_conversations(new, prompt_tokens, neighbours(new, history), history)
        return miss(Baseline(cold.old, "head"), cold) if cold else None
    old = baseline.snapshot
    if thresholds.exceeded(old.usage.prompt_tokens or prompt_tokens, read):
        cold = _repeat(old, new, prompt_tokens, needs_markers(new, history), baseline.is_continued)
        if not cold.tentative and (found := miss(baseline, cold)):
            return found
    if baseline.sibling:
        cold = _repeat(baseline.sibling, new, prompt_tokens, needs_markers(new, history), continued=False)
        # Any branch shares an answer with its siblings that no marker ends. Only a race between them is a fault.
        if cold.reason and cold.reason.cause == "concurrent":
            return miss(Baseline(cold.old, "sibling"), cold)
    return None


def _across_conversations(new: Snapshot, prompt_tokens: int, others: list[Snapshot], history: History) -> Repeat | None:
    """The largest repeat. A tentative one counts once a third version of the head shows that it varies."""
    if not others:
        return None
    explicit = needs_markers(new, history)
    repeats = [_repeat(old, new, prompt_tokens, explicit, continued=False) for old in others]
    if len({(repeat.old.tools, repeat.old.system) for repeat in repeats if repeat.tentative}) < 2:
        repeats = [repeat for repeat in repeats if not repeat.tentative]
    return max(repeats, key=lambda repeat: repeat.tokens, default=None)


def _repeat(old: Snapshot, new: Snapshot, prompt_tokens: int, explicit: bool, continued: bool) -> Repeat:
    if not old.all_messages or may_have_lapsed(old, new):
        return Repeat(old)
    tokens_per_weight = prompt_tokens / (total_weight(new) or 1)
    first = min(differences(old, new), key=lambda difference: difference.offset, default=None)
    common = first.offset if first else total_weight(old)
    if first and first.cause != "messages_changed" and not continued:
        if first.cause in ("tools_changed", "system_changed") and (shared := _shared_head(old, new, explicit)):
            return Repeat(old, int(shared * tokens_per_weight), _varies(first), not _is_slight(first, old, new))
        if common <= section_start(new, "system"):
            return Repeat(old)  # another agent, which only has some tools in common
    tokens = min(int(common * tokens_per_weight), old.usage.prompt_tokens or prompt_tokens)
    if not explicit:
        was_cold = rules_for(new).automatic and (old.usage.cache_read_tokens or 0) < tokens
        return Repeat(old, tokens, markers.concurrent(old, new) if was_cold else None)
    entry = max((offset for offset in marker_offsets(old) if offset <= common), default=0)
    entry_tokens = min(int(entry * tokens_per_weight), tokens)
    # An entry that the old request found already there was not worth waiting for.
    was_writing = old.usage.cache_write_tokens and (old.usage.cache_read_tokens or 0) < entry_tokens * _MOST
    if new.markers and was_writing and (race := markers.concurrent(old, new)):
        return Repeat(old, entry_tokens, race)
    return Repeat(old, tokens, _marker_reason(old, new, common, entry, tokens, continued))


def _marker_reason(
    old: Snapshot, new: Snapshot, common: int, entry: int, tokens: int, continued: bool
) -> Reason | None:
    """`common` is the weight that repeats, `tokens` its size, and `entry` the old request's last marker within it."""
    minimum = rules_for(new).minimum_tokens
    too_short = tokens < (minimum or 0)
    if not new.markers:
        return None if too_short or new.markers is None else markers.marker_missing(new, common)
    if not old.markers:
        return None  # caching starts with this request
    if new.usage.cache_write_tokens == 0 and not new.usage.cache_read_tokens and tokens < (minimum or _LARGEST_MINIMUM):
        return markers.below_minimum(new, minimum or _LARGEST_MINIMUM)
    if too_short or entry >= common * _MOST:
        return None
    if continued:
        marked = marker_offsets(new)[-1]
        return markers.marker_behind(new) if marked <= marker_offsets(old)[-1] and marked < common else None
    # Conversations whose markers cover most of what they share have done their part.
    return markers.marker_on_changing_block(new, common) if entry < common / 2 else None


def _shared_head(old: Snapshot, new: Snapshot, explicit: bool) -> int:
    """The weight that two conversations would share but for a small difference in their tools or system prompt."""
    if old.tags.get("release") != new.tags.get("release") or _tool_names(old) != _tool_names(new):
        return 0
    shared = section_start(new, "messages")
    for before, after in ((old.tools, new.tools), (old.system, new.system)):
        parted = split(before or EMPTY, after or EMPTY)
        differing = shared_size(parted.new, parted.new) - shared_size(parted.old, parted.new)
        if differing > max(weight_of(parted.new) / 4, _NAME_SIZE):
            return 0
        shared -= differing
    return min(shared, max(marker_offsets(new), default=0)) if explicit else shared


def _tool_names(snapshot: Snapshot) -> set[str]:
    return {tool.name for tool in (snapshot.tools or EMPTY).all_blocks()}


def _is_slight(first: Difference, old: Snapshot, new: Snapshot) -> bool:
    """Whether two heads differ only in the order of their lines, or by a name near the start."""
    before, after = _head_lines(old), _head_lines(new)
    if sorted(before) == sorted(after):
        return True
    return (
        first.within <= _NAME_SIZE and len(before) == len(after) and sum(map(int.__ne__, before, after)) <= _NAME_LINES
    )


def _head_lines(snapshot: Snapshot) -> list[int]:
    blocks = (snapshot.tools or EMPTY).all_blocks() + (snapshot.system or EMPTY).all_blocks()
    return [checksum for block in blocks for checksum in checksums(block.chunks)]


def _varies(difference: Difference) -> Reason:
    reason = difference.reason
    reason = reason._replace(what=f"{reason.what}, in a prompt that conversations otherwise share")
    if reason.place in ("order", "key order"):
        return reason
    return reason._replace(fix="Put the shared text first, end it with a cache marker, and put what varies after it.")
