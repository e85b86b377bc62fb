"""The routes that take in snapshots, exchanges and budget events."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response

from cacheblame.model.exchange import Exchange
from cacheblame.model.fingerprints import fingerprint_bytes
from cacheblame.parsing.batch_order import BatchOrder
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import decode_record, read_exchange
from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame.parsing.reader import Reader
from cacheblame.providers.routes import is_model_call
from cacheblame.transport.envelope import Receipt, Rejection
from cacheblame_collector.access.grant import Grant
from cacheblame_collector.clock import now_us
from cacheblame_collector.ingest.events import EventBatch
from cacheblame_collector.ingest.limits import not_too_deep
from cacheblame_collector.ingest.snapshots import Batch
from cacheblame_collector.routes.dependencies import Body, IngestGrant, TheStore, admitted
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
async def post_snapshots(request: Request, grant: IngestGrant) -> Response:
    """Snapshots, plain or as the hook packs them."""
    return await _store(request, grant, _read_snapshots)


@router.post("/exchanges", openapi_extra=_TAKES_RECORDS)
async def post_exchanges(request: Request, grant: IngestGrant) -> Response:
    """Calls to a provider. Failed ones, and those that are not to a model, are passed over."""
    request.state.passed_over = Counter[str]()
    return await _store(request, grant, partial(_read_exchanges, passed_over=request.state.passed_over))


@router.post("/budget-events", openapi_extra=_TAKES_RECORDS)
def post_budget_events(request: Request, store: TheStore, grant: IngestGrant, body: Body) -> Response:
    """Events that an application reports itself."""
    batch = EventBatch(store, grant.project)
    _add_each(split_records(body), lambda index, record: batch.add(index, not_too_deep(record)), batch.receipt)
    return _answer(request, batch.commit())


async def _store(request: Request, grant: Grant, read: Callable[[Batch, bytes], None]) -> Response:
    batch = Batch(request.app.state.store, grant.project)
    async with admitted(request, shares_commit=True) as body:
        await request.app.state.intake.store(batch, body, read)
        return _answer(request, batch.receipt)


def _read_snapshots(batch: Batch, body: bytes) -> None:
    received_us, order = now_us(), BatchOrder()

    def add(index: int, record: bytes) -> None:
        if _is_envelope(record):
            batch.add_envelope(index, record)
        else:
            snapshot = read_plain(not_too_deep(record), batch.store.content, default_time_us=received_us + index)
            batch.add_plain(index, order.place_plain(snapshot))

    _add_each(split_records(body), add, batch.receipt)


def _read_exchanges(batch: Batch, body: bytes, passed_over: Counter[str]) -> None:
    received_us, reader, records = now_us(), Reader(batch.store.content), split_records(body)
    capture = fingerprint_bytes(b"".join(records))  # for rows without a time, the body is their file
    order = BatchOrder(capture)

    def add(index: int, record: bytes) -> None:
        exchange = read_exchange(not_too_deep(record), untimed_capture=capture, default_time_us=received_us + index)
        if snapshot := reader.read(exchange):
            batch.add_snapshot(index, order.place_untimed(snapshot) if snapshot.untimed_capture else snapshot)
        else:
            receipt.passed_over += 1
            passed_over[_why_passed_over(exchange)] += 1

    receipt = batch.receipt = _ExchangeReceipt()
    _add_each(records, add, receipt)


def _why_passed_over(exchange: Exchange) -> str:
    if not is_model_call(exchange.url):
        return "the URL is not that of a model call"
    return "the request is in no chat format, or got an error" if 200 <= exchange.status < 300 else "the call failed"


def _is_envelope(record: bytes) -> bool:
    if record.startswith(b'{"format":'):
        return True
    return b'"format"' in record and decode_record(_KIND, record).format is not None


def _add_each(records: list[bytes], add: Callable[[int, bytes], None], receipt: Receipt) -> None:
    for index, record in enumerate(records):
        try:
            add(index, record)
        except UnreadableError as error:
            receipt.rejected.append(Rejection(index, error.field, error.reason))
        except Exception as fault:  # of a reader: a 500 would have the sender repeat the whole batch for good
            log.exception("Could not read a record")
            receipt.rejected.append(Rejection(index, "", f"could not be read ({type(fault).__name__})"))


def _answer(request: Request, receipt: Receipt) -> Response:
    request.state.receipt = receipt
    taken = receipt.accepted or receipt.duplicates or receipt.missing or getattr(receipt, "passed_over", 0)
    status = 422 if receipt.rejected and not taken else 200
    return Response(msgspec.json.encode(receipt), status, {"Accept-Encoding": "gzip, zstd"}, "application/json")
