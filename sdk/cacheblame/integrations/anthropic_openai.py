"""The anthropic and openai SDKs, which are built alike and send everything through one HTTP client."""

from typing import Any

from cacheblame.integrations.base import is_instance
from cacheblame.integrations.httpx import ClientProxy, client_proxy
from cacheblame.options import Options


def accepts(sdk_client: Any) -> bool:
    return any(is_instance(sdk_client, f"{sdk}._base_client", "BaseClient") for sdk in ("anthropic", "openai"))


def watch(sdk_client: Any, options: Options) -> Any:
    if isinstance(sdk_client._client, ClientProxy):
        sdk_client = sdk_client.copy()  # whoever watched it first keeps their options
    sdk_client._client = client_proxy(sdk_client._client, options)  # copies from `with_options` inherit this
    return sdk_client
