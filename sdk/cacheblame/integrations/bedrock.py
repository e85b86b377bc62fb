"""boto3's Bedrock runtime client, watched through botocore's events."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from cacheblame.client import client
from cacheblame.integrations.base import is_instance
from cacheblame.options import Options


def accepts(sdk_client: Any) -> bool:
    is_async = is_instance(sdk_client, "aiobotocore.client", "AioBaseClient")
    return is_instance(sdk_client, "botocore.client", "BaseClient") and not is_async


def watch(sdk_client: Any, options: Options) -> Any:
    if (service := sdk_client.meta.service_model.service_name) != "bedrock-runtime":
        raise TypeError(f'watch() takes boto3.client("bedrock-runtime"), not a client of {service}')
    events = sdk_client.meta.events  # each client has its own, so the session's other clients stay unwatched
    for event, handler in (("request-created", partial(_before_attempt, options)), ("after-call", _after_call)):
        events.unregister(f"{event}.bedrock-runtime", unique_id=f"cacheblame-{event}")
        events.register(f"{event}.bedrock-runtime", handler, unique_id=f"cacheblame-{event}")
    return sdk_client


def _before_attempt(options: Options, request: Any, **_: Any) -> None:
    headers = dict(request.headers.items())  # copied, because botocore is about to turn them into bytes
    request.context["cacheblame"] = client.start_recording(
        options, request.url, lambda: _content(request.data), headers
    )


def _content(body: Any) -> bytes:
    """The bytes of a request's body, which for InvokeModel may be a file."""
    if not hasattr(body, "read"):
        return body.encode() if isinstance(body, str) else bytes(body)
    start = body.tell()
    try:
        return _content(body.read())
    finally:
        body.seek(start)


def _after_call(http_response: Any, model: Any, context: dict[str, Any], **_: Any) -> None:
    with client.capture_internal_errors:
        recording = context.pop("cacheblame", None)
        if not (recording and recording.start_response(http_response.status_code, http_response.headers)):
            return
        if model.has_event_stream_output or model.has_streaming_output:
            raw = http_response.raw
            raw.__class__ = _tee_type(raw.__class__)
            raw._cacheblame = recording
            recording.follow(raw, streamed=model.has_event_stream_output)
        else:
            recording.chunks.append(http_response.content)
            recording.finish()


@cache
def _tee_type(response_type: Any) -> type:
    """A subclass of urllib3's response that keeps what the application reads from the result's `body` or `stream`."""

    def read(raw: Any, *args: Any, **kwargs: Any) -> Any:
        data = response_type.read(raw, *args, **kwargs)
        raw._cacheblame.chunks.append(data or b"")
        if raw.closed:
            raw._cacheblame.finish()
        return data

    def read_chunked(raw: Any, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        try:
            for chunk in response_type.read_chunked(raw, *args, **kwargs):
                raw._cacheblame.chunks.append(chunk)
                yield chunk
        finally:
            raw._cacheblame.finish()

    def close(raw: Any) -> None:
        raw._cacheblame.finish()
        response_type.close(raw)

    members: dict[str, Any] = {"read": read, "read_chunked": read_chunked, "close": close}
    return type(response_type.__name__, (response_type,), members)
