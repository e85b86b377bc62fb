"""What queries return. Times are RFC 3339 in UTC unless named `_us`; a price that is not known is None."""

from typing import Generic, Literal, TypeVar

import msgspec

from cacheblame.model.events import EventKind
from cacheblame.model.snapshot import Usage
from cacheblame_collector.queries.origins import RequestOrigin
from cacheblame_detector.diff.parts import Diff
from cacheblame_detector.grouping import Incident
from cacheblame_detector.request_events import RequestEvent
from cacheblame_detector.results import Finding, NotFlagged, Relation
from cacheblame_detector.summary import Summary

T = TypeVar("T")


class Page(msgspec.Struct, Generic[T], frozen=True):
    items: list[T]
    next: str | None  # the cursor of the page after this one


class Extent(msgspec.Struct, frozen=True):
    first_us: int
    last_us: int


class Slot(msgspec.Struct, frozen=True):
    """One step of a time series."""

    since_us: int
    until_us: int
    summary: Summary
    findings: int


class Share(msgspec.Struct, frozen=True):
    """The traffic with one value of a tag."""

    value: str
    summary: Summary
    findings: int


class Release(msgspec.Struct, frozen=True):
    release: str
    first_seen_us: int


class Loss(msgspec.Struct, frozen=True):
    """The findings with one cause, or of one release."""

    name: str
    findings: int
    lost_tokens: int
    lost_usd: float | None
    cost_usd: float | None  # of the shortfalls, also where they do not count as lost
    unpriced_findings: int  # which the dollars leave out


class StoredFinding(Finding, frozen=True, kw_only=True):
    project: str
    request_key: str  # names exactly one request, where ids may repeat; accepted wherever a request id is
    conversation: str
    model: str
    source: str
    environment: str
    release: str


class StoredEvent(RequestEvent, frozen=True, kw_only=True):
    request_id: str | None  # type: ignore[assignment]  # an application may report an event without one
    project: str
    request_key: str | None
    conversation: str


class StoredIncident(Incident, frozen=True, kw_only=True):
    """Counts and losses are those within the filter; first and last seen and the episodes are of all time."""


class IncidentDetail(StoredIncident, frozen=True, kw_only=True):
    latest: StoredFinding | None  # with its diff
    releases: list[Loss]
    previous_release: str | None  # the one before `release`, to compare it with
    longer_lifetime_saving_usd: float | None  # for `expired`


class Request(msgspec.Struct, frozen=True):
    id: str
    key: str  # see `StoredFinding.request_key`
    project: str
    time: str | None
    conversation: str
    agent: str
    model: str
    source: str
    environment: str
    release: str
    tags: dict[str, str]
    usage: Usage
    cost_usd: float | None
    context_tokens: int | None
    compaction_line: int | None
    finding: StoredFinding | None  # without its diff


class Stretch(msgspec.Struct, frozen=True):
    """A part of the strip that shows a prompt in cache order."""

    section: str  # tools, system or messages; prompt, where the source does not show its parts
    state: Literal["cached", "lost", "new"]
    weight: int  # tokens, shared out among the sections by their size


class RequestDetail(msgspec.Struct, frozen=True):
    request: Request  # its finding has the diff
    baseline: Request | None
    relation: Relation | None = msgspec.field(name="kinship")  # the name that the API has published
    why_compared: str | None
    not_flagged: NotFlagged | None  # None if it has a finding or has not been judged yet
    why_not_flagged: str | None
    dimensions: dict[str, str]  # changed, unchanged or unknown
    strip: list[Stretch]
    composition: dict[str, int] | None  # weights of system, tools, history and results
    diagnosis: str | None  # the provider's own
    tags: dict[str, str]
    origin: RequestOrigin
    events: list[StoredEvent]


class RequestDiff(msgspec.Struct, frozen=True):
    old: Request
    new: Request
    dimensions: dict[str, str]
    locations: list[str]  # of the differences, in cache order
    diff: str  # as unified text
    diff_parts: Diff
    appended_messages: int  # the turns that `new` adds, which break nothing and are not in the diff
    appended_parts: Diff


class Conversation(msgspec.Struct, frozen=True):
    id: str
    project: str
    first_seen: str | None
    last_seen: str | None
    model: str  # this and the next two are its first request's
    source: str
    release: str
    summary: Summary
    findings: int


class Timeline(msgspec.Struct, frozen=True):
    conversation: Conversation
    requests: list[Request]  # oldest first
    events: list[StoredEvent]
    next: str | None  # the cursor of the requests before these


class ToolEvents(msgspec.Struct, frozen=True):
    tool: str
    kind: EventKind
    events: int


class SizeClass(msgspec.Struct, frozen=True):
    """A tool's results of at least `least` and under `below` characters."""

    tool: str
    least: int
    below: int
    results: int
    size: int  # their characters in all


class Composition(msgspec.Struct, frozen=True):
    """The mean weight of each part of a source's prompts, in characters."""

    source: str
    requests: int
    system: float
    tools: float
    history: float
    results: float


class Side(msgspec.Struct, frozen=True):
    release: str
    summary: Summary
    cost_per_request_usd: float | None
    lost_per_request_usd: float | None
    causes: list[Loss]


class PromptChange(msgspec.Struct, frozen=True):
    """How one workload's system prompt, tools and settings differ between two releases."""

    project: str
    source: str
    dimensions: list[str]  # those that changed
    diff: str  # as unified text
    diff_parts: Diff
    opening: str  # of its system prompt, which tells the workloads of one source apart


class Comparison(msgspec.Struct, frozen=True):
    before: Side
    after: Side
    hit_rate_change: float | None
    cost_per_request_change_usd: float | None
    cost_change_usd: float | None  # what the requests of `after` cost more than as many of `before`
    changes: list[PromptChange]
    unmatched_workloads: int  # not compared, since no counterpart was found in the other release
