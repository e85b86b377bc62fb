"""Rows of the tables that are summed up, as tuples in the order of their columns, without the project."""

from typing import NamedTuple

Labels = tuple[str, str, str, str]  # the values of columns.LABELS


class RequestRow(NamedTuple):
    """Without its body."""

    time_us: int
    tiebreak: int
    stamp: int
    prompt: int
    cost_usd: float | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    context_tokens: int | None
    system_weight: int | None
    tools_weight: int | None
    history_weight: int | None
    results_weight: int | None
    imported: bool
    untimed: bool
    capped: bool
    id: str
    provider_request_id: str | None
    conversation: str
    agent: str
    model: str
    source: str
    environment: str
    release: str
    held: bytes

    @property
    def labels(self) -> Labels:
        return self[21:25]


class Origin(NamedTuple):
    """Where a finding or an event comes from: a request, or an application's report."""

    time_us: int
    tiebreak: int | None  # None for a report
    request_id: str | None
    conversation: str
    labels: Labels
    capped: bool
    imported: bool = False
    untimed: bool = False


class FindingRow(NamedTuple):
    time_us: int
    tiebreak: int
    baseline_time_us: int | None
    baseline_tiebreak: int | None
    request_id: str
    incident_id: str
    cause: str
    conversation: str
    model: str
    source: str
    environment: str
    release: str
    lost_tokens: int
    lost_usd: float | None
    cost_usd: float | None
    imported: bool
    capped: bool
    found_us: int
    body: str
    kept_diff: str | None
    kept_baseline_conversation: str | None

    @property
    def labels(self) -> Labels:
        return self[8:12]


class EventRow(NamedTuple):
    id: int
    time_us: int
    tiebreak: int | None
    request_id: str | None
    conversation: str
    model: str
    source: str
    environment: str
    release: str
    kind: str
    tool: str | None
    location: str | None
    size: int | None
    limit: int | None
    level: str | None
    untimed: bool
    capped: bool

    @property
    def labels(self) -> Labels:
        return self[5:9]
