"""Takes in request bodies with bounded memory, whatever is sent and however many send at once."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from cacheblame.parsing.json_limits import has_more_values
from cacheblame.zstd import zstd
from cacheblame_collector.batcher import Batcher
from cacheblame_collector.db.store import Store
from cacheblame_collector.ingest.limits import MAX_BODY_BYTES, MAX_VALUES
from cacheblame_collector.ingest.snapshots import Batch, commit_together
from cacheblame_collector.monitoring.waits import Waits

_MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
_MAX_AT_WORK = 4  # more would only queue for the writer, in threads that queries need
_TURN_SECONDS = 5
_SMALL_BYTES = 2**16
_MAX_WAITING_RECORDS = 10_000  # in small POSTs. It bounds their memory, and the size of a shared commit
_COMMIT_PACE_SECONDS = 0.015
_SILENCE_SECONDS = 30
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 23}  # 8 MiB, as HTTP prescribes


class Intake:
    """Used from the event loop alone, except for `commits`."""

    def __init__(self, store: Store) -> None:
        self.commits = Batcher("Commits", partial(commit_together, store), _COMMIT_PACE_SECONDS)
        self.waits = Waits()
        self._held_bytes = self._waiting_records = 0
        self._turns = asyncio.Semaphore(_MAX_AT_WORK)
        # SQLite has one writer, for which small POSTs should not have to queue behind several large ones.
        self._large_commits = asyncio.Semaphore(1 if store.path else _MAX_AT_WORK)

    @asynccontextmanager
    async def admit(self, request: Request, *, shares_commit: bool = False) -> AsyncIterator[bytes]:
        """The decompressed body, and a turn to work on it. A small one that goes to `store` needs no turn."""
        encoding = _encoding(request)
        async with AsyncExitStack() as held:
            sent = await self._receive(request, held)
            held.enter_context(self.waits.timing(request.state.guard_seconds))
            body = _decompress(sent, encoding, _SMALL_BYTES) if encoding and len(sent) <= _SMALL_BYTES else sent
            if len(body) > _SMALL_BYTES or not shares_commit:
                await held.enter_async_context(self._turn())
            elif self._waiting_records > _MAX_WAITING_RECORDS:
                raise _busy()
            if encoding and len(body) > _SMALL_BYTES:
                body = await run_in_threadpool(_decompress, sent, encoding, MAX_BODY_BYTES)
                _check_size(len(body))
            self._hold(len(body) if encoding else 0, held)
            if len(body) > MAX_VALUES and await run_in_threadpool(has_more_values, body, MAX_VALUES):
                raise HTTPException(413, f"The body holds more than {MAX_VALUES:,} JSON values.")
            yield body

    async def store(self, batch: Batch, body: bytes, read: Callable[[Batch, bytes], None]) -> None:
        """Reads an admitted body into the batch, and commits it. Small ones share their commit."""
        if len(body) <= _SMALL_BYTES:
            read(batch, body)  # handing it to a thread would take longer
            self._waiting_records += (count := sum(map(len, batch.records.values())))
            try:
                await self.commits.run(batch)
            finally:
                self._waiting_records -= count
        else:
            await run_in_threadpool(read, batch, body)
            async with self._large_commits:
                await run_in_threadpool(batch.commit)

    async def _receive(self, request: Request, held: AsyncExitStack) -> bytes:
        _check_size(int(request.headers.get("content-length", 0)))
        received, chunks = io.BytesIO(), request.stream()
        held.callback(lambda: self._release(received.tell()))
        while chunk := await _next_chunk(chunks):
            received.write(chunk)
            self._held_bytes += len(chunk)
            self._check_room()
            _check_size(received.tell())
        return received.getvalue()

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

    def _hold(self, size: int, held: AsyncExitStack) -> None:
        self._held_bytes += size
        held.callback(self._release, size)
        self._check_room()

    def _release(self, size: int) -> None:
        self._held_bytes -= size

    def _check_room(self) -> None:
        if self._held_bytes > _MAX_HELD_BYTES:
            raise _busy()


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(_SILENCE_SECONDS):
            return await anext(chunks, b"")
    except TimeoutError:
        raise HTTPException(408, f"No part of the body arrived for {_SILENCE_SECONDS} seconds.") from None


def _encoding(request: Request) -> str:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "zstd"):
        raise HTTPException(415, "Content-Encoding must be gzip, zstd or absent.")
    return "" if encoding == "identity" else encoding


def _decompress(body: bytes, encoding: str, most: int) -> bytes:
    """Gives one byte more than `most` if there is more."""
    sent = io.BytesIO(body)
    try:
        with (
            gzip.GzipFile(fileobj=sent) if encoding == "gzip" else zstd.ZstdFile(sent, options=_ZSTD_OPTIONS) as stream
        ):
            return stream.read(most + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise HTTPException(400, f"The body is not valid {encoding}: {error}") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over {MAX_BODY_BYTES // 2**20} MiB after decompression.")


def _busy() -> HTTPException:
    return HTTPException(429, "The collector is busy. Nothing was stored: send it again.", {"Retry-After": "1"})
