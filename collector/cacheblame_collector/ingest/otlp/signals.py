"""OTLP exports, in protobuf or JSON, as flat spans and events."""

import base64
import codecs
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.jsontext import parse
from cacheblame.parsing.values import Json, first_count, label, string

M = TypeVar("M", bound=Message)


class Signal(NamedTuple):
    """A span, or an event, which starts and ends at once."""

    name: str
    attributes: Json  # its own, over those of its resource
    emitter: str  # the instrumentation scope
    start_us: int
    end_us: int
    trace_id: str
    span_id: str
    parent_id: str = ""
    is_event: bool = False
    failed: bool = False
    complete: bool = True  # no attribute was dropped on the way

    def text(self, *names: str) -> str:
        """The first of these attributes that is set."""
        values = (self.attributes.get(name) for name in names)
        return next((label(str(value)) for value in values if type(value) in (str, int) and value != ""), "")

    def number(self, *names: str) -> int | None:
        return first_count(*map(self.attributes.get, names))


def spans(body: bytes, *, is_json: bool) -> Iterator[Signal]:
    for resource_spans in _decode(ExportTraceServiceRequest(), body, is_json).resource_spans:
        resource = _attributes(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                yield Signal(
                    span.name,
                    resource | _attributes(span.attributes),
                    scope_spans.scope.name,
                    span.start_time_unix_nano // 1_000,
                    span.end_time_unix_nano // 1_000,
                    _hex(span.trace_id),
                    _hex(span.span_id),
                    parent_id=_hex(span.parent_span_id),
                    failed=span.status.code == Status.STATUS_CODE_ERROR,
                    complete=not span.dropped_attributes_count,
                )


def events(body: bytes, *, is_json: bool) -> Iterator[Signal]:
    for resource_logs in _decode(ExportLogsServiceRequest(), body, is_json).resource_logs:
        resource = _attributes(resource_logs.resource.attributes)
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                attributes = resource | _attributes(record.attributes)
                time_us = (record.time_unix_nano or record.observed_time_unix_nano) // 1_000
                yield Signal(
                    record.event_name or string(attributes.get("event.name")) or record.body.string_value,
                    attributes,
                    scope_logs.scope.name,
                    time_us,
                    time_us,
                    _hex(record.trace_id),
                    _hex(record.span_id),
                    is_event=True,
                )


def _decode(export: M, body: bytes, is_json: bool) -> M:
    try:
        if not is_json:
            export.ParseFromString(body)
        elif isinstance(document := parse(body.removeprefix(codecs.BOM_UTF8)), dict):
            json_format.ParseDict(document, export, ignore_unknown_fields=True)
        else:
            raise UnreadableError("", "expected a JSON object")
    except (DecodeError, json_format.ParseError, msgspec.DecodeError, OverflowError) as error:
        raise UnreadableError("", str(error)[:200]) from None
    return export


def _hex(identifier: bytes) -> str:
    # OTLP writes ids in JSON as hex, which protobuf takes for base64: 16 digits become 12 bytes, and 32 become 24.
    return base64.b64encode(identifier).decode().lower() if len(identifier) in (12, 24) else identifier[:16].hex()


def _attributes(pairs: Iterable[KeyValue]) -> Json:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_value(member) for member in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case None | "bytes_value":
            return None
    return getattr(value, kind)
