"""`watch`: which hook a client gets."""

import sys
from typing import Any, TypeVar

from cacheblame.hooks.settings import read_settings, use_settings
from cacheblame.integrations.bedrock import watch_bedrock
from cacheblame.integrations.google_genai import watch_gemini
from cacheblame.integrations.httpx import WatchedClient, watched_client
from cacheblame.model.content import Content

Client = TypeVar("Client")


def watch(
    client: Client,
    *,
    url: str | None = None,
    key: str | None = None,
    project: str | None = None,
    environment: str | None = None,
    source: str | None = None,
    release: str | None = None,
    content: Content | None = None,
) -> Client:
    """Reports the model calls of an anthropic, openai, google-genai or boto3 Bedrock client. Use the one it returns.

    An argument that is left out comes from CACHEBLAME_<ITS NAME>, but for `source`, which is then the calling module
    and function. Raises `TypeError` for any other client, and `ValueError` for a bad setting.
    """
    settings = read_settings(
        url=url, key=key, project=project, environment=environment, source=source, release=release, content=content
    )
    watched: Any = client
    if _is_a(client, "unittest.mock", "NonCallableMock") and client.__class__ is not type(client):
        return client  # made from a client's spec, in the application's own tests: it calls nothing
    if _is_a(client, "anthropic._base_client", "BaseClient") or _is_a(client, "openai._base_client", "BaseClient"):
        if isinstance(watched._client, WatchedClient):
            watched = watched.copy()  # whoever watched it first keeps their settings
        watched._client = watched_client(watched._client, settings)  # `with_options` hands this on
    elif _is_a(client, "google.genai.client", "Client") or _is_a(client, "google.genai.client", "AsyncClient"):
        watch_gemini(client, settings)
    elif _is_a(client, "botocore.client", "BaseClient") and not _is_a(client, "aiobotocore.client", "AioBaseClient"):
        if (service := watched.meta.service_model.service_name) != "bedrock-runtime":
            raise TypeError(f'watch() takes boto3.client("bedrock-runtime"), not a client of {service}')
        watch_bedrock(client, settings)
    else:
        kind = client if isinstance(client, type) else type(client)
        raise TypeError(
            "watch() takes a client of anthropic, openai, google-genai or boto3's bedrock-runtime, "
            f"not {'the class' if kind is client else 'a'} {kind.__module__}.{kind.__qualname__}. "
            "With a framework, watch the SDK client that you give it; for anything else, run `cacheblame proxy`."
        )
    use_settings(settings)
    return watched  # type: ignore[no-any-return]


def _is_a(client: object, module: str, name: str) -> bool:
    """Without importing an SDK: if it is not loaded, this is not its client."""
    return isinstance(client, getattr(sys.modules.get(module), name, ()))
