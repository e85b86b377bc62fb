"""What a forecast concludes. `cacheblame savings --json` and `GET /api/v1/savings` serve these types."""

from typing import Literal

import msgspec

MIN_REQUESTS = 5  # of one workload: fewer do not show what repeats

Kind = Literal["markers", "lifetime", "prompt", "routing"]
# A repair changes what is sent, or where to, so that more of it can be read from the cache.
Repair = Literal[
    "one_scope", "stable_tools", "stable_system", "stable_settings", "stable_opening", "append_only", "longer_prefix"
]
Change = Literal[
    Repair,
    "markers",
    "remove_markers",
    "longer_lifetime",
    "shorter_lifetime",
    "honour_markers",
    "cache_key",
    "pin_replica",
]
MarkerPlace = Literal["tools", "system", "document", "previous", "newest"]

_KINDS: dict[Change, Kind] = {
    "markers": "markers",
    "remove_markers": "markers",
    "longer_lifetime": "lifetime",
    "shorter_lifetime": "lifetime",
    "one_scope": "routing",
    "honour_markers": "routing",
    "cache_key": "routing",
    "pin_replica": "routing",
}


def kind_of(change: Change) -> Kind:
    return _KINDS.get(change, "prompt")


class PlannedMarker(msgspec.Struct, frozen=True):
    after: MarkerPlace  # `previous` is the block that was newest in the request before
    path: str  # of the block, as in "system[0]"; empty if the marker moves, or if the block is yet to be split off
    lifetime_seconds: int
    description: str = ""  # of the place, as in "the stable system text"


class Recommendation(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # the same for the same workload and change
    workload_id: str
    kind: Kind
    change: Change
    project: str
    environment: str | None
    source: str | None
    model: str
    api: str
    title: str
    fix: str
    evidence: tuple[str, ...]
    markers: tuple[PlannedMarker, ...] = ()  # all that a request should carry, if the change is to markers
    alters_prompt: bool = False  # the model will read something else, so its answers need checking
    needs: tuple[str, ...] = ()  # the recommendations to follow first
    saving_usd: float | None  # once those before it are followed; None where the price is unknown
    monthly_saving_usd: float | None  # None with less than a day of traffic
    days: float | None  # that the monthly figure rests on
    saving_share: float  # of the workload's input cost
    saving_tokens: int  # how many more are read from the cache
    # Whether others need this one, and what they save. Without markers, a stable prompt saves nothing by itself.
    is_needed: bool = False
    unlocks_usd: float | None = None
    unlocks_monthly_usd: float | None = None
    incident_ids: tuple[str, ...] = ()  # those that it would end
    request_id: str  # a typical request
    baseline_id: str | None = None  # another, whose difference from it shows what varies


class Followed(msgspec.Struct, frozen=True, kw_only=True):
    """Recommendations that held for earlier traffic, and that the workload has since followed."""

    workload_id: str
    environment: str | None
    source: str | None
    model: str
    titles: tuple[str, ...]
    since: str | None
    release: str | None
    requests: int  # since then
    # Both are shares of what those requests would have cost without the change.
    forecast_share: float
    measured_share: float
    forecast_usd: float | None
    measured_usd: float | None


class TokenFlow(msgspec.Struct, frozen=True, kw_only=True):
    """Where the input tokens went. Each token counts once."""

    read: int = 0
    first_seen: int = 0
    idle_too_long: int = 0
    broken_by_change: int = 0
    never_cached: int = 0  # repeated, but no marker covered it or it was under the model's minimum
    written_never_read: int = 0
    missed_by_provider: int = 0  # the provider's rules promise a read, and usage shows none
    unknown: int = 0  # the source does not say enough

    def __add__(self, other: "TokenFlow") -> "TokenFlow":
        return TokenFlow(**{name: getattr(self, name) + getattr(other, name) for name in self.__struct_fields__})

    def __mul__(self, factor: float) -> "TokenFlow":
        return TokenFlow(**{name: round(getattr(self, name) * factor) for name in self.__struct_fields__})


TOKEN_FLOW_LABELS = {
    "read": "Read from the cache",
    "first_seen": "First seen",
    "idle_too_long": "Idle too long",
    "broken_by_change": "Broken by a change",
    "never_cached": "Repeated but never cached",
    "written_never_read": "Written but never read",
    "missed_by_provider": "Missed by the provider",
    "unknown": "Unknown",
}


class PlanCost(msgspec.Struct, frozen=True):
    description: str
    input_cost_usd: float | None
    share: float  # of the cost as sent
    recommended: bool


class KeepAlive(msgspec.Struct, frozen=True, kw_only=True):
    """What calls that only renew the cache would save beyond the best plan. They are new traffic, so it is apart."""

    lifetime_seconds: int
    every_seconds: int
    most_calls: int  # after each real request
    saving_usd: float | None
    saving_share: float


class Expiry(msgspec.Struct, frozen=True, kw_only=True):
    """What the longer lifetime alone would have done for a workload with expiry incidents."""

    incident_ids: tuple[str, ...]
    saving_usd: float | None  # negative if it costs more than it saves
    saving_share: float | None  # None if there is no longer lifetime


class WorkloadSavings(msgspec.Struct, frozen=True, kw_only=True):
    """A workload's traffic to one model, with that of other sources that share its prompt and cache."""

    id: str
    project: str
    environment: str | None
    sources: tuple[str, ...]  # busiest first
    models: tuple[str, ...]  # likewise; several only where the prompts are unknown
    requests: int
    replayed_requests: int
    unpriced_requests: int
    input_tokens: int
    repeated_tokens: int
    input_cost_usd: float | None
    uncached_input_cost_usd: float | None
    best_input_cost_usd: float | None
    avoidable_share: float
    replay_error: float | None  # of the replay as sent against the real bill, as a share; None if nothing was replayed
    tokens: TokenFlow
    plans: tuple[PlanCost, ...]
    keep_alive: KeepAlive | None = None
    expiry: Expiry | None = None
    note: str  # what was concluded, and how far to trust it


class Savings(msgspec.Struct, frozen=True, kw_only=True):
    # The costs are of input tokens, in the requests with a known price. They are None if there are only others.
    input_cost_usd: float | None
    uncached_input_cost_usd: float | None
    best_input_cost_usd: float | None
    avoidable_share: float  # of the cost; without any price, of a cost at typical rates
    monthly_saving_usd: float | None
    repeated_share: float | None  # of the input tokens
    requests: int
    unpriced_requests: int
    days: float | None  # from the first request to the last; None if they have no times
    replayed_share: float  # of the requests; under 1 where a collector replayed a sample and scaled it up
    tokens: TokenFlow
    recommendations: list[Recommendation]  # in the order in which to follow them
    followed: list[Followed]
    workloads: list[WorkloadSavings]  # costliest first
