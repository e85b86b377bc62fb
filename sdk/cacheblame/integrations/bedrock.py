"""The hook for boto3's Bedrock runtime client, through botocore's events."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from cacheblame.hooks.delivery import begin
from cacheblame.hooks.settings import Options
from cacheblame.transport.outcomes import capture_internal_errors


def watch_bedrock(client: Any, settings: Options) -> None:
    events = client.meta.events  # the client's own copy of its session's
    for event, handler in (("request-created", partial(_before_attempt, settings)), ("after-call", _after_call)):
        events.unregister(f"{event}.bedrock-runtime", unique_id=f"cacheblame-{event}")
        events.register(f"{event}.bedrock-runtime", handler, unique_id=f"cacheblame-{event}")


def _before_attempt(settings: Options, request: Any, **_: Any) -> None:
    headers = dict(request.headers.items())  # botocore is about to turn its own into bytes
    request.context["cacheblame"] = begin(settings, request.url, lambda: _content(request.data), headers)


def _content(body: Any) -> bytes:
    """InvokeModel also takes a file."""
    if not hasattr(body, "read"):
        return body.encode() if isinstance(body, str) else bytes(body)
    start = body.tell()
    try:
        return _content(body.read())
    finally:
        body.seek(start)


def _after_call(http_response: Any, model: Any, context: dict[str, Any], **_: Any) -> None:
    with capture_internal_errors:
        recording = context.pop("cacheblame", None)
        if not (recording and recording.answer(http_response.status_code, http_response.headers)):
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
    """For urllib3's response, which the application reads through the result's `body` or `stream`."""

    def read(raw: Any, *args: Any, **options: Any) -> Any:
        data = response_type.read(raw, *args, **options)
        raw._cacheblame.chunks.append(data or b"")
        if raw.closed:
            raw._cacheblame.finish()
        return data

    def read_chunked(raw: Any, *args: Any, **options: Any) -> Iterator[bytes]:
        try:
            for chunk in response_type.read_chunked(raw, *args, **options):
                raw._cacheblame.chunks.append(chunk)
                yield chunk
        finally:
            raw._cacheblame.finish()

    def close(raw: Any) -> None:
        raw._cacheblame.finish()
        response_type.close(raw)

    members: dict[str, Any] = {"read": read, "read_chunked": read_chunked, "close": close}
    return type(response_type.__name__, (response_type,), members)
