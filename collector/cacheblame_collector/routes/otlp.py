"""OTLP over HTTP, at the paths that exporters use by default."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from cacheblame.otlp import json_export
from cacheblame.otlp.calls import read_calls
from cacheblame.otlp.prompts import SpanPromptReader
from cacheblame.otlp.signals import Signal
from cacheblame.parsing.errors import UnreadableError
from cacheblame.transport.envelope import Rejection
from cacheblame_collector.access.grant import Grant
from cacheblame_collector.db.store import Store
from cacheblame_collector.ingest import protobuf
from cacheblame_collector.ingest.limits import MAX_RECORDS
from cacheblame_collector.ingest.snapshots import Batch, ingest
from cacheblame_collector.ingest.spans import resolve_nesting
from cacheblame_collector.routes.dependencies import Body, IngestGrant, TheStore

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_CONTENT = {_JSON: {"schema": {"type": "object"}}, _PROTOBUF: {}}
_DESCRIPTION: dict[str, Any] = {
    "response_class": Response,
    "openapi_extra": {"requestBody": {"content": _CONTENT}},
    "responses": {
        200: {"content": _CONTENT},
        400: {"description": "Not an OTLP export"},
        415: {"description": "Neither protobuf nor JSON"},
    },
}

router = APIRouter(prefix="/v1", tags=["OpenTelemetry"])


@router.post("/traces", **_DESCRIPTION)
def export_traces(request: Request, store: TheStore, grant: IngestGrant, body: Body) -> Response:
    """Stores the model calls among GenAI, OpenInference and Claude Code spans."""
    answer = ExportTraceServiceResponse()
    decode = json_export.spans if _is_json(request) else protobuf.spans
    if rejected := _store(request, store, grant, decode(body)):
        answer.partial_success.rejected_spans = len(rejected)
    return _respond(request, answer, rejected)


@router.post("/logs", **_DESCRIPTION)
def export_logs(request: Request, store: TheStore, grant: IngestGrant, body: Body) -> Response:
    """Stores Claude Code's `api_request` events and GenAI inference events."""
    answer = ExportLogsServiceResponse()
    decode = json_export.events if _is_json(request) else protobuf.events
    if rejected := _store(request, store, grant, decode(body)):
        answer.partial_success.rejected_log_records = len(rejected)
    return _respond(request, answer, rejected)


def _store(request: Request, store: Store, grant: Grant, signals: Iterator[Signal]) -> list[Rejection]:
    try:
        decoded = list(islice(signals, MAX_RECORDS + 1))
    except UnreadableError as error:
        raise HTTPException(400, f"The body is not an OTLP export: {error}") from None
    if len(decoded) > MAX_RECORDS:
        raise HTTPException(413, f"An export may hold at most {MAX_RECORDS:,} spans or log records.")
    found = read_calls(decoded, SpanPromptReader(store.content))

    def commit(batch: Batch) -> None:
        request.app.state.intake.commits.submit(batch).result()

    receipt = ingest(store, resolve_nesting(store, found.signals, grant.project), grant.project, commit)
    receipt.rejected += found.rejected
    request.state.receipt = receipt
    return receipt.rejected


def _is_json(request: Request) -> bool:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in (_JSON, _PROTOBUF, "application/protobuf"):
        raise HTTPException(415, f"Send OTLP as {_PROTOBUF} or {_JSON}.")
    return media_type == _JSON


def _respond(
    request: Request, answer: ExportTraceServiceResponse | ExportLogsServiceResponse, rejected: list[Rejection]
) -> Response:
    if rejected:
        answer.partial_success.error_message = f"{rejected[0].field}: {rejected[0].reason}"
    if _is_json(request):
        return Response(json_format.MessageToJson(answer, indent=None), media_type=_JSON)
    return Response(answer.SerializeToString(), media_type=_PROTOBUF)
