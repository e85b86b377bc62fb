"""Parses JSON, including the lone surrogates that JavaScript writes and strict parsers refuse."""

import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

# Whole pairs and escaped backslashes are matched first, so that the group holds only lone halves.
_SURROGATE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder()


def parse_as(decoder: "msgspec.json.Decoder[T]", data: bytes | msgspec.Raw) -> T:
    """Raises `msgspec.DecodeError`. Half an emoji, left where a string was cut, becomes U+FFFD."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return decoder.decode(_SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], bytes(data)))
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not valid UTF-8") from None


def parse(data: bytes | msgspec.Raw) -> Any:
    return parse_as(_ANY, data)
