"""What an application says about its calls: tags, declared dimensions, and where in its code they are made."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum
from functools import lru_cache
from types import FrameType
from typing import Any, NamedTuple

import msgspec

from cacheblame.model.snapshot import DIMENSIONS, digest
from cacheblame.parsing.values import LONGEST_LABEL
from cacheblame.transport.outcomes import capture_internal_errors

_MAX_TAGS = 24  # of a snapshot's 32, leaving room for those below
_MEANINGFUL_TAGS = ("project", "environment", "conversation", "agent", "source", "release")
_LIBRARY = re.compile(
    r"(cacheblame(_cli)?|anthropic|openai|google|boto3|botocore|httpx2?|anyio|tenacity|wrapt|pydantic|pydantic_ai"
    r"|pydantic_graph|langchain(_\w+)?|langgraph|langsmith|llama_index|litellm|instructor|opentelemetry|openinference"
    r"|sentry_sdk|ddtrace|logfire)$"
)


class Declared(NamedTuple):
    tags: dict[str, str]
    dimensions: dict[str, Any]


_NOTHING = Declared({}, {})
declared: ContextVar[Declared] = ContextVar("cacheblame.declared", default=_NOTHING)


@contextmanager
def context(**tags_and_dimensions: object) -> Iterator[None]:
    """Tags the model calls that this thread or task starts inside the block, as do tasks that it creates there.

    A name from the twelve dimensions, such as `overage`, declares that dimension. Any other name is a tag, and its
    value is made text. Blocks nest; None takes back what an outer block said.
    """
    tags, dimensions = (dict(part) for part in declared.get())
    for name, value in tags_and_dimensions.items():
        with capture_internal_errors:
            if value is None:
                tags.pop(name, None)
                dimensions.pop(name, None)
            elif name in DIMENSIONS:
                dimensions[name] = _as_json(value)
            elif (text := tag_text(value)) and (len(tags) < _MAX_TAGS or name in tags or name in _MEANINGFUL_TAGS):
                tags[tag_text(name)] = text
    token = declared.set(Declared(tags, dimensions))
    try:
        yield
    finally:
        with suppress(ValueError):  # a generator can be closed in another context than it began in
            declared.reset(token)


def tag_text(value: object) -> str:
    """Any value as a valid tag. Long ones stay distinct."""
    text = str(value.value if isinstance(value, Enum) else value)
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 17] + digest(text)


def _as_json(value: object) -> Any:
    """A copy, since the call is read later and the application may edit its own."""
    try:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))
    except (TypeError, ValueError, RecursionError):
        return ascii(value)


def calling_source() -> str | None:
    """The innermost function of the application on this stack."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if source := _source(frame.f_globals.get("__name__") or "", frame.f_code.co_qualname):
            return source
        frame = frame.f_back
    return None


@lru_cache(maxsize=4096)
def _source(module: str, function: str) -> str | None:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or _LIBRARY.match(package):
        return None
    return tag_text(".".join(part for part in (module, *function.split(".")) if part and part[0] != "<"))
