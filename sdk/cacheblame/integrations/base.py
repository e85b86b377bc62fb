"""What every integration provides."""

import sys
from typing import Any, Protocol

from cacheblame.options import Options


class Integration(Protocol):
    """A module that knows one SDK. It calls `client.start_recording` for each request that the SDK sends."""

    def accepts(self, sdk_client: Any) -> bool:
        """Whether this is a client of the SDK."""

    def watch(self, sdk_client: Any, options: Options) -> Any:
        """Starts to record the client's calls, and returns the client to use from now on."""


def is_instance(value: object, module: str, class_name: str) -> bool:
    """`isinstance` without importing the module: if it is not loaded, nothing is an instance of its classes."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))
