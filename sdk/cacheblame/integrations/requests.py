"""requests, at the public `Session.send`."""

from types import ModuleType
from typing import Any

from cacheblame.client import client
from cacheblame.integrations.base import body_bytes
from cacheblame.integrations.patching import Method, wrap
from cacheblame.integrations.urllib3 import record_response

MODULES: tuple[str, ...] = ("requests",)


def instrument(module: ModuleType) -> None:
    wrap(module.Session, "send", _recording_send)


def _recording_send(send: Method) -> Method:
    def wrapper(session: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        recording = None
        if getattr(request, "method", None) == "POST":
            recording = client.start_recording(None, request.url, lambda: body_bytes(request.body), request.headers)
        if not recording:
            return send(session, request, *args, **kwargs)
        with recording:
            response = send(session, request, *args, **kwargs)
        record_response(recording, response, is_read=not kwargs.get("stream", session.stream))
        return response

    return wrapper
