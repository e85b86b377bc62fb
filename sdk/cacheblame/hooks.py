"""The functions that an application calls. `cacheblame` exports them, and `client.py` holds their state."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar, get_args

from cacheblame.capture.records import Call
from cacheblame.capture.tags import declared
from cacheblame.client import client as _client
from cacheblame.integrations import patch_http_libraries, watch_client
from cacheblame.integrations.base import is_instance
from cacheblame.model.content import Content
from cacheblame.model.vocabulary import CompactionLevel
from cacheblame.options import read_options

if TYPE_CHECKING:
    from cacheblame.model.exchange import Exchange

SdkClient = TypeVar("SdkClient")


def watch(
    client: SdkClient,
    *,
    url: str | None = None,
    key: str | None = None,
    project: str | None = None,
    environment: str | None = None,
    source: str | None = None,
    release: str | None = None,
    content: Content | None = None,
) -> SdkClient:
    """Reports the model calls of an anthropic, openai, google-genai or boto3 Bedrock client. Use the one it returns.

    An argument that is left out comes from CACHEBLAME_<ITS NAME>, except `source`, which is then the calling module
    and function. Raises `TypeError` for any other client, and `ValueError` for a bad setting.
    """
    options = read_options(
        url=url, key=key, project=project, environment=environment, source=source, release=release, content=content
    )
    if is_instance(client, "unittest.mock", "NonCallableMock") and client.__class__ is not type(client):
        return client  # a mock made from a client's spec, in the application's own tests, calls no model
    watched: SdkClient = watch_client(client, options)
    return watched


def instrument(
    *,
    url: str | None = None,
    key: str | None = None,
    project: str | None = None,
    environment: str | None = None,
    source: str | None = None,
    release: str | None = None,
    content: Content | None = None,
) -> None:
    """Reports every model call that this process makes through httpx, httpx2, aiohttp, requests or botocore.

    That includes clients made before, and those inside frameworks. The settings are those of `watch`, and a watched
    client keeps its own. Calling this again replaces the settings. Raises `ValueError` for a bad one.
    """
    options = read_options(
        url=url, key=key, project=project, environment=environment, source=source, release=release, content=content
    )
    _client.activate(options)
    _client.instrumented = options
    patch_http_libraries()


@contextmanager
def context(**tags_and_dimensions: object) -> Iterator[None]:
    """Tags the model calls that start inside the block, in this thread or task and in the tasks that it creates.

    A name from the twelve dimensions, such as `overage`, declares that dimension. Any other name is a tag, and its
    value is made text. Blocks nest; None takes back what an outer block said.
    """
    inner = declared.get().copy()
    for name, value in tags_and_dimensions.items():
        with _client.capture_internal_errors:
            inner.set(name, value)
    token = declared.set(inner)
    try:
        yield
    finally:
        with suppress(ValueError):  # a generator can be closed in another context than it began in
            declared.reset(token)


def notify_compaction(level: CompactionLevel | None = None) -> None:
    """Says that the history was compacted on purpose, so that the next request's cache miss is an expected one.

    Inside `context(conversation=...)`, that is the conversation's next request, from any thread or task. Otherwise
    it is this thread's or task's next one or, if that ends first, the next that is made under the same tags.
    """
    if level is not None and level not in get_args(CompactionLevel):
        warnings.warn(f"compaction level {level!r} is not one of {get_args(CompactionLevel)}", stacklevel=2)
        level = None
    _client.compactions.announce(level, declared.get().tags)


def flush(timeout: float = 2.0) -> bool:
    """Sends what is queued. Returns False if some of it still waits for its collector after `timeout` seconds."""
    return _client.flush(timeout)


def dropped() -> dict[str, int]:
    """How many records this process has given up on, by reason."""
    return _client.outcomes.dropped()


@contextmanager
def observe(callback: Callable[["Exchange"], object], *, unwatched: bool = False) -> Iterator[None]:
    """Hands `callback` the successful calls that watched clients start inside the block, in any thread.

    They reach no collector. With `unwatched`, the same goes for every call that `instrument` would see.
    """

    def observer(call: Call) -> None:
        if not call.unanswered:
            callback(call.exchange())

    with ExitStack() as stack:
        if unwatched and not _client.instrumented:
            _client.instrumented = options = read_options()
            stack.callback(_client.stop_instrumenting, options)
        if unwatched:
            patch_http_libraries()
        _client.observers.append(observer)
        stack.callback(_client.observers.remove, observer)
        stack.callback(_client.deliver_open_streams)
        yield
