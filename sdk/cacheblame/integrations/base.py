"""What an integration provides."""

import sys
from types import ModuleType
from typing import Any, Protocol

from cacheblame.options import Options


class SdkIntegration(Protocol):
    """A module through which `watch` records the calls of one client of an SDK."""

    def accepts(self, sdk_client: Any) -> bool:
        """Whether this is a client of the SDK."""

    def watch(self, sdk_client: Any, options: Options) -> Any:
        """Returns the client to use from now on. Raises `UnsupportedError`."""


class HttpIntegration(Protocol):
    """A module through which `instrument` records the model calls of every client of an HTTP library."""

    MODULES: tuple[str, ...]

    def instrument(self, module: ModuleType) -> None:
        """Patches one of `MODULES`, once it has been imported. Raises `UnsupportedError`."""


class UnsupportedError(Exception):
    """A library lacks what its integration relies on."""


def is_instance(value: object, module: str, class_name: str) -> bool:
    """`isinstance` without importing the module: if it is not loaded, nothing is an instance of its classes."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def body_bytes(body: Any) -> bytes:
    """A request's body, which may be text or a file. Empty if it could not be read without consuming it."""
    if isinstance(body, str):
        return body.encode(errors="replace")
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    if not (hasattr(body, "seekable") and body.seekable()):
        return b""
    start = body.tell()
    try:
        return body_bytes(body.read())
    finally:
        body.seek(start)
