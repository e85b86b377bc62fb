"""google-genai, which sends through httpx2, aiohttp if that is installed, or requests for mutual TLS."""

import copy
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cacheblame.capture.recording import Recording
from cacheblame.capture.records import plain_headers
from cacheblame.client import client
from cacheblame.integrations.base import is_instance
from cacheblame.integrations.httpx import client_proxy
from cacheblame.options import Options
from cacheblame.providers.routes import is_model_call


def accepts(sdk_client: Any) -> bool:
    return any(is_instance(sdk_client, "google.genai.client", name) for name in ("Client", "AsyncClient"))


def watch(sdk_client: Any, options: Options) -> Any:
    api = sdk_client._api_client
    for name in ("_httpx_client", "_async_httpx_client"):
        if http := getattr(api, name):
            setattr(api, name, client_proxy(http, options))
    if not hasattr(api, "_cacheblame"):
        api.__class__ = _watched_type(api.__class__)
    api._cacheblame = options
    return sdk_client


@cache
def _watched_type(api_type: Any) -> type:
    """A subclass of the SDK's API client that records the calls which do not go through httpx2."""

    def request_once(api: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        recording = None
        with client.capture_internal_errors:
            if api._use_google_auth_sync() and request.data:
                recording = client.start_recording(
                    api._cacheblame, request.url, lambda: _encoded(request), request.headers
                )
        with _sending(recording):
            response = api_type._request_once(api, request, *args, **kwargs)
        return _recorded(response, recording)

    async def async_request_once(api: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        recording = None
        with client.capture_internal_errors:
            if api._use_aiohttp() and request.data and is_model_call(request.url):
                request = copy.copy(request)
                request.data = _encoded(request)  # here the SDK takes bytes as they are, so it is encoded only once
                recording = client.start_recording(api._cacheblame, request.url, lambda: request.data, request.headers)
        with _sending(recording):
            response = await api_type._async_request_once(api, request, *args, **kwargs)
        return _recorded(response, recording)

    members = {"_request_once": request_once, "_async_request_once": async_request_once}
    return type(api_type.__name__, (api_type,), members)


@contextmanager
def _sending(recording: Recording | None) -> Iterator[None]:
    """At this level an error status arrives as an exception with that `code`."""
    try:
        yield
    except BaseException as error:
        if recording and isinstance(status := getattr(error, "code", None), int):
            recording.start_response(status, {})
        elif recording:
            recording.fail(error)
        raise


def _encoded(request: Any) -> bytes:
    """As the SDK does it."""
    return json.dumps(request.data).encode()


def _recorded(response: Any, recording: Recording | None) -> Any:
    """The SDK has raised by now if the call failed."""
    if not recording:
        return response
    with client.capture_internal_errors:
        recording.start_response(200, plain_headers(response.headers))
        if isinstance(response.response_stream, list):
            recording.keep("".join(response.response_stream).encode())
            recording.finish()
        else:
            response.__class__ = _tee_type(response.__class__)
            response._cacheblame = recording
            recording.follow(response)
    return response


@cache
def _tee_type(response_type: Any) -> type:
    def events(response: Any) -> Iterator[str]:
        try:
            for event in response_type._iter_response_stream(response):
                response._cacheblame.keep(_as_sse(event))
                yield event
        finally:
            response._cacheblame.finish()

    async def async_events(response: Any) -> AsyncIterator[str]:
        try:
            async for event in response_type._aiter_response_stream(response):
                response._cacheblame.keep(_as_sse(event))
                yield event
        finally:
            response._cacheblame.finish()

    members = {"_iter_response_stream": events, "_aiter_response_stream": async_events}
    return type(response_type.__name__, (response_type,), members)


def _as_sse(event: str) -> bytes:
    return b"data: %b\n\n" % event.replace("\n", " ").encode(errors="replace")
