"""The sums that are kept current as rows come and go. Each field is a column of the table that the class names."""

from collections.abc import Sequence
from typing import Self, TypeVar

from msgspec.structs import astuple

from cacheblame_collector.db.rows import Row


class Sums(Row, frozen=True):
    """The first field counts rows: where it falls to 0, nothing is left."""


class BilledSums(Sums, frozen=True):
    """What is summed by time, by conversation and by tag. Alone, it is of `tag_usage_rollups`."""

    requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    unpriced_requests: int = 0  # when that is all of them, the cost is unknown
    cost_usd: float = 0.0
    unmeasured_requests: int = 0  # those that did not report what they read from the cache
    unmeasured_tokens: int = 0  # their prompt tokens, which a hit rate must leave out

    @classmethod
    def of_usage(cls, usage: "UsageSums") -> Self:
        return cls(*astuple(usage)[: len(BilledSums.__struct_fields__)])


class UsageSums(BilledSums, frozen=True):
    """Of `usage_rollups`."""

    composed_requests: int = 0  # those whose composition is known, and is in the weights
    system_weight: int = 0
    tools_weight: int = 0
    history_weight: int = 0
    results_weight: int = 0


class ConversationSums(BilledSums, frozen=True):
    """Of `conversations`."""

    findings: int = 0
    unpriced_findings: int = 0
    lost_tokens: int = 0
    lost_usd: float = 0.0
    budget_events: int = 0

    @classmethod
    def of_loss(cls, loss: "LossSums") -> "ConversationSums":
        return cls(
            findings=loss.findings,
            unpriced_findings=loss.unpriced_findings,
            lost_tokens=loss.lost_tokens,
            lost_usd=loss.lost_usd,
        )


class LossSums(Sums, frozen=True):
    """Of `loss_rollups`."""

    findings: int
    unpriced_findings: int  # when that is all of them, the dollars are unknown
    lost_tokens: int
    lost_usd: float
    cost_usd: float


class IncidentSums(LossSums, frozen=True):
    """Of `incidents`."""

    live_findings: int  # those that are not imported


class WorkloadSums(Sums, frozen=True):
    """Of `workload_rollups`."""

    requests: int


class EventSums(Sums, frozen=True):
    """Of `event_rollups`."""

    events: int
    size: int


class ResultSums(Sums, frozen=True):
    """Of `result_rollups`."""

    results: int
    size: int


S = TypeVar("S", bound=Sums)


def total(parts: Sequence[S]) -> S:
    return parts[0] if len(parts) == 1 else type(parts[0])(*map(sum, zip(*map(astuple, parts), strict=True)))


def signed(sign: int, sums: S) -> S:
    """`sign` is 1 for a row that is added, and -1 for one that is removed."""
    return sums if sign > 0 else type(sums)(*(-amount for amount in astuple(sums)))
