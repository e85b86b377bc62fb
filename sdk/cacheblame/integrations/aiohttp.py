"""aiohttp, at the public `ClientRequest.send` and `ClientResponse.start`, which every attempt passes through."""

from types import ModuleType
from typing import Any

from cacheblame.capture.recording import Recording
from cacheblame.client import client
from cacheblame.integrations.base import UnsupportedError, body_bytes
from cacheblame.integrations.patching import Method, wrap

MODULES: tuple[str, ...] = ("aiohttp",)


def instrument(module: ModuleType) -> None:
    if _payload_bytes(module.BytesPayload(b"{}")) != b"{}":
        raise UnsupportedError("A request's body cannot be read.")
    wrap(module.ClientRequest, "send", _recording_send)
    wrap(module.ClientResponse, "start", _recording_start)


def _payload_bytes(payload: Any) -> bytes:
    """aiohttp's public ways to read a payload copy it, and are missing from older versions."""
    return body_bytes(getattr(payload, "_value", payload))


def _recording_send(send: Method) -> Method:
    async def wrapper(request: Any, *args: Any, **kwargs: Any) -> Any:
        recording = None
        if request.method == "POST":
            # aiohttp compresses a body only as it writes it, so the header would not describe these bytes.
            headers = {} if request.compress else request.headers
            recording = client.start_recording(None, str(request.url), lambda: _payload_bytes(request.body), headers)
        if not recording:
            return await send(request, *args, **kwargs)
        with recording:
            response = await send(request, *args, **kwargs)
        response._cacheblame = recording
        return response

    return wrapper


def _recording_start(start: Method) -> Method:
    async def wrapper(response: Any, *args: Any, **kwargs: Any) -> Any:
        if not (recording := vars(response).pop("_cacheblame", None)):
            return await start(response, *args, **kwargs)
        with recording:
            started = await start(response, *args, **kwargs)
        with client.capture_internal_errors:
            if recording.start_response(response.status, response.headers):
                response.content = _TeeReader(response.content, recording)
                recording.follow(response.content)
        return started

    return wrapper


def _keeping(name: str) -> Method:
    async def read(tee: "_TeeReader", *args: Any, **kwargs: Any) -> Any:
        return tee.kept(await getattr(tee.reader, name)(*args, **kwargs))

    return read


def _iterating(name: str) -> Method:
    """The reader's own iterator, which then calls the tee's methods in place of the reader's."""
    return lambda tee, *args, **kwargs: getattr(type(tee.reader), name)(tee, *args, **kwargs)


class _TeeReader:
    """Stands in for a response's `StreamReader`, and keeps what the application reads from it."""

    def __init__(self, reader: Any, recording: Recording) -> None:
        self.reader, self._recording = reader, recording

    def __getattr__(self, name: str) -> Any:
        return getattr(self.reader, name)

    __class__: Any = property(lambda tee: type(tee.reader))  # for isinstance
    read, readany, readchunk = map(_keeping, ("read", "readany", "readchunk"))
    readline, readuntil, readexactly = map(_keeping, ("readline", "readuntil", "readexactly"))
    __aiter__, iter_any = map(_iterating, ("__aiter__", "iter_any"))
    iter_chunked, iter_chunks = map(_iterating, ("iter_chunked", "iter_chunks"))

    def read_nowait(self, *args: Any) -> Any:
        return self.kept(self.reader.read_nowait(*args))

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """The response calls this when it is closed or released."""
        self._recording.finish()
        self.reader.set_exception(*args, **kwargs)

    def kept(self, result: Any) -> Any:
        self._recording.keep(result[0] if isinstance(result, tuple) else result)
        if self.reader.at_eof():
            self._recording.finish()
        return result
