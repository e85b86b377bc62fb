"""Takes in request bodies with bounded memory, whatever is sent and however many send at once."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from cacheblame.parsing.json_limits import has_more_values
from cacheblame_collector.ingest.limits import MAX_BODY_BYTES, MAX_VALUES

_MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
_MAX_AT_WORK = 4  # more would only queue for the writer, in threads that queries need
_TURN_SECONDS = 5
_SILENCE_SECONDS = 30


class Intake:
    """Used from the event loop alone."""

    def __init__(self) -> None:
        self._held_bytes = 0
        self._turns = asyncio.Semaphore(_MAX_AT_WORK)

    @asynccontextmanager
    async def admit(self, request: Request) -> AsyncIterator[bytes]:
        """The decompressed body, and a turn to work on it."""
        gzipped = _is_gzipped(request)
        async with self._receive(request) as sent, self._turn():
            body = await run_in_threadpool(_decompress, sent) if gzipped else sent
            added = len(body) if gzipped else 0
            try:
                self._hold(added)
                if len(body) > MAX_VALUES and await run_in_threadpool(has_more_values, body, MAX_VALUES):
                    raise HTTPException(413, f"The body holds more than {MAX_VALUES:,} JSON values.")
                yield body
            finally:
                self._held_bytes -= added

    @asynccontextmanager
    async def _receive(self, request: Request) -> AsyncIterator[bytes]:
        _check_size(int(request.headers.get("content-length", 0)))
        received, size = io.BytesIO(), 0
        chunks = request.stream()
        try:
            while chunk := await _next_chunk(chunks):
                size += len(chunk)
                self._hold(len(chunk))
                _check_size(size)
                received.write(chunk)
            yield received.getvalue()
        finally:
            self._held_bytes -= size

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_TURN_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise _busy() from None
        try:
            yield
        finally:
            self._turns.release()

    def _hold(self, size: int) -> None:
        self._held_bytes += size
        if self._held_bytes > _MAX_HELD_BYTES:
            raise _busy()


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(_SILENCE_SECONDS):
            return await anext(chunks, b"")
    except TimeoutError:
        raise HTTPException(408, f"No part of the body arrived for {_SILENCE_SECONDS} seconds.") from None


def _is_gzipped(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip"):
        raise HTTPException(415, "Content-Encoding must be gzip or absent.")
    return encoding == "gzip"


def _decompress(body: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
            plain = stream.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}") from None
    _check_size(len(plain))
    return plain


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over {MAX_BODY_BYTES // 2**20} MiB after decompression.")


def _busy() -> HTTPException:
    return HTTPException(429, "The collector is busy. Nothing was stored: send it again.", {"Retry-After": "1"})
