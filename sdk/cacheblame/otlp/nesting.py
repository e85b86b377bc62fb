"""Counts a call once when it is traced at two levels, such as by a framework and by the SDK under it.

Spans with the same response id need no help. Where one lacks it, or a gateway has made up another, the two are given
a name in common, so that de-duplication merges them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot
from cacheblame.otlp.signals import Signal

_UNNAMED = "span_"
_MAX_DEPTH = 32  # of the spans between two levels; it also ends a cycle of parents

_Key = tuple[str, str]  # a trace and a span


class Span(NamedTuple):
    """What is remembered of a span until those around it have arrived."""

    trace_id: str
    span_id: str
    parent_id: str
    call_id: str = ""  # empty unless it is a model call
    output_tokens: int | None = None


def span_name(signal: Signal) -> str:
    """The id of a call whose span has no response id."""
    return f"{_UNNAMED}{signal.trace_id}_{signal.span_id or signal.start_us}"


class Nesting:
    def __init__(self, earlier: Iterable[Span] = ()) -> None:
        self._spans = {(span.trace_id, span.span_id): span for span in earlier}
        self.to_remember: list[Span] = []  # of the last `resolve`: its calls, and the spans around and inside calls

    def resolve(self, signals: Iterable[tuple[Signal, Snapshot | None]]) -> Iterator[Snapshot]:
        """The calls, without those that only add up the calls inside them. Each signal comes with its call, if any."""
        # A span ends after those inside it, so this puts inner calls first.
        signals = sorted(signals, key=lambda pair: (pair[0].end_us, -pair[0].start_us))
        new = {_key(each): Span(*_key(each), each.parent_id) for each, _ in signals if not each.is_event}
        self._spans |= new
        inside: dict[_Key, list[Span]] = defaultdict(list)  # the calls inside each span
        for span in self._spans.values():
            self._place(span, inside)
        for signal, call in signals:
            if call and not signal.is_event:
                span = new[_key(signal)]
                if call := _joined(call, inside.get(_key(signal), []), self._call_around(span)):
                    span = span._replace(call_id=call.id, output_tokens=call.usage.output_tokens)
                    self._spans[_key(signal)] = new[_key(signal)] = span
                    self._place(span, inside)
            if call:
                yield call
        self.to_remember = [
            span for key, span in new.items() if span.call_id or key in inside or self._call_around(span)
        ]

    def _place(self, span: Span, inside: dict[_Key, list[Span]]) -> None:
        for outer in self._ancestors(span) if span.call_id else ():
            inside[outer.trace_id, outer.span_id].append(span)

    def _call_around(self, span: Span) -> Span | None:
        return next((outer for outer in self._ancestors(span) if outer.call_id), None)

    def _ancestors(self, span: Span) -> Iterator[Span]:
        for _ in range(_MAX_DEPTH):
            if not span.parent_id or (parent := self._spans.get((span.trace_id, span.parent_id))) is None:
                return
            yield (span := parent)


def _key(signal: Signal) -> _Key:
    return signal.trace_id, signal.span_id


def _joined(call: Snapshot, inner: list[Span], outer: Span | None) -> Snapshot | None:
    """The call, sharing a name with the other record of itself. None if it only adds up the calls inside it."""
    output = call.usage.output_tokens
    twin = next((each for each in inner if each.output_tokens in (output, None)), None)
    if not twin and outer and output in (outer.output_tokens, None):
        twin = outer
    if call.id.startswith(_UNNAMED):
        return replace(call, id=twin.call_id) if twin else None if inner else call
    if twin and twin.call_id != call.id and (twin.call_id.startswith(_UNNAMED) or not call.provider_request_id):
        return replace(call, provider_request_id=twin.call_id)
    return call
