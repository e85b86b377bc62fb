"""Finds text that is sent again and again but never cached.

`shortfall` compares a read with what the baseline left in the cache, so it sees nothing where nothing was ever
cached. This module asks how much of the prompt repeats an earlier request, and what kept that part out of the cache:
a missing or misplaced marker, a prefix under the model's minimum, a parallel request, or a small change near the top.
"""

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import DEPTH, History
from cacheblame_detector.baseline.relation import same_head
from cacheblame_detector.baseline.search import Baseline, neighbours
from cacheblame_detector.causes import markers
from cacheblame_detector.causes.cache_state import (
    NEARLY_ALL,
    is_erratic,
    needs_markers,
    was_surely_cached,
)
from cacheblame_detector.causes.explain import Miss
from cacheblame_detector.causes.provider import provider_miss
from cacheblame_detector.causes.repeats import Repeat, repeat_of
from cacheblame_detector.results import NotFlagged, Reason, Thresholds
from cacheblame_detector.rules import gap_seconds, may_have_lapsed

_SETTLED_SECONDS = 30  # the longest that a write has been reported to take before it could be read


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
        repeat = repeat_of(old, new, prompt_tokens, needs_markers(new, history), baseline.is_continued)
        outcome = "single_variant" if repeat.tentative else judge(baseline, repeat)
    if baseline.sibling and not isinstance(outcome, Miss):
        repeat = repeat_of(baseline.sibling, new, prompt_tokens, needs_markers(new, history), continued=False)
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


def _same_prompt(one: Snapshot, other: Snapshot) -> bool:
    same_schema = one.settings.get("output_format") == other.settings.get("output_format")
    return same_schema and (one.tools, one.system) == (other.tools, other.system)


def _largest_repeat(new: Snapshot, prompt_tokens: int, others: list[Snapshot], history: History) -> Repeat:
    """A tentative repeat counts only when two other versions of the prompt show that it keeps changing."""
    explicit = needs_markers(new, history)
    is_new_head = not any(_same_prompt(old, new) for old in others)
    repeats = []
    for old in others:
        repeat = repeat_of(old, new, prompt_tokens, explicit, continued=False)
        if is_new_head and not repeat.tentative and repeat.tokens > prompt_tokens * NEARLY_ALL:
            return repeat  # no other can be much larger, and each comparison of large prompts is slow
        repeats.append(repeat)
    variants = [repeat.old for repeat in repeats if repeat.tentative]
    if all(_same_prompt(variants[0], other) for other in variants):
        repeats = [repeat for repeat in repeats if not repeat.tentative]
    return max(repeats, key=lambda repeat: repeat.tokens, default=Repeat(others[0], "single_variant"))
