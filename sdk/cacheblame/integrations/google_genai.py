"""The hook for google-genai, which sends through httpx2, aiohttp if that is installed, or requests for mutual TLS."""

import copy
import json
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from cacheblame.hooks.delivery import begin
from cacheblame.hooks.recording import Recording
from cacheblame.hooks.settings import Options
from cacheblame.integrations.httpx import watched_client
from cacheblame.providers.endpoints import is_model_call
from cacheblame.transport.outcomes import capture_internal_errors


def watch_gemini(client: Any, settings: Options) -> None:
    api = client._api_client
    for name in ("_httpx_client", "_async_httpx_client"):
        if http := getattr(api, name):
            setattr(api, name, watched_client(http, settings))
    if not hasattr(api, "_cacheblame"):
        api.__class__ = _watched_type(api.__class__)
    api._cacheblame = settings


@cache
def _watched_type(api_type: Any) -> type:
    """Taps the calls that do not go through httpx2, just above the SDK's choice of library."""

    def request_once(api: Any, request: Any, *args: Any, **options: Any) -> Any:
        recording = None
        with capture_internal_errors:
            if api._use_google_auth_sync() and request.data:
                recording = begin(api._cacheblame, request.url, lambda: _encoded(request), request.headers)
        return _tapped(api_type._request_once(api, request, *args, **options), recording)

    async def async_request_once(api: Any, request: Any, *args: Any, **options: Any) -> Any:
        recording = None
        with capture_internal_errors:
            if api._use_aiohttp() and request.data and is_model_call(request.url):
                request = copy.copy(request)
                request.data = _encoded(request)  # here the SDK takes bytes as they are, so it is encoded only once
                recording = begin(api._cacheblame, request.url, lambda: request.data, request.headers)
        return _tapped(await api_type._async_request_once(api, request, *args, **options), recording)

    members = {"_request_once": request_once, "_async_request_once": async_request_once}
    return type(api_type.__name__, (api_type,), members)


def _encoded(request: Any) -> bytes:
    """As the SDK does it."""
    return json.dumps(request.data).encode()


def _tapped(response: Any, recording: Recording | None) -> Any:
    """The SDK has raised by now if the call failed."""
    if not recording:
        return response
    with capture_internal_errors:
        recording.answer(200, dict(response.headers))
        if isinstance(response.response_stream, list):
            recording.chunks += map(str.encode, response.response_stream)
            recording.finish()
        else:
            response.__class__ = _tee_type(response.__class__)
            response._cacheblame = recording
            recording.follow(response, streamed=True)
    return response


@cache
def _tee_type(response_type: Any) -> type:
    def events(response: Any) -> Iterator[str]:
        try:
            for event in response_type._iter_response_stream(response):
                response._cacheblame.chunks.append(_as_sse(event))
                yield event
        finally:
            response._cacheblame.finish()

    async def async_events(response: Any) -> AsyncIterator[str]:
        try:
            async for event in response_type._aiter_response_stream(response):
                response._cacheblame.chunks.append(_as_sse(event))
                yield event
        finally:
            response._cacheblame.finish()

    members = {"_iter_response_stream": events, "_aiter_response_stream": async_events}
    return type(response_type.__name__, (response_type,), members)


def _as_sse(event: str) -> bytes:
    return b"data: %b\n\n" % event.replace("\n", " ").encode(errors="replace")
