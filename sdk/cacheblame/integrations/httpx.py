"""httpx2 and httpx, at the transport that a client picks for a request, where the bytes are those on the wire.

That is the private method `_transport_for_url`, because the public seams will not do: the openai SDK reads responses
differently once `Client.send` is replaced, and wrapping `HTTPTransport` would miss every other transport.
"""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from cacheblame.capture.recording import Recording
from cacheblame.client import client
from cacheblame.integrations.base import UnsupportedError
from cacheblame.integrations.patching import Method, wrap
from cacheblame.options import Options
from cacheblame.providers.routes import is_model_call

if TYPE_CHECKING:
    from httpx2 import Request, Response

MODULES: tuple[str, ...] = ("httpx", "httpx2")


def instrument(module: ModuleType) -> None:
    for client_type in (module.Client, module.AsyncClient):
        wrap(client_type, "_transport_for_url", _picking_a_recorder)


def _picking_a_recorder(transport_for_url: Method) -> Method:
    def wrapper(http: Any, url: Any) -> Any:
        transport = transport_for_url(http, url)
        return _RecordingTransport(transport, None) if client.instrumented and is_model_call(str(url)) else transport

    return wrapper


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
    if not hasattr(original, "_transport_for_url"):
        raise UnsupportedError("Its HTTP client picks transports in an unknown way.")
    if "send" in vars(original):
        raise UnsupportedError("The `send` of its HTTP client has been replaced. cacheblame.instrument() can see it.")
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


class _RecordingTransport:
    """Wraps a transport for the length of one request."""

    def __init__(self, transport: Any, options: Options | None) -> None:
        self._transport: Any = transport._transport if isinstance(transport, _RecordingTransport) else transport
        self._options = options

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def handle_request(self, request: "Request") -> Any:
        if not (recording := self._start_recording(request)):
            return self._transport.handle_request(request)
        with recording:
            response = self._transport.handle_request(request)
        return _recorded(response, recording)

    async def handle_async_request(self, request: "Request") -> Any:
        if not (recording := self._start_recording(request)):
            return await self._transport.handle_async_request(request)
        with recording:
            response = await self._transport.handle_async_request(request)
        return _recorded(response, recording)

    def _start_recording(self, request: "Request") -> Recording | None:
        # Joining one piece copies nothing. A body that is an iterator is no JSON call, and not ours to consume.
        if request.method != "POST" or type(request.stream).__name__ != "ByteStream":
            return None
        body: Any = request.stream
        return client.start_recording(self._options, str(request.url), lambda: b"".join(body), request.headers)


def _recorded(response: "Response", recording: Recording) -> "Response":
    with client.capture_internal_errors:
        if not recording.start_response(response.status_code, response.headers):
            return response
        if response.is_closed:  # a mock or caching transport has read it already
            recording.keep(response.content)
            recording.finish()
        else:
            stream: Any = response.stream
            response.stream = _tee_type(stream.__class__)(stream, recording)
            recording.follow(response.stream)
    return response


class _TeeStream:
    def __init__(self, stream: Any, recording: Recording) -> None:
        self._stream = stream
        self._recording = recording

    def __iter__(self) -> Iterator[bytes]:
        keep = self._recording.keep
        try:
            for chunk in self._stream:
                keep(chunk)
                yield chunk
        finally:  # httpx does not close a response whose stream breaks
            self._recording.finish()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        keep = self._recording.keep
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                keep(chunk)
                yield chunk
        finally:
            self._recording.finish()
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
