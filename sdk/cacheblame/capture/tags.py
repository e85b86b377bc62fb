"""The tags and dimensions that an application declares with `cacheblame.context`."""

import json
from collections.abc import Mapping
from contextvars import ContextVar
from enum import Enum
from typing import Any, NamedTuple
from urllib.parse import unquote

from cacheblame.model.vocabulary import DIMENSIONS, LONGEST_LABEL, MEANINGFUL_TAGS

TAG_HEADER = "x-cacheblame-"  # how a request header that carries a tag begins
# A snapshot holds 32 tags. The application may fill 24, which leaves room for the ones that the product interprets.
_MAX_TAGS = 24


class Declared(NamedTuple):
    tags: dict[str, str]
    dimensions: dict[str, Any]

    def copy(self) -> "Declared":
        return Declared(dict(self.tags), dict(self.dimensions))

    def set(self, name: str, value: object) -> None:
        """Declares a dimension if `name` is one, and a tag otherwise. None removes it."""
        tags, dimensions = self
        if value is None:
            tags.pop(name, None)
            dimensions.pop(name, None)
        elif name in DIMENSIONS:
            dimensions[name] = _as_json(value)
        elif (text := tag_text(value)) and (len(tags) < _MAX_TAGS or name in tags or name in MEANINGFUL_TAGS):
            tags[tag_text(name)] = text


_NOTHING = Declared({}, {})
declared: ContextVar[Declared] = ContextVar("cacheblame.declared", default=_NOTHING)


def header_tags(headers: Mapping[str, str]) -> dict[str, str]:
    """`X-Cacheblame-Key-Alias: caf%C3%A9` is the tag `key_alias` with the value `café`."""
    return {
        name.lower().removeprefix(TAG_HEADER).replace("-", "_"): unquote(value)
        for name, value in headers.items()
        if name.lower().startswith(TAG_HEADER) and name.lower() != TAG_HEADER
    }


def tag_text(value: object) -> str:
    """Turns any value into a valid tag. A long one is cut and ends in a hash, so that it stays distinct."""
    text = str(value.value if isinstance(value, Enum) else value)
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
    if len(text) <= LONGEST_LABEL:
        return text
    from hashlib import sha256  # which loads OpenSSL, and is seldom needed

    return f"{text[: LONGEST_LABEL - 17]}#{sha256(text.encode()).hexdigest()[:16]}"


def _as_json(value: object) -> Any:
    """Copies the value, because the call is read later and the application may edit the original by then."""
    try:
        return json.loads(json.dumps(value, default=tag_text, ensure_ascii=False, allow_nan=False).encode())
    except (TypeError, ValueError, RecursionError):
        return ascii(value)
