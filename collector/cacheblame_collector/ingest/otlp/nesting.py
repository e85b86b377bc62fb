"""One call traced at two levels, such as by a framework and by the SDK under it, where one span has no response id."""

import threading
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.ingest.otlp.signals import Signal

_UNNAMED = "span_"
_MAX_SPANS = 20_000
_MAX_CALLS_IN_A_SPAN = 8


class _Inner(NamedTuple):
    id: str
    output_tokens: int | None


def span_name(signal: Signal) -> str:
    """The id of a call whose span has no response id."""
    return f"{_UNNAMED}{signal.trace_id}_{signal.span_id or signal.start_us}"


class Nesting:
    """Remembers the calls inside the spans that have yet to arrive."""

    def __init__(self) -> None:
        self._inside: LRUCache[tuple[str, str], list[_Inner]] = LRUCache(_MAX_SPANS)
        self._lock = threading.Lock()

    def resolve(self, span: Signal, call: Snapshot | None) -> Snapshot | None:
        """The span's call, sharing a name with its twin further in. None if it only adds up the calls inside it."""
        with self._lock:
            calls = self._inside.get((span.trace_id, span.span_id), [])
            if call := call and _joined(call, calls):
                calls = [*calls, _Inner(call.id, call.usage.output_tokens)]
            if calls and span.parent_id:
                parent = (span.trace_id, span.parent_id)
                distinct = {inner.id: inner for inner in (*self._inside.get(parent, ()), *calls)}
                self._inside[parent] = list(distinct.values())[-_MAX_CALLS_IN_A_SPAN:]
        return call


def _joined(call: Snapshot, inside: list[_Inner]) -> Snapshot | None:
    output = call.usage.output_tokens
    twin = next((inner for inner in inside if inner.output_tokens in (output, None)), None)
    if not call.id.startswith(_UNNAMED):
        return replace(call, provider_request_id=twin.id) if twin and twin.id.startswith(_UNNAMED) else call
    if twin:
        return replace(call, id=twin.id)
    return None if inside else call
