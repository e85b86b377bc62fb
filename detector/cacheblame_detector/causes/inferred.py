"""The reasons for a miss that no request shows, drawn from the usage. Without evidence it stays unexplained."""

from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.lineage import ReadEnd, describe_reach, reach_of
from cacheblame_detector.causes.cache_state import MAX_CHARACTERS_PER_TOKEN, MIN_CHARACTERS_PER_TOKEN, is_erratic
from cacheblame_detector.causes.explain import expired
from cacheblame_detector.causes.provider import provider_miss
from cacheblame_detector.causes.reported import reported_reason
from cacheblame_detector.causes.server_edits import edit_after_addition, inferred_edit
from cacheblame_detector.diff.alignment import split
from cacheblame_detector.diff.compare import comparable, differences
from cacheblame_detector.results import Reason, Thresholds
from cacheblame_detector.rules import may_have_lapsed, rules_for

_FRAMING_TOKENS = 200  # what an agent and the provider wrap around a step's calls and results


def inferred_reason(
    old: Snapshot, last_used: Snapshot, new: Snapshot, history: History, thresholds: Thresholds
) -> Reason:
    """`old` is the latest request with a known usage that `new` continues. Idle time counts from `last_used`."""
    read = new.opening_usage.cache_read_tokens or 0
    reach = reach_of(read, old, history)
    reason = reported_reason(new, head_was_read=reach.request is not None)
    # An older request of the same conversation that is still cached shows that idle time is not to blame.
    if not reason and not reach.exact and (may_have_lapsed(last_used, new) or "long_pause" in new.hints):
        return expired(last_used, new)
    if not reason and not is_erratic(new):
        reason = inferred_edit(old, new, reach, history) or edit_after_addition(old, new, history, thresholds)
    reason = reason or _unseen_edit(old, new, reach, thresholds) or _nothing_changed(old, new, reach)
    grew = new.opening_usage.prompt_tokens - old.closing_usage.prompt_tokens
    size = f"The prompt {'grew' if grew >= 0 else 'shrank'} by {abs(grew):,} tokens."
    return reason._replace(evidence=(*reason.evidence, describe_reach(reach, read), size))


def _unseen_edit(old: Snapshot, new: Snapshot, reach: ReadEnd, thresholds: Thresholds) -> Reason | None:
    """An edit of the history, where the messages were not recorded or the server holds them."""
    shrank = old.closing_usage.prompt_tokens - new.opening_usage.prompt_tokens
    recorded = comparable(old, new, "messages")
    if recorded:  # a server that keeps a prompt at its limit cuts as much as was added
        text = sum(block.size for block in split(*recorded).new if block.role != "assistant")
        was_cut = shrank + text / MAX_CHARACTERS_PER_TOKEN > _FRAMING_TOKENS and not differences(old, new)
    else:  # with nothing read and nothing recorded, it may as well be the tools that shrank
        was_cut = shrank > thresholds.tokens and bool(new.tools is not None or new.opening_usage.cache_read_tokens)
    if was_cut:
        return Reason(
            "messages_changed",
            "shrank",
            "Part of the history is dropped between requests",
            "The server counted fewer tokens than were sent, so it cut part of the history"
            if recorded
            else f"The prompt is {shrank:,} tokens shorter than the one before, so earlier messages were cut",
            "Turn off automatic truncation or raise the server's context size. Shorten the history yourself, rarely "
            "and in large steps.",
        )
    # A marked cache evicts its oldest entries first, so one that keeps an older request's and loses a newer one's
    # was sent other messages. The newest entry alone may only have been written late.
    lost_a_used_entry = reach.back > 1 or "user_turn" in new.hints
    if not recorded and rules_for(new).needs_markers and reach.exact and lost_a_used_entry:
        return Reason(
            "messages_changed",
            "recent",
            "Recent messages change after they were sent",
            f"The tools, the system prompt and the older messages were read, but not the last {reach.back + 1} steps",
            "Record whole requests with cacheblame.watch or cacheblame proxy to see which message changes.",
        )
    return None


def _nothing_changed(old: Snapshot, new: Snapshot, reach: ReadEnd) -> Reason:
    """Blames the provider only where the prompt is known to have been appended to and nothing else differs."""
    head_known = comparable(old, new, "tools") and comparable(old, new, "system")
    whole = bool(head_known and (comparable(old, new, "messages") or (new.partial and new.parent_id)))
    doubts = _doubts(old, new)
    if whole and not doubts:
        return provider_miss(
            new, "The request begins with all that the one before it cached, under the same settings.", reach
        )
    if not doubts and _is_next_step_of_a_tool_loop(old, new):
        return provider_miss(new, "Inside a tool loop, the prompt grew only by an answer and its tool results.", reach)
    what = "Nothing in the request" if whole else "Nothing that was recorded"
    return Reason(
        "unexplained",
        "",
        "Misses with no visible cause",
        f"{what} accounts for the miss" + (f" ({'; '.join(doubts)})" if doubts else ""),
        "Keep what differs the same from one request to the next, and see whether the misses stop."
        if whole
        else "Record whole requests with cacheblame.watch or cacheblame proxy to see what changes.",
    )


def _is_next_step_of_a_tool_loop(old: Snapshot, new: Snapshot) -> bool:
    """For a log, and a cache that depends on routing. A marked cache misses too rarely for this to be evidence."""
    results = (new.messages or EMPTY).result_weight if new.partial else 0
    if not results or new.hints or not rules_for(new).automatic:
        return False
    grew = new.opening_usage.prompt_tokens - old.closing_usage.prompt_tokens
    return 0 < grew <= (old.usage.output_tokens or 0) + results / MIN_CHARACTERS_PER_TOKEN + _FRAMING_TOKENS


def _doubts(old: Snapshot, new: Snapshot) -> list[str]:
    """What differs without being known to matter, or may differ because one request does not state it."""
    doubts = []
    if None not in (old.max_tokens, new.max_tokens) and old.max_tokens != new.max_tokens:
        doubts.append(
            f"max_tokens changed from {old.max_tokens} to {new.max_tokens}, "
            "which is not documented to matter but has been seen to cause a miss"
        )
    if declared := sorted(name for name in new.settings.keys() - old.settings.keys() if new.settings[name]):
        doubts.append(f"the earlier request did not state {', '.join(declared)}")
    if bool(old.model) != bool(new.model):
        doubts.append("only one of the two requests names its model")
    return doubts
