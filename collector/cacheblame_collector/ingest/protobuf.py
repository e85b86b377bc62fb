"""Reads OTLP exports in protobuf. `cacheblame.otlp.json_export` reads those in JSON."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from cacheblame.otlp.signals import Signal, event
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.values import Json

M = TypeVar("M", bound=Message)


def spans(body: bytes) -> Iterator[Signal]:
    for resource_spans in _decode(ExportTraceServiceRequest(), body).resource_spans:
        resource = _attributes(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                yield Signal(
                    span.name,
                    resource | _attributes(span.attributes),
                    scope_spans.scope.name,
                    span.start_time_unix_nano // 1_000,
                    span.end_time_unix_nano // 1_000,
                    span.trace_id[:16].hex(),
                    span.span_id[:8].hex(),
                    parent_id=span.parent_span_id[:8].hex(),
                    failed=span.status.code == Status.STATUS_CODE_ERROR,
                    complete=not span.dropped_attributes_count,
                )


def events(body: bytes) -> Iterator[Signal]:
    for resource_logs in _decode(ExportLogsServiceRequest(), body).resource_logs:
        resource = _attributes(resource_logs.resource.attributes)
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                yield event(
                    (record.event_name, record.body.string_value),
                    resource | _attributes(record.attributes),
                    scope_logs.scope.name,
                    record.time_unix_nano or record.observed_time_unix_nano,
                    record.trace_id[:16].hex(),
                    record.span_id[:8].hex(),
                )


def _decode(export: M, body: bytes) -> M:
    try:
        export.ParseFromString(body)
    except DecodeError as error:
        raise UnreadableError("", str(error)[:200]) from None
    return export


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
