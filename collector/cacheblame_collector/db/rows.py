"""The rows that the write path makes and reads. Each field is a column of the same name; the project is left out."""

from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Position
from cacheblame_collector.db.columns import storable


class Row(Struct, frozen=True, array_like=True, gc=False):
    """`Bulk` takes the names of the columns from a row's fields, so their order does not matter."""


class Labelled(Row, frozen=True):
    """The labels, by which traffic is filtered and broken down. One that a request lacks is empty."""

    model: str
    source: str
    environment: str
    release: str

    @property
    def labels(self) -> "Labels":
        labels: Labels = _label_values(self)
        return labels


LABELS = Labelled.__struct_fields__
Labels = tuple[str, str, str, str]  # their values, in that order
_label_values = attrgetter(*LABELS)


def labels_of(model: str, tags: dict[str, str]) -> Labels:
    source, environment, release = tags.get("source", ""), tags.get("environment", ""), tags.get("release", "")
    return storable(model), storable(source), storable(environment), storable(release)


class IndexEntry(NamedTuple):
    """Names one version of a request. The checksum changes when a fuller record of the call replaces it."""

    position: Position
    body_checksum: int


class _OfRequest:
    """For the rows whose key is a request's position."""

    __slots__ = ()
    time_us: int
    tiebreak: int

    @property
    def position(self) -> Position:
        return Position(self.time_us, self.tiebreak)


class RequestRow(Labelled, _OfRequest, frozen=True, kw_only=True):
    time_us: int
    tiebreak: int
    body_checksum: int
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
    turn_key: int | None
    previous_turn_key: int | None
    agent: str
    held: bytes
    body: bytes

    @property
    def entry(self) -> IndexEntry:
        return IndexEntry(self.position, self.body_checksum)


class TagRow(Row, _OfRequest, frozen=True):
    time_us: int
    tiebreak: int
    tag_name: str
    tag_value: str
    tag: int


def tag_id(name: str, value: str) -> int:
    return fingerprint((storable(name), storable(value)))


class NodeRow(Row, frozen=True):
    id: int
    parent: int = 0
    refs: int = 0
    held: bytes = b""
    body: bytes = b""
    prefix: int | None = None
    blocks: int | None = None
    weight: int | None = None
    result_weight: int | None = None


class TextRow(Row, frozen=True):
    id: int
    refs: int
    body: bytes
    held: bytes | None


class PendingRow(Row, frozen=True):
    time_us: int
    tiebreak: int
    queued_us: int


class VerdictRow(Row, _OfRequest, frozen=True, kw_only=True):
    time_us: int
    tiebreak: int
    baseline_time_us: int | None
    baseline_tiebreak: int | None
    relation: str | None
    not_flagged: str | None
    workload: int | None
    detector_version: int
    lookups: bytes


class LookupRow(Row, frozen=True):
    key: int
    time_us: int
    tiebreak: int
    body_checksum: int
    depth: int


class SetAsideRow(Row, frozen=True):
    time_us: int
    tiebreak: int
    request_id: str
    error: str


class FindingRow(Labelled, _OfRequest, frozen=True, kw_only=True):
    time_us: int
    tiebreak: int
    baseline_time_us: int | None
    baseline_tiebreak: int | None
    request_id: str
    incident_id: str
    cause: str
    conversation: str
    lost_tokens: int
    lost_usd: float | None
    cost_usd: float | None
    imported: bool
    capped: bool
    found_us: int
    body: bytes
    kept_diff: str | None = None
    kept_baseline_conversation: str | None = None

    @property
    def baseline(self) -> Position | None:
        if self.baseline_time_us is None or self.baseline_tiebreak is None:
            return None
        return Position(self.baseline_time_us, self.baseline_tiebreak)


class EventRow(Labelled, frozen=True, kw_only=True):
    id: int
    time_us: int
    tiebreak: int | None
    request_id: str | None
    conversation: str
    kind: str
    tool: str | None
    location: str | None
    size: int | None
    limit: int | None
    level: str | None
    untimed: bool
    capped: bool


class OccurrenceRow(Row, frozen=True, kw_only=True):
    event_id: int
    reported: int
    time_us: int
    tiebreak: int
    conversation: str
    body: bytes
