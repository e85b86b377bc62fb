"""Finds text that is sent again and again but never cached.

`shortfall` compares a read with what the baseline left in the cache, so it sees nothing where nothing was ever
cached. This module asks how much of the prompt repeats an earlier request, and what kept that part out of the cache:
a missing or misplaced marker, a prefix under the model's minimum, a parallel request, or a small change near the top.
"""

from typing import NamedTuple

from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import DEPTH, History
from cacheblame_detector.baseline.relation import same_head
from cacheblame_detector.baseline.search import Baseline, neighbours
from cacheblame_detector.causes import markers
from cacheblame_detector.causes.cache_state import (
    LARGEST_MINIMUM_TOKENS,
    NEARLY_ALL,
    is_erratic,
    marked_but_not_billed,
    needs_markers,
    was_surely_cached,
)
from cacheblame_detector.causes.documents import blocked_document
from cacheblame_detector.causes.explain import Miss
from cacheblame_detector.causes.provider import provider_miss
from cacheblame_detector.diff.alignment import differing_lines, differing_size, split, weight_of
from cacheblame_detector.diff.compare import Difference, differences
from cacheblame_detector.diff.offsets import marker_offsets, section_start, total_weight
from cacheblame_detector.results import NotFlagged, Reason, Thresholds
from cacheblame_detector.rules import gap_seconds, may_have_lapsed, rules_for

_SMALL_CHANGE_SIZE = 400  # characters: room for a few lines that name a user, a tenant or a date
_SMALL_CHANGE_LINES = 3
_SETTLED_SECONDS = 30  # the longest that a write has been reported to take before it could be read


class Repeat(NamedTuple):
    """How much of an earlier request is sent again, and why that was not read or why this is no fault."""

    old: Snapshot
    reason: Reason | NotFlagged
    tokens: int = 0
    # The prompts differ by more than a small change near the top, as two agents or two versions of a prompt would.
    tentative: bool = False


def never_cached(
    new: Snapshot, prompt_tokens: int, read: int, baseline: Baseline | None, history: History, thresholds: Thresholds
) -> Miss | NotFlagged:
    if not new.all_messages:
        return "below_threshold" if baseline else "nothing_to_reuse"
    if not thresholds.exceeded(prompt_tokens, read):
        return "below_threshold"

    def judge(against: Baseline, repeat: Repeat) -> Miss | NotFlagged:
        if isinstance(repeat.reason, str):
            return repeat.reason
        lost = thresholds.exceeded(repeat.tokens, read)
        return Miss(against, repeat.reason, repeat.tokens, read) if lost else "below_threshold"

    if baseline is None:
        others = neighbours(new, history)
        if not others:
            return "nothing_to_reuse"
        repeat = _largest_repeat(new, prompt_tokens, others, history)
        if repeat.reason == "no_visible_fault" and _keeps_missing(new, repeat, others, history):
            repeat = repeat._replace(reason=provider_miss(new, "Other requests began in the same way shortly before."))
        return judge(Baseline(repeat.old, "head"), repeat)
    old = baseline.snapshot
    outcome: Miss | NotFlagged = "below_threshold"
    if thresholds.exceeded(old.usage.prompt_tokens or prompt_tokens, read):
        repeat = _repeat(old, new, prompt_tokens, needs_markers(new, history), baseline.is_continued)
        outcome = "single_variant" if repeat.tentative else judge(baseline, repeat)
    if baseline.sibling and not isinstance(outcome, Miss):
        repeat = _repeat(baseline.sibling, new, prompt_tokens, needs_markers(new, history), continued=False)
        # Branches always share an answer that no marker ends, so only a race between them is a fault.
        if isinstance(repeat.reason, Reason) and repeat.reason.cause == "concurrent":
            return judge(Baseline(repeat.old, "sibling"), repeat)
    return outcome


def _keeps_missing(new: Snapshot, repeat: Repeat, others: list[Snapshot], history: History) -> bool:
    """Whether a cache that needs no markers had ample chance to keep a start that conversations share."""
    if (new.usage.cache_read_tokens or 0) >= repeat.tokens / 2 or is_erratic(new):
        return False  # the repeat's size is an estimate, so only a read far below it counts
    alike = [old for old in others if same_head(old, new) and not may_have_lapsed(old, new)]
    if any((old.usage.cache_read_tokens or 0) >= repeat.tokens / 2 for old in alike if gap_seconds(old, new)):
        return True
    # Some caches keep a shared prefix only from its second use, and a write takes a while to become visible.
    gaps = [gap_seconds(old, new) or 0 for old in alike if not markers.concurrent(old, new)]
    had_time = sum(gap > _SETTLED_SECONDS for gap in gaps) > 1 or sum(map(bool, gaps)) >= DEPTH
    return had_time and was_surely_cached(repeat.old, new, history)


def _largest_repeat(new: Snapshot, prompt_tokens: int, others: list[Snapshot], history: History) -> Repeat:
    """A tentative repeat counts only when two other versions of the prompt show that it keeps changing."""
    explicit = needs_markers(new, history)
    is_new_head = all((old.tools, old.system) != (new.tools, new.system) for old in others)
    repeats = []
    for old in others:
        repeat = _repeat(old, new, prompt_tokens, explicit, continued=False)
        if is_new_head and not repeat.tentative and repeat.tokens > prompt_tokens * NEARLY_ALL:
            return repeat  # no other can be much larger, and each comparison of large prompts is slow
        repeats.append(repeat)
    if len({(repeat.old.tools, repeat.old.system) for repeat in repeats if repeat.tentative}) < 2:
        repeats = [repeat for repeat in repeats if not repeat.tentative]
    return max(repeats, key=lambda repeat: repeat.tokens, default=Repeat(others[0], "single_variant"))


