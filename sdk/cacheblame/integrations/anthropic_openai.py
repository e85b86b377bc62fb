"""The anthropic and openai SDKs, which are built alike and send everything through one HTTP client."""

from functools import partial
from typing import Any

from cacheblame.integrations.base import is_instance
from cacheblame.integrations.httpx import ClientProxy, client_proxy
from cacheblame.options import Options


def accepts(sdk_client: Any) -> bool:
    return any(is_instance(sdk_client, f"{sdk}._base_client", "BaseClient") for sdk in ("anthropic", "openai"))


def watch(sdk_client: Any, options: Options) -> Any:
    if isinstance(sdk_client._client, ClientProxy):
        sdk_client = type(sdk_client).copy(sdk_client)  # whoever watched it first keeps their options
    return _attach(sdk_client, options)


def _attach(sdk_client: Any, options: Options) -> Any:
    sdk_client._client = client_proxy(sdk_client._client, options)
    # A copy may get another HTTP client: one that it is given, or a new one from AnthropicBedrock before version 2.
    for method in ("copy", "with_options"):
        setattr(sdk_client, method, partial(_watched_copy, sdk_client, method, options))
    return sdk_client


def _watched_copy(sdk_client: Any, method: str, options: Options, /, **changes: Any) -> Any:
    return _attach(getattr(type(sdk_client), method)(sdk_client, **changes), options)
