"""What requests and botocore have in common: a session's `send`, and a urllib3 response for a stream."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from cacheblame.capture.recording import Recording
from cacheblame.client import client
from cacheblame.integrations.base import body_bytes
from cacheblame.integrations.patching import Method, wrap


def wrap_send(session_type: type, is_streamed: Callable[[Any, Any, dict[str, Any]], bool]) -> None:
    """`is_streamed` takes the session, the request and the keyword arguments of `send`."""

    def recording_send(send: Method) -> Method:
        def wrapper(session: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            recording = None
            if getattr(request, "method", None) == "POST":
                recording = client.start_recording(None, request.url, lambda: body_bytes(request.body), request.headers)
            if not recording:
                return send(session, request, *args, **kwargs)
            with recording:
                response = send(session, request, *args, **kwargs)
            record_response(recording, response, is_read=not is_streamed(session, request, kwargs))
            return response

        return wrapper

    wrap(session_type, "send", recording_send)


def record_response(recording: Recording, response: Any, *, is_read: bool) -> None:
    """`response` is that of requests or of botocore. `is_read` says that it holds its whole body already."""
    with client.capture_internal_errors:
        if not recording.start_response(response.status_code, response.headers):
            return
        if is_read or not hasattr(response.raw, "read_chunked"):  # a mock's body is in memory, and is safe to read
            recording.keep(response.content)
            recording.finish()
        else:
            response.raw.__class__ = _tee_type(response.raw.__class__)
            response.raw._cacheblame = recording
            recording.follow(response.raw)


@cache
def _tee_type(response_type: Any) -> type:
    def read(raw: Any, *args: Any, **kwargs: Any) -> Any:
        data = response_type.read(raw, *args, **kwargs)
        raw._cacheblame.keep(data or b"")
        if raw.closed and not getattr(raw, "_decoded_buffer", None):
            raw._cacheblame.finish()
        return data

    def read_chunked(raw: Any, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        try:
            for chunk in response_type.read_chunked(raw, *args, **kwargs):
                raw._cacheblame.keep(chunk)
                yield chunk
        finally:
            raw._cacheblame.finish()

    def close(raw: Any) -> None:
        raw._cacheblame.finish()
        response_type.close(raw)

    members: dict[str, Any] = {"read": read, "read_chunked": read_chunked, "close": close}
    return type(response_type.__name__, (response_type,), members)