def _repeat(old: Snapshot, new: Snapshot, prompt_tokens: int, explicit: bool, continued: bool) -> Repeat:
    """`explicit` says that the cache needs markers, and `continued` that both belong to one conversation."""
    if not old.all_messages:
        return Repeat(old, "nothing_to_reuse")
    if may_have_lapsed(old, new):
        return Repeat(old, "idle_too_long")
    tokens_per_weight = prompt_tokens / (total_weight(new) or 1)
    first = min(differences(old, new), key=lambda difference: difference.offset, default=None)
    common = first.offset if first else total_weight(old)
    if first and not continued and (document := blocked_document(old, new, first, prompt_tokens, explicit)):
        return Repeat(old, *document)
    if first and first.cause != "messages_changed" and not continued:
        if first.cause in ("tools_changed", "system_changed") and (shared := _shared_head(old, new, explicit)):
            return Repeat(old, _varies(first), int(shared * tokens_per_weight), not _is_small_change(first, old, new))
        if common <= section_start(new, "system"):
            return Repeat(old, "different_prompt")  # another agent, which only has some tools in common
    tokens = min(int(common * tokens_per_weight), old.usage.prompt_tokens or prompt_tokens)
    entry = max((offset for offset in marker_offsets(old) if offset <= common), default=0)
    if not explicit:
        return Repeat(old, _unmarked_reason(old, new, common, entry, tokens, continued), tokens)
    entry_tokens = min(int(entry * tokens_per_weight), tokens)
    # If the old request read the entry and did not write it, there was nothing to wait for.
    was_writing = bool(old.usage.cache_write_tokens) and (old.usage.cache_read_tokens or 0) < entry_tokens * NEARLY_ALL
    if new.markers and was_writing and (race := markers.concurrent(old, new)):
        return Repeat(old, race, entry_tokens)
    if marked_but_not_billed(old) and marked_but_not_billed(new) and not old.usage.cache_read_tokens:
        return Repeat(old, markers.marker_ignored(new), entry_tokens)
    return Repeat(old, _marker_reason(old, new, common, entry, tokens, continued), tokens)


def _unmarked_reason(
    old: Snapshot, new: Snapshot, common: int, entry: int, tokens: int, continued: bool
) -> Reason | NotFlagged:
    """For a cache that needs no markers. The arguments are those of `_marker_reason`."""
    rules = rules_for(new)
    if rules.automatic and (old.usage.cache_read_tokens or 0) < tokens and (race := markers.concurrent(old, new)):
        return race
    # A cache that bills writes and takes markers keeps only what ends at one, and puts its own at the prompt's end.
    keeps_only_ends = rules.marker_lifetimes and old.usage.cache_write_tokens and new.usage.cache_write_tokens
    if keeps_only_ends and not continued and entry < common / 2 and common < total_weight(old):
        long_enough = tokens >= (rules.minimum_tokens or 0)
        return markers.marker_on_changing_block(new, common) if long_enough else "too_short_to_cache"
    return "no_visible_fault"


def _marker_reason(
    old: Snapshot, new: Snapshot, common: int, entry: int, tokens: int, continued: bool
) -> Reason | NotFlagged:
    """`common` is the weight that repeats, `tokens` its size, and `entry` the old request's last marker within it."""
    minimum = rules_for(new).minimum_tokens
    too_short = tokens < (minimum or 0)
    if new.markers is None:
        return "markers_unknown"
    if not new.markers:
        return "too_short_to_cache" if too_short else markers.marker_missing(new, common)
    if not old.markers:
        return "caching_starts"
    cached_nothing = new.usage.cache_write_tokens == 0 and not new.usage.cache_read_tokens
    if cached_nothing and tokens < (minimum or LARGEST_MINIMUM_TOKENS):
        return markers.below_minimum(new, minimum or LARGEST_MINIMUM_TOKENS)
    if too_short:
        return "too_short_to_cache"
    if entry >= common * NEARLY_ALL:
        return "markers_in_place"
    if continued:
        marked = marker_offsets(new)[-1]
        stuck = marked <= marker_offsets(old)[-1] and marked < common
        return markers.marker_behind(new) if stuck else "markers_in_place"
    # Separate conversations are not expected to mark all that they share, only most of it.
    return markers.marker_on_changing_block(new, common) if entry < common / 2 else "markers_in_place"


def _shared_head(old: Snapshot, new: Snapshot, explicit: bool) -> int:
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


def _is_small_change(first: Difference, old: Snapshot, new: Snapshot) -> bool:
    """Whether the tools and system prompts differ only in the order of their lines, or in a few near the top."""
    splits = [split(old.tools or EMPTY, new.tools or EMPTY), split(old.system or EMPTY, new.system or EMPTY)]
    lines = [differing_lines(parted.old, parted.new) for parted in splits]
    before, after = (sorted(checksum for pair in lines for checksum, _ in pair[side]) for side in (0, 1))
    return before == after or (first.within <= _SMALL_CHANGE_SIZE and len(before) == len(after) <= _SMALL_CHANGE_LINES)


def _varies(difference: Difference) -> Reason:
    reason = difference.reason
    reason = reason._replace(what=f"{reason.what}, in a prompt that conversations otherwise share")
    if reason.place in ("order", "key order"):
        return reason
    return reason._replace(fix="Put the shared text first, end it with a cache marker, and put what varies after it.")
