"""Misses that come from where the cache markers are, or from when the request was sent."""

from itertools import groupby, pairwise

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.hosts import host_kind
from cacheblame.providers.models import MINUTE
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.lineage import lineage
from cacheblame_detector.diff.alignment import is_model_output
from cacheblame_detector.diff.offsets import blocks_between, describe_at, marker_offsets, total_weight
from cacheblame_detector.formatting import spell_duration
from cacheblame_detector.pricing.billed_usage import billed_usage
from cacheblame_detector.pricing.sellers import is_known_host
from cacheblame_detector.results import Reason
from cacheblame_detector.rules import gap_seconds, lifetime_seconds, rules_for

_TOOL_BLOCKS = ("tool_use", "tool_result")
_MESSAGE_LOOKBACK = 20  # how many ends of messages before its automatic marker GPT-5.6 looks for an entry
_UNKNOWN_DURATION_MS = 1_000  # few long prompts are answered sooner, so a request this close cannot have waited


def _marker(snapshot: Snapshot) -> str:
    """What a cache marker is called in the request's API."""
    if snapshot.api == "bedrock-converse":
        return "cachePoint"
    return "prompt_cache_breakpoint" if rules_for(snapshot).family == "gpt" else "cache_control"


def marker_missing(new: Snapshot, reusable: int) -> Reason:
    return Reason(
        "marker_missing",
        "",
        "Requests carry no cache marker",
        "The request repeats an earlier prompt but has no cache marker",
        f"Put a cache marker ({_marker(new)}) after the system prompt and at the end of the newest message."
        + (" Libraries often leave it out when a profile's ARN hides the model." * new.model.startswith("arn:")),
        describe_at(new, reusable),
    )


def marker_behind(new: Snapshot) -> Reason:
    location = describe_at(new, marker_offsets(new)[-1])
    return Reason(
        "marker_misplaced",
        "behind",
        "The cache marker does not follow the conversation",
        f"The last cache marker is on {location}, so the history after it is paid for in full",
        "Move a cache marker to the last block of the newest message on every request.",
        location,
    )


def marker_on_changing_block(new: Snapshot, reusable: int) -> Reason:
    location = describe_at(new, reusable)
    return Reason(
        "marker_misplaced",
        "changing",
        "No cache marker ends the shared part of the prompt",
        f"The prompt repeats up to {location}, but no cache marker ends it there",
        f"Put a cache marker ({_marker(new)}) on the last block that stays the same between requests."
        + (" Send `instructions` as a developer message, so that it can carry one." * (location == "instructions")),
        location,
    )


def marker_ignored(new: Snapshot) -> Reason:
    location, host = describe_at(new, marker_offsets(new)[-1]), new.host or "The gateway"
    cached_tokens = (new.usage.cache_read_tokens or 0) + (new.usage.cache_write_tokens or 0)
    # A host that takes markers counts writes. One that does not may only be filling in a field with zero.
    if not cached_tokens and new.usage.cache_write_tokens is None and not is_known_host(new.host):
        return Reason(
            "unexplained",
            "no cache counts",
            "Marked requests report no cache use",
            f"Requests are marked up to {location}, but the usage has a read of 0 and no count of writes",
            f"{host} either drops cache markers or hides the cache counts. The provider's own bill shows which. "
            f"Have it pass on both {_marker(new)} and the counts.",
            location,
        )
    outcome = f"only {cached_tokens:,} tokens were" if cached_tokens else "nothing was"
    which = "the last marker, as some do with those on messages or tool results" if cached_tokens else "cache markers"
    return Reason(
        "marker_ignored",
        "dropped",
        "Cache markers are sent but not honoured",
        f"Requests are marked up to {location}, but {outcome} read from the cache or written to it",
        f"Check that {new.model} supports caching on this platform."
        if host_kind(new.host) == "provider"
        else f"{host} seems to drop {which}. Have it pass on {_marker(new)} and the cache counts in the usage, or "
        "call the provider directly.",
        location,
    )


