"""Warns when LiteLLM is handed a watched Anthropic client, which it accepts and then does not use."""

from contextlib import suppress
from types import ModuleType
from typing import Any

from cacheblame.client import client
from cacheblame.integrations.base import UnsupportedError, is_instance
from cacheblame.integrations.httpx import ClientProxy
from cacheblame.integrations.patching import Method, when_imported, wrap

_ADVICE = "LiteLLM ignores the watched client that it was given. Call cacheblame.instrument() instead."


def warn_of_ignored_clients() -> None:
    when_imported("litellm.utils", _patch)


def _patch(module: ModuleType) -> None:
    with suppress(UnsupportedError):  # only the warning is lost
        wrap(module, "function_setup", _checking_the_client)  # it gets the arguments of every call


def _checking_the_client(function_setup: Method) -> Method:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with client.capture_internal_errors:
            if not client.instrumented and _is_ignored(kwargs.get("client")):
                client.report_problem("unsupported_sdk", _ADVICE)
        return function_setup(*args, **kwargs)

    return wrapper


def _is_ignored(given: Any) -> bool:
    return is_instance(given, "anthropic._base_client", "BaseClient") and isinstance(given._client, ClientProxy)
