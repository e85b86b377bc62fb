"""Counts a call once when it is traced at two levels, such as by a framework and by the SDK under it.

Spans with the same response id need no help. Where one lacks it, or a gateway has made up another, the two are given
a name in common, so that de-duplication merges them. Spans may arrive in any order.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.otlp.signals import Signal
from cacheblame.parsing.times import LATEST_US

_UNNAMED = "span_"
_MAX_DEPTH = 32  # of the spans between two levels; it also ends a cycle of parents

Arrival = tuple[Signal, Snapshot | None]  # with its call, if it is a successful one


class Span(NamedTuple):
    """What is remembered of a span until those around it have arrived."""

    trace_id: str
    span_id: str
    parent_id: str
    call_id: str = ""  # empty unless it is a model call
    output_tokens: int | None = None


class Resolved(NamedTuple):
    calls: list[Snapshot]
    sums: list[str]  # the ids of calls that were given out earlier, and turn out only to add up others
    spans: list[Span]  # to remember


def span_name(signal: Signal) -> str:
    """The id of a call whose span has no response id."""
    return f"{_UNNAMED}{signal.trace_id}_{signal.span_id or signal.start_us}"


def resolve(arrivals: Iterable[Arrival], earlier: Iterable[Span] = ()) -> Resolved:
    """The calls, without those that only add up the calls inside them. `earlier` is in order of arrival."""
    resolved = Resolved([], [], [])
    traces: dict[str, list[Arrival]] = defaultdict(list)
    for signal, call in arrivals:
        if not signal.is_event:
            traces[signal.trace_id].append((signal, call))
        elif call:
            resolved.calls.append(call)
    known: dict[str, list[Span]] = defaultdict(list)
    for span in earlier:
        known[span.trace_id].append(span)
    for trace_id, arrived in traces.items():
        _resolve_trace(sorted(arrived, key=lambda pair: pair[0].span_id), known[trace_id], resolved)
    return resolved


def _resolve_trace(arrived: Sequence[Arrival], earlier: Sequence[Span], resolved: Resolved) -> None:
    new = [(_span(signal, call), call) for signal, call in arrived]
    resolved.spans.extend(span for span, call in new if call or span.parent_id)  # any of them may lie between two calls
    spans = {span.span_id: span for span in (*earlier, *(span for span, _ in new))}
    around_new = {outer for span, _ in new for outer in _ancestors(span, spans)}
    calls = [(span, None) for span in earlier if span.call_id] + [(span, call) for span, call in new if call]
    inside: dict[str, list[Span]] = defaultdict(list)
    for span, call in sorted(calls, key=lambda pair: -len(list(_ancestors(pair[0], spans)))):  # innermost first
        inner = inside[span.span_id]
        twin = next((each.call_id for each in inner if each.output_tokens in (span.output_tokens, None)), "")
        is_sum = bool(inner) and not twin and span.call_id.startswith(_UNNAMED)
        if call and not is_sum:
            resolved.calls.append(_named(call, twin) if twin else call)
        elif span.span_id in around_new and is_sum:
            resolved.sums.append(span.call_id)
        elif span.span_id in around_new and twin not in ("", span.call_id):
            resolved.calls.append(_link(span.call_id, twin, arrived))
        if not is_sum:
            for outer in _ancestors(span, spans):
                inside[outer].append(span._replace(call_id=twin or span.call_id))


def _span(signal: Signal, call: Snapshot | None) -> Span:
    span = Span(signal.trace_id, signal.span_id, signal.parent_id)
    return span._replace(call_id=call.id, output_tokens=call.usage.output_tokens) if call else span


def _ancestors(span: Span, spans: Mapping[str, Span]) -> Iterator[str]:
    for _ in range(_MAX_DEPTH):
        if not span.parent_id or span.parent_id not in spans:
            return
        span = spans[span.parent_id]
        yield span.span_id


def _named(call: Snapshot, twin: str) -> Snapshot:
    """The call, sharing a name with the record of itself that lies inside it."""
    if call.id.startswith(_UNNAMED):
        return replace(call, id=twin)
    if twin != call.id and (twin.startswith(_UNNAMED) or not call.provider_request_id):
        return replace(call, provider_request_id=twin)
    return call


def _link(outer: str, twin: str, arrived: Sequence[Arrival]) -> Snapshot:
    """An empty record with both names, which merges two that were given out apart. Its late time yields to theirs."""
    signal = max((signal for signal, _ in arrived), key=lambda each: each.end_us)
    tags = {"project": signal.project} if signal.project else {}
    return Snapshot(id=twin, provider_request_id=outer, time_us=min(signal.end_us, LATEST_US), usage=Usage(), tags=tags)