def lifetime_ignored(old: Snapshot, new: Snapshot, history: History) -> Reason | None:
    """A gateway or a billing state can turn a long lifetime into the default, which shows only in the usage."""
    default, asked = (rules_for(old).marker_lifetimes or (5 * MINUTE,))[0], lifetime_seconds(old, new)
    gap = gap_seconds(old, new) or 0
    if not (old.markers and old.markers[-1].ttl_seconds and default < gap <= asked):
        return None
    writer, kind = old if old.usage.cache_write_tokens else new, host_kind(new.host)
    usage = billed_usage(writer)
    # Longer lifetimes come first in a prompt, so under a long last marker no write should be billed as short.
    billed_short = (usage.cache_write_tokens or 0) > usage.cache_write_1h_tokens + usage.cache_write_12h_tokens
    billed_short = billed_short and not writer.summed  # a server tool adds short markers of its own
    unstated = writer.lifetime_unstated or writer.usage.cache_write_tokens is None
    if not billed_short and (not unstated or kind == "provider" or _has_outlived(default, old, history)):
        return None
    who = "The provider" if kind == "provider" else new.host or "A gateway"
    billed = f"the write was billed for {spell_duration(default)}, and " * billed_short
    return Reason(
        "marker_ignored",
        "lifetime",
        "The longer cache lifetime is asked for but not honoured",
        f"The marker asked for {spell_duration(asked)}, but {billed}the entry was gone after {spell_duration(gap)}",
        f"{who} seems to drop the marker's ttl. Have it pass the ttl on, and check that the model and plan allow it.",
        describe_at(old, marker_offsets(old)[-1]),
    )


def _has_outlived(seconds: int, old: Snapshot, history: History) -> bool:
    """Whether an earlier request of the conversation read what the one before it wrote, after a longer pause."""
    return any(
        (gap_seconds(before, after) or 0) > seconds
        and (after.usage.cache_read_tokens or 0) > (before.usage.cache_read_tokens or 0)
        for after, before in pairwise(lineage(old, history))
    )


def below_minimum(new: Snapshot, minimum: int) -> Reason:
    return Reason(
        "below_minimum",
        new.model,
        f"The prefix is too short for {new.model} to cache",
        f"The marked prefix is under the {minimum:,} tokens that {new.model} needs to cache anything",
        f"Lengthen the stable prefix to {minimum:,} tokens, or use a model with a lower minimum.",
        describe_at(new, marker_offsets(new)[-1]),
    )


def lookback_exceeded(old: Snapshot, new: Snapshot) -> Reason | None:
    """For a request that only appends, with a marker past the old one's last."""
    reach = rules_for(new).lookback_blocks
    entry = marker_offsets(old)[-1]
    nearest = min(offset for offset in marker_offsets(new) if offset >= entry)
    kinds = [block.kind for block in blocks_between(new, entry, nearest)]
    if new.host == "api.anthropic.com":  # there a run of tool calls, or of results, counts once
        steps = sum(1 if kind in _TOOL_BLOCKS else len(list(run)) for kind, run in groupby(kinds))
    else:
        steps = len(kinds)
    return _jumped(new, nearest, f"{steps} blocks", reach) if reach is not None and steps >= reach else None


def automatic_marker_out_of_reach(old: Snapshot, new: Snapshot) -> Reason | None:
    """For GPT-5.6 and later, which mark the end of each request themselves."""
    rules = rules_for(new)
    if not (rules.automatic and rules.marker_lifetimes) or total_weight(old) in marker_offsets(new):
        return None
    added = blocks_between(new, total_weight(old), total_weight(new))
    endings = sum(is_user for is_user, _ in groupby(block.role == "user" for block in added))
    return (
        _jumped(new, total_weight(new), f"{endings} turns", _MESSAGE_LOOKBACK) if endings > _MESSAGE_LOOKBACK else None
    )


def _jumped(new: Snapshot, nearest: int, distance: str, reach: int) -> Reason:
    return Reason(
        "lookback_exceeded",
        "",
        "The cache marker jumps too far in one request",
        f"The nearest marker is {distance} past the cached prefix, and the provider looks back only {reach}",
        "Keep a second marker where the previous request had its last one.",
        describe_at(new, nearest),
    )


def concurrent(old: Snapshot, new: Snapshot) -> Reason | None:
    gap = gap_seconds(old, new)
    if gap is None or gap * 1000 >= (_UNKNOWN_DURATION_MS if old.duration_ms is None else old.duration_ms):
        return None
    if old.duration_ms is None and not new.all_messages:
        return None
    if new.all_messages and any(map(is_model_output, blocks_between(new, total_weight(old), total_weight(new)))):
        return None  # it holds the old request's answer, so it waited for it
    return Reason(
        "concurrent",
        "",
        "Parallel requests start before the cache is written",
        "The request started while the one that was writing the same prefix had not answered yet",
        "Send one request first, and the rest once its response has begun.",
        evidence=(f"It started {gap:.2f} seconds after that request.",),
    )
