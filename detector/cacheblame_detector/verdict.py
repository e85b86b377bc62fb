"""What the detector concludes about one request."""

from typing import Literal, get_args

import msgspec

from cacheblame.model.events import BudgetEvent
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.pricing.prices import Rates

Cause = Literal[
    "model_changed",
    "tools_changed",
    "system_changed",
    "messages_changed",
    "settings_changed",
    "scope_changed",
    "marker_missing",
    "marker_misplaced",
    "lookback_exceeded",
    "below_minimum",
    "concurrent",
    "expired",
    "compacted",
    "unexplained",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
Owner = Literal["app", "idle", "expected", "unknown"]
_OWNERS: dict[str, Owner] = {"expired": "idle", "compacted": "expected", "unexplained": "unknown"}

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


def owner_of(cause: str) -> Owner:
    return _OWNERS.get(cause, "app")


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """A request that read less from the cache than it could have. Only `diff` quotes the prompt."""

    request_id: str
    baseline_id: str | None
    incident_id: str  # the same for the same project, environment, cause and place
    title: str  # the incident's
    time: str | None  # RFC 3339; None if the source had no time
    drop: bool
    cause: Cause
    owner: Owner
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
    diff: str = ""  # made on demand: see `diffs.unified_diff`


class Verdict(msgspec.Struct, frozen=True):
    baseline: Snapshot | None = None
    kinship: Relation | None = None
    finding: Finding | None = None
    events: tuple[BudgetEvent, ...] = ()
    # What this request would have cost less (or, if negative, more) with the provider's longer lifetime.
    longer_lifetime_saving_usd: float = 0.0
    rates: Rates | None = None  # that the request was priced at
