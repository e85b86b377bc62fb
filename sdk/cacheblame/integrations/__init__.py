"""One module for each library whose model calls the hook can see."""

from types import ModuleType
from typing import Any

from cacheblame.client import client
from cacheblame.integrations import aiohttp, anthropic_openai, bedrock, google_genai, httpx, requests
from cacheblame.integrations.base import HttpIntegration, SdkIntegration, UnsupportedError
from cacheblame.integrations.handoffs import follow_handoffs
from cacheblame.integrations.litellm_sdk import warn_of_ignored_clients
from cacheblame.integrations.patching import when_imported
from cacheblame.options import Options

_SDKS: tuple[SdkIntegration, ...] = (anthropic_openai, google_genai, bedrock)
_HTTP_LIBRARIES: tuple[HttpIntegration, ...] = (httpx, aiohttp, requests, bedrock)
_BY_MODULE = {name: integration for integration in _HTTP_LIBRARIES for name in integration.MODULES}


def watch_client(sdk_client: Any, options: Options) -> Any:
    """Raises `TypeError` if it is no supported SDK's client."""
    if not (integration := next((each for each in _SDKS if each.accepts(sdk_client)), None)):
        kind = sdk_client if isinstance(sdk_client, type) else type(sdk_client)
        raise TypeError(
            "watch() takes a client of anthropic, openai, google-genai or boto3's bedrock-runtime, "
            f"not {'the class' if kind is sdk_client else 'a'} {kind.__module__}.{kind.__qualname__}. "
            "For a framework or any other client, call cacheblame.instrument() instead."
        )
    client.activate(options)
    follow_handoffs()
    warn_of_ignored_clients()
    try:
        return integration.watch(sdk_client, options)
    except (UnsupportedError, AttributeError) as error:
        client.report_problem("unsupported_sdk", f"{type(sdk_client).__name__}: {error}")
        return sdk_client


def patch_http_libraries() -> None:
    """The patches stay, and record nothing while `client.instrumented` is None."""
    follow_handoffs()
    for name in _BY_MODULE:
        when_imported(name, _patch)


def _patch(module: ModuleType) -> None:
    with client.capture_internal_errors:
        try:
            _BY_MODULE[module.__name__].instrument(module)
        except (UnsupportedError, AttributeError) as error:
            client.report_problem("unsupported_sdk", f"{module.__name__} {getattr(module, '__version__', '')}: {error}")
