"""OTLP exports in JSON, as the OpenTelemetry Collector's file exporter writes them."""

from collections import defaultdict

from cacheblame.model.content import Content
from cacheblame.model.snapshot import Snapshot
from cacheblame.otlp import json_export
from cacheblame.otlp.calls import read_calls
from cacheblame.otlp.nesting import Arrival, Span, resolve
from cacheblame.otlp.prompts import SpanPromptReader

SPAN_FIELDS = frozenset(("resourceSpans", "resource_spans"))
LOG_FIELDS = frozenset(("resourceLogs", "resource_logs"))


class OtlpReader:
    def __init__(self, content: Content) -> None:
        self._prompts = SpanPromptReader(content)
        self._spans: dict[str, list[Span]] = defaultdict(list)  # by trace
        self._signals: list[Arrival] = []

    def read(self, text: bytes, *, has_spans: bool) -> list[ValueError]:
        """Takes one export, and returns an error for each call that cannot be read. Raises `ValueError`."""
        found = read_calls(list(json_export.spans(text) if has_spans else json_export.events(text)), self._prompts)
        self._signals += found.signals
        return [ValueError(f"record {each.index + 1}: {each.field}: {each.reason}") for each in found.rejected]

    def drain(self) -> list[Snapshot]:
        """The calls since the last time. They wait until now, since the spans of one call can be in any rows."""
        signals, self._signals = self._signals, []
        traces = {signal.trace_id for signal, _ in signals}
        resolved = resolve(signals, [span for trace_id in traces for span in self._spans[trace_id]])
        for span in resolved.spans:
            self._spans[span.trace_id].append(span)
        return resolved.calls
