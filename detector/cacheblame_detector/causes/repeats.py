"""Works out how much of one earlier request is sent again, and what kept that part out of the cache."""

from typing import NamedTuple

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.causes import markers
from cacheblame_detector.causes.cache_state import (
    LARGEST_MINIMUM_TOKENS,
    NEARLY_ALL,
    marked_but_not_billed,
)
from cacheblame_detector.causes.documents import blocked_document, blocked_system_prompt
from cacheblame_detector.causes.varying_head import is_small_change, shared_head, varying_head
from cacheblame_detector.diff.compare import Difference, differences
from cacheblame_detector.diff.offsets import marker_offsets, section_start, tokens_up_to, total_weight
from cacheblame_detector.results import NotFlagged, Reason
from cacheblame_detector.rules import may_have_lapsed, rules_for


class Repeat(NamedTuple):
    """How much of an earlier request is sent again, and why that was not read or why this is no fault."""

    old: Snapshot
    reason: Reason | NotFlagged
    tokens: int = 0
    # The prompts differ by more than a small change near the top, as two agents or two versions of a prompt would.
    tentative: bool = False


class _Overlap(NamedTuple):
    """The start that two requests have in common."""

    old: Snapshot
    new: Snapshot
    weight: int
    tokens: int
    marked: int  # the weight up to the old request's last marker within it
    continued: bool  # both belong to one conversation


def repeat_of(old: Snapshot, new: Snapshot, prompt_tokens: int, explicit: bool, continued: bool) -> Repeat:
    """`explicit` says that the cache needs markers, and `continued` that both belong to one conversation."""
    if not old.all_messages:
        return Repeat(old, "nothing_to_reuse")
    if may_have_lapsed(old, new):
        return Repeat(old, "idle_too_long")
    first = min(differences(old, new), key=lambda difference: difference.offset, default=None)
    if first and not continued and (repeat := _across_a_change(old, new, first, prompt_tokens, explicit)):
        return repeat
    weight = first.offset if first else total_weight(old)
    tokens = min(tokens_up_to(new, weight, prompt_tokens), old.usage.prompt_tokens or prompt_tokens)
    marked = max((offset for offset in marker_offsets(old) if offset <= weight), default=0)
    overlap = _Overlap(old, new, weight, tokens, marked, continued)
    if not explicit:
        return Repeat(old, _unmarked_reason(overlap), tokens)
    marked_tokens = min(tokens_up_to(new, marked, prompt_tokens), tokens)
    # If the old request read the entry and did not write it, there was nothing to wait for.
    was_writing = old.usage.cache_write_tokens and (old.usage.cache_read_tokens or 0) < marked_tokens * NEARLY_ALL
    if new.markers and was_writing and (race := markers.concurrent(old, new)):
        return Repeat(old, race, marked_tokens)
    if marked_but_not_billed(old) and marked_but_not_billed(new) and not old.usage.cache_read_tokens:
        return Repeat(old, markers.marker_ignored(new), marked_tokens)
    return Repeat(old, _marker_reason(overlap), tokens)


def _across_a_change(
    old: Snapshot, new: Snapshot, first: Difference, prompt_tokens: int, explicit: bool
) -> Repeat | None:
    """For separate conversations: what they would share but for their first difference."""
    if document := blocked_document(old, new, first, prompt_tokens, explicit):
        return Repeat(old, *document)
    if first.cause in ("tools_changed", "system_changed") and (shared := shared_head(old, new, explicit)):
        tokens = tokens_up_to(new, shared, prompt_tokens)
        return Repeat(old, varying_head(first), tokens, tentative=not is_small_change(first, old, new))
    if document := blocked_system_prompt(old, new, first, prompt_tokens, explicit):
        return Repeat(old, *document, tentative=True)
    if first.cause != "messages_changed" and first.offset <= section_start(new, "system"):
        return Repeat(old, "different_prompt")  # another agent, which only has some tools in common
    return None


def _unmarked_reason(overlap: _Overlap) -> Reason | NotFlagged:
    """For a cache that needs no markers."""
    old, new, weight, tokens, marked, continued = overlap
    rules = rules_for(new)
    if rules.automatic and (old.usage.cache_read_tokens or 0) < tokens and (race := markers.concurrent(old, new)):
        return race
    # A cache that bills writes and takes markers keeps only what ends at one, and puts its own at the prompt's end.
    may_have_written = old.usage.cache_write_tokens or old.usage.cache_read_tokens is None
    keeps_only_ends = rules.marker_lifetimes and may_have_written and new.usage.cache_write_tokens
    if keeps_only_ends and not continued and marked < weight / 2 and weight < total_weight(old):
        long_enough = tokens >= (rules.minimum_tokens or 0)
        return markers.marker_on_changing_block(new, weight) if long_enough else "too_short_to_cache"
    return "no_visible_fault"


def _marker_reason(overlap: _Overlap) -> Reason | NotFlagged:
    """For a cache that needs markers."""
    old, new, weight, tokens, marked, continued = overlap
    minimum = rules_for(new).minimum_tokens
    too_short = tokens < (minimum or 0)
    if new.markers is None:
        return "markers_unknown"
    if not new.markers:
        return "too_short_to_cache" if too_short else markers.marker_missing(new, weight)
    if not old.markers:
        return "caching_starts"
    cached_nothing = new.usage.cache_write_tokens == 0 and not new.usage.cache_read_tokens
    if cached_nothing and tokens < (minimum or LARGEST_MINIMUM_TOKENS):
        return markers.below_minimum(new, minimum or LARGEST_MINIMUM_TOKENS)
    if too_short:
        return "too_short_to_cache"
    if marked >= weight * NEARLY_ALL:
        return "markers_in_place"
    if continued:
        last = marker_offsets(new)[-1]
        stuck = last <= marker_offsets(old)[-1] and last < weight
        return markers.marker_behind(new) if stuck else "markers_in_place"
    # Separate conversations are not expected to mark all that they share, only most of it.
    return markers.marker_on_changing_block(new, weight) if marked < weight / 2 else "markers_in_place"
