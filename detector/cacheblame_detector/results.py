"""What the detector concludes: a verdict on each request, and a finding for each miss."""

from typing import Literal, NamedTuple, Self, get_args

import msgspec
from msgspec import UNSET, UnsetType

from cacheblame.model.events import BudgetEvent
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.times import rfc3339
from cacheblame_detector.diff.parts import Diff
from cacheblame_detector.diff.unified import unified_text

# Raise this whenever the same traffic would get another verdict, so that stored traffic is judged again.
DETECTOR_VERSION = 2

Cause = Literal[
    "model_changed",
    "tools_changed",
    "system_changed",
    "messages_changed",
    "settings_changed",
    "scope_changed",
    "marker_missing",
    "marker_misplaced",
    "marker_ignored",
    "lookback_exceeded",
    "below_minimum",
    "concurrent",
    "expired",
    "compacted",
    "provider_miss",
    "unexplained",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
Owner = Literal["app", "idle", "expected", "provider", "unknown"]
_OWNERS: dict[str, Owner] = {
    "expired": "idle",
    "compacted": "expected",
    "provider_miss": "provider",
    "unexplained": "unknown",
}

# Why a request was compared with its baseline.
Relation = Literal["parent", "prefix", "turns", "answered", "sibling", "tags", "source", "head"]
RELATION_TEXT: dict[Relation, str] = {
    "parent": "This request names it as the one that it continues.",
    "prefix": "This request begins with all of its messages.",
    "turns": "It shares the most message blocks with this request.",
    "answered": "This request holds the answer to it, but its last message in another form.",
    "sibling": "It begins with the same turns as this request, and then takes another way.",
    "source": "With no conversation tag to go by, it is the latest earlier request from the same source.",
    "tags": "It is the latest earlier request of the same conversation and agent.",
    "head": "It belongs to another conversation that has nearly the same tools and system prompt.",
}

# Why a request has no finding. The names are stored and served by the API.
NotFlagged = Literal[
    "read_in_full",
    "below_threshold",
    "nothing_to_reuse",
    "usage_unknown",
    "usage_summed",
    "baseline_usage_unknown",
    "conversation_unknown",
    "cache_unproven",
    "different_prompt",
    "single_variant",
    "idle_too_long",
    "too_short_to_cache",
    "markers_unknown",
    "caching_starts",
    "markers_in_place",
    "no_visible_fault",
]
NOT_FLAGGED_TEXT: dict[NotFlagged, str] = {
    "read_in_full": "It read all that its baseline had left in the cache.",
    "below_threshold": "What it could have read and did not is under the threshold for a finding.",
    "nothing_to_reuse": "No earlier request was found that it continues or shares a prompt with.",
    "usage_unknown": "Its response did not say how much was read from the cache.",
    "usage_summed": "Its usage adds up several steps on the server, so it does not show what one prompt read.",
    "baseline_usage_unknown": "Its baseline's usage does not show what was left in the cache.",
    "conversation_unknown": "It has neither messages nor a conversation tag, so it may start a new conversation.",
    "cache_unproven": "Nothing shows that its baseline was cached: the server may have no cache, or an erratic one.",
    "different_prompt": "Its tools or system prompt differ so much from its baseline's that it is another agent.",
    "single_variant": "Its prompt differs from only one earlier version, as after an edit or for a second agent.",
    "idle_too_long": "The last request with the same opening was sent too long ago to be still cached.",
    "too_short_to_cache": "What it repeats is shorter than the least that the model caches.",
    "markers_unknown": "Its cache markers were not recorded.",
    "caching_starts": "It is the first request with this prompt that carries a cache marker.",
    "markers_in_place": "Its cache markers already cover most of what it repeats.",
    "no_visible_fault": "It repeats the start of another conversation, and nothing in it prevents a read.",
}


def owner_of(cause: str) -> Owner:
    return _OWNERS.get(cause, "app")


class Thresholds(NamedTuple):
    """How large a miss must be to count. It must pass both."""

    tokens: int = 2_000  # caches work in pages of up to 1,024 tokens, so a healthy read can be a page or two short
    share: float = 0.05  # of what could have been read: less than this is not worth an engineer's time

    def exceeded(self, expected: int, read: int) -> bool:
        lost = expected - read
        return lost > self.tokens and lost / expected > self.share


class Reason(NamedTuple):
    """Why a read fell short, and what to do about it."""

    cause: Cause
    # Incident ids hash this key, and mutes are stored by id. It is never shown, never reworded, and holds
    # nothing that varies from one request to the next.
    place: str
    title: str
    what: str  # a sentence without its full stop
    fix: str
    location: str = ""
    evidence: tuple[str, ...] = ()


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """A request that read less from the cache than it could have. Only its diff quotes the prompt."""

    request_id: str
    baseline_id: str | None
    incident_id: str  # the same for the same workload, cause and place
    title: str  # the incident's
    time: str | None  # RFC 3339; None if the source had no time
    drop: bool
    cause: Cause
    owner: Owner
    place: str = ""  # see `Reason.place`
    dimensions: tuple[str, ...]
    location: str
    summary: str
    fix: str
    breaks_next: tuple[str, ...] = ()  # locations of the later differences
    evidence: tuple[str, ...] = ()  # sentences
    diagnosis: str | None = None  # the provider's own
    expected_tokens: int
    read_tokens: int
    lost_tokens: int  # 0 for `compacted`, whose cost is shown but not counted as lost
    lost_usd: float | None
    cost_usd: float | None = None  # of the shortfall, whether or not it counts as lost
    gap_seconds: float | None = None  # since the baseline started
    predicted: bool = False  # from the requests alone, without usage
    diff: str = ""  # as unified text. Diffs are made on demand, and added by `with_diff`
    diff_parts: Diff | UnsetType = UNSET  # the same as a structure, for the pages and the terminal

    def with_diff(self, diff: Diff) -> Self:
        return msgspec.structs.replace(self, diff=unified_text(diff), diff_parts=diff)

    def without_diff_parts(self) -> Self:
        """For reports and storage, which hold a diff once, as text."""
        return msgspec.structs.replace(self, diff_parts=UNSET)


class Verdict(msgspec.Struct, frozen=True):
    baseline: Snapshot | None = None
    relation: Relation | None = None
    finding: Finding | None = None
    events: tuple[BudgetEvent, ...] = ()
    not_flagged: NotFlagged | None = None  # why there is no finding
    workload: int | None = None  # the id of the workload that the request is counted under
    detector_version: int = DETECTOR_VERSION


def time_of(snapshot: Snapshot) -> str | None:
    return None if snapshot.untimed_capture else rfc3339(snapshot.time_us)
