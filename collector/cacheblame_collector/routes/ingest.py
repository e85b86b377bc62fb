"""The routes that take in snapshots, exchanges and budget events."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from cacheblame.model.exchange import Exchange
from cacheblame.model.fingerprints import fingerprint_bytes
from cacheblame.parsing.batch_order import BatchOrder
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import decode_record, read_exchange
from cacheblame.parsing.json_limits import TOO_DEEP, nested_too_deeply
from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame.parsing.reader import Reader
from cacheblame.providers.routes import is_model_call
from cacheblame.transport.envelope import Receipt, Rejection
from cacheblame_collector.clock import now_us
from cacheblame_collector.ingest.events import EventBatch
from cacheblame_collector.ingest.snapshots import Batch
from cacheblame_collector.routes.dependencies import Body, IngestGrant, TheStore
from cacheblame_collector.routes.records import split_records

router = APIRouter(prefix="/api/v1", tags=["ingest"])

log = logging.getLogger(__name__)


class _Kind(msgspec.Struct):
    format: Any = None


class _ExchangeReceipt(Receipt):
    passed_over: int = 0


_KIND = msgspec.json.Decoder(_Kind)
_RECORDS = {"schema": {"type": "array", "items": {"type": "object"}}}
_TAKES_RECORDS = {"requestBody": {"required": True, "content": {"application/json": _RECORDS}}}


@router.post("/snapshots", openapi_extra=_TAKES_RECORDS)
def post_snapshots(request: Request, store: TheStore, grant: IngestGrant, body: Body) -> Response:
    """Snapshots, plain or as the hook packs them."""
    batch, received_us, order = Batch(store, grant.project), now_us(), BatchOrder()

    def add(index: int, record: bytes) -> None:
        if _is_envelope(record):
            batch.add_envelope(index, record)
        else:
            snapshot = read_plain(record, store.content, default_time_us=received_us + index)
            batch.add_plain(index, order.place_plain(snapshot))

    return _receive(request, split_records(body), add, batch)


@router.post("/exchanges", openapi_extra=_TAKES_RECORDS)
def post_exchanges(request: Request, store: TheStore, grant: IngestGrant, body: Body) -> Response:
    """Calls to a provider. Failed ones, and those that are not to a model, are passed over."""
    batch, received_us, reader = Batch(store, grant.project), now_us(), Reader(store.content)
    records = split_records(body)
    capture = fingerprint_bytes(b"".join(records))  # for rows without a time, the body is their file
    order = BatchOrder(capture)

    def add(index: int, record: bytes) -> None:
        exchange = read_exchange(record, untimed_capture=capture, default_time_us=received_us + index)
        if snapshot := reader.read(exchange):
            batch.add_snapshot(index, order.place_untimed(snapshot) if snapshot.untimed_capture else snapshot)
        else:
            receipt.passed_over += 1
            reasons[_why_passed_over(exchange)] += 1

    receipt = batch.receipt = _ExchangeReceipt()
    reasons = request.state.passed_over = Counter[str]()
    return _receive(request, records, add, batch)


@router.post("/budget-events", openapi_extra=_TAKES_RECORDS)
def post_budget_events(request: Request, store: TheStore, grant: IngestGrant, body: Body) -> Response:
    """Events that an application reports itself."""
    batch = EventBatch(store, grant.project)
    return _receive(request, split_records(body), batch.add, batch)


def _why_passed_over(exchange: Exchange) -> str:
    if not is_model_call(exchange.url):
        return "the URL is not that of a model call"
    return "the request is in no chat format, or got an error" if 200 <= exchange.status < 300 else "the call failed"


def _is_envelope(record: bytes) -> bool:
    if record.startswith(b'{"format":'):
        return True
    return b'"format"' in record and decode_record(_KIND, record).format is not None


def _receive(
    request: Request, records: list[bytes], add: Callable[[int, bytes], None], batch: Batch | EventBatch
) -> Response:
    for index, record in enumerate(records):
        try:
            if nested_too_deeply(record):
                raise UnreadableError("", TOO_DEEP)
            add(index, record)
        except UnreadableError as error:
            batch.receipt.rejected.append(Rejection(index, error.field, error.reason))
        except Exception as fault:  # of a reader: a 500 would have the sender repeat the whole batch for good
            log.exception("Could not read a record")
            batch.receipt.rejected.append(Rejection(index, "", f"could not be read ({type(fault).__name__})"))
    receipt = request.state.receipt = batch.commit()
    status = 422 if records and len(receipt.rejected) == len(records) else 200
    return Response(msgspec.json.encode(receipt), status, media_type="application/json")
