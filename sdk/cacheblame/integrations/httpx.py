"""Records the calls of an httpx2 or httpx client at its transport, where the bytes are those on the wire."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import httpx2

from cacheblame.capture.recording import Recording
from cacheblame.client import client
from cacheblame.options import Options


class ClientProxy:
    """Stands in for an HTTP client. It shares the client's pool, cookies and state, and records its model calls.

    The client itself is untouched, so other code that uses it is not watched. Each proxy is of a subclass of its
    client's class, because the SDKs check the class and whether its `send` method is the original one.
    """

    __slots__ = ()
    _cacheblame: tuple[Any, Options]

    def __getattr__(self, name: str) -> Any:
        """Reads from the client what it keeps in slots, since those are not in the shared `__dict__`."""
        return getattr(object.__getattribute__(self, "_cacheblame")[0], name)

    def __del__(self) -> None:
        """Leaves the connection pool open, because it belongs to the client."""


def client_proxy(http: Any, options: Options) -> Any:
    original = http._cacheblame[0] if isinstance(http, ClientProxy) else http
    proxy: Any = object.__new__(_proxy_type(original.__class__))
    proxy.__dict__ = original.__dict__
    proxy._cacheblame = (original, options)
    return proxy


@cache
def _proxy_type(client_type: Any) -> type:
    def transport_for_url(proxy: ClientProxy, url: Any) -> _RecordingTransport:
        original, options = proxy._cacheblame
        return _RecordingTransport(original._transport_for_url(url), options)

    members = {"__slots__": ("_cacheblame",), "_transport_for_url": transport_for_url}
    return type(client_type.__name__, (ClientProxy, client_type), members)


@contextmanager
def watching_every_client(options: Options) -> Iterator[None]:
    with ExitStack() as stack:
        for client_type in (httpx2.Client, httpx2.AsyncClient):
            stock: Any = client_type._transport_for_url
            stack.callback(setattr, client_type, "_transport_for_url", stock)
            client_type._transport_for_url = lambda *call, stock=stock: _RecordingTransport(stock(*call), options)  # type: ignore[method-assign, assignment]
        yield


class _RecordingTransport:
    """Wraps a transport for the length of one request."""

    def __init__(self, transport: Any, options: Options) -> None:
        self._transport: Any = transport._transport if isinstance(transport, _RecordingTransport) else transport
        self._options = options

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        recording = self._start_recording(request)
        return _recorded(self._transport.handle_request(request), recording)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        recording = self._start_recording(request)
        return _recorded(await self._transport.handle_async_request(request), recording)

    def _start_recording(self, request: httpx2.Request) -> Recording | None:
        # Joining one piece copies nothing. A body that is an iterator is no JSON call, and not ours to consume.
        if request.method != "POST" or type(request.stream).__name__ != "ByteStream":
            return None
        body: Any = request.stream
        return client.start_recording(self._options, str(request.url), lambda: b"".join(body), request.headers)


def _recorded(response: httpx2.Response, recording: Recording | None) -> httpx2.Response:
    if not recording:
        return response
    with client.capture_internal_errors:
        status, headers = response.status_code, response.headers
        if response.is_closed:  # a mock or caching transport has read it already
            if recording.start_response(status, headers):
                recording.chunks.append(response.content)
                recording.finish()
        elif recording.start_response(status, headers, encoding=headers.get("content-encoding", "")):
            stream: Any = response.stream
            response.stream = _tee_type(stream.__class__)(stream, recording)
            recording.follow(response.stream, streamed="stream" in headers.get("content-type", ""))
    return response


class _TeeStream:
    def __init__(self, stream: Any, recording: Recording) -> None:
        self._stream = stream
        self._recording = recording

    def __iter__(self) -> Iterator[bytes]:
        keep = self._recording.chunks.append
        for chunk in self._stream:
            keep(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        keep = self._recording.chunks.append
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                keep(chunk)
                yield chunk
        finally:
            if close := getattr(chunks, "aclose", None):  # now, as httpx2 would, and not when it is collected
                await close()

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._recording.finish()

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._recording.finish()


@cache
def _tee_type(stream_type: Any) -> Any:
    """httpx2 and httpx each accept only streams that derive from their own base classes."""
    bases = [base for base in stream_type.__mro__ if base.__name__ in ("SyncByteStream", "AsyncByteStream")]
    return type("Tee", (_TeeStream, *bases), {})
