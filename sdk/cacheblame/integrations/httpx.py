"""The hook for SDKs that send through httpx2 or httpx: a tap on the transport, which sees the wire as it is."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import httpx2

from cacheblame.hooks.delivery import begin
from cacheblame.hooks.recording import Recording
from cacheblame.hooks.settings import Options
from cacheblame.transport.outcomes import capture_internal_errors


class WatchedClient:
    """Base of a second face for an HTTP client: it shares the client's pool, cookies and state, and taps its calls.

    The client itself is untouched, so other code that uses it is not watched. The SDKs check an HTTP client's class
    and whether its `send` is the stock one, which rules out a plain wrapper.
    """

    __slots__ = ()
    _cacheblame: tuple[Any, Options]

    def __getattr__(self, name: str) -> Any:
        """What a subclass keeps in slots is not in the shared `__dict__`."""
        return getattr(object.__getattribute__(self, "_cacheblame")[0], name)

    def __del__(self) -> None:
        """The pool is the original's to close."""


def watched_client(http: Any, settings: Options) -> Any:
    original = http._cacheblame[0] if isinstance(http, WatchedClient) else http
    face: Any = object.__new__(_face_type(original.__class__))
    face.__dict__ = original.__dict__
    face._cacheblame = (original, settings)
    return face


@cache
def _face_type(client_type: Any) -> type:
    def transport_for_url(face: WatchedClient, url: Any) -> _Tap:
        original, settings = face._cacheblame
        return _Tap(original._transport_for_url(url), settings)

    members = {"__slots__": ("_cacheblame",), "_transport_for_url": transport_for_url}
    return type(client_type.__name__, (WatchedClient, client_type), members)


@contextmanager
def watching_every_client(settings: Options) -> Iterator[None]:
    with ExitStack() as stack:
        for client_type in (httpx2.Client, httpx2.AsyncClient):
            stock: Any = client_type._transport_for_url
            stack.callback(setattr, client_type, "_transport_for_url", stock)
            client_type._transport_for_url = lambda *call, stock=stock: _Tap(stock(*call), settings)  # type: ignore[method-assign, assignment]
        yield


class _Tap:
    """Stands in for a transport, for one request."""

    def __init__(self, transport: Any, settings: Options) -> None:
        self._transport: Any = transport._transport if isinstance(transport, _Tap) else transport
        self._settings = settings

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        recording = self._begin(request)
        return _tapped(self._transport.handle_request(request), recording)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        recording = self._begin(request)
        return _tapped(await self._transport.handle_async_request(request), recording)

    def _begin(self, request: httpx2.Request) -> Recording | None:
        # Joining one piece copies nothing. A body that is an iterator is no JSON call, and not ours to consume.
        if request.method != "POST" or type(request.stream).__name__ != "ByteStream":
            return None
        return begin(self._settings, str(request.url), lambda: b"".join(request.stream), request.headers)  # type: ignore[arg-type]


def _tapped(response: httpx2.Response, recording: Recording | None) -> httpx2.Response:
    if not recording:
        return response
    with capture_internal_errors:
        status, headers = response.status_code, response.headers
        if response.is_closed:  # a mock or caching transport has read it already
            if recording.answer(status, headers):
                recording.chunks.append(response.content)
                recording.finish()
        elif recording.answer(status, headers, encoding=headers.get("content-encoding", "")):
            stream: Any = response.stream
            response.stream = _tee_type(stream.__class__)(stream, recording)
            recording.follow(response.stream, streamed="stream" in headers.get("content-type", ""))
    return response


class _Tee:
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
    return type("Tee", (_Tee, *bases), {})
