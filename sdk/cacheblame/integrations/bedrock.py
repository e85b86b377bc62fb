"""botocore: one Bedrock client through its public events, or every client at the session that sends for it."""

from functools import partial
from types import ModuleType
from typing import Any

from cacheblame.client import client
from cacheblame.integrations.base import body_bytes, is_instance
from cacheblame.integrations.urllib3 import record_response, wrap_send
from cacheblame.options import Options

MODULES: tuple[str, ...] = ("botocore.httpsession",)


def accepts(sdk_client: Any) -> bool:
    is_async = is_instance(sdk_client, "aiobotocore.client", "AioBaseClient")
    return is_instance(sdk_client, "botocore.client", "BaseClient") and not is_async


def watch(sdk_client: Any, options: Options) -> Any:
    if (service := sdk_client.meta.service_model.service_name) != "bedrock-runtime":
        raise TypeError(f'watch() takes boto3.client("bedrock-runtime"), not a client of {service}')
    events = sdk_client.meta.events  # each client has its own, so the session's other clients stay unwatched
    handlers = {
        "request-created": partial(_before_attempt, options),
        "response-received": _after_attempt,
        "after-call": _after_call,
    }
    for event, handler in handlers.items():
        events.unregister(f"{event}.bedrock-runtime", unique_id=f"cacheblame-{event}")
        events.register(f"{event}.bedrock-runtime", handler, unique_id=f"cacheblame-{event}")
    return sdk_client


def instrument(module: ModuleType) -> None:
    wrap_send(module.URLLib3Session, is_streamed=lambda _, request, __: request.stream_output)


def _before_attempt(options: Options, request: Any, **_: Any) -> None:
    request.context["cacheblame"] = client.start_recording(
        options, request.url, lambda: body_bytes(request.data), request.headers
    )


def _after_attempt(context: dict[str, Any], response_dict: Any, exception: Exception | None, **_: Any) -> None:
    with client.capture_internal_errors:
        if not (recording := context.get("cacheblame")):
            return
        if not response_dict:
            recording.fail(exception)
        elif response_dict["status_code"] >= 300:
            recording.start_response(response_dict["status_code"], {})


def _after_call(http_response: Any, model: Any, context: dict[str, Any], **_: Any) -> None:
    if recording := context.pop("cacheblame", None):
        is_stream = model.has_event_stream_output or model.has_streaming_output
        record_response(recording, http_response, is_read=not is_stream)
