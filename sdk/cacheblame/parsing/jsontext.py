"""Parses JSON, including what strict parsers refuse: JavaScript's lone surrogates and Python's NaN."""

import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

# Whole pairs and escaped backslashes are matched first, so that the group holds only lone halves.
_SURROGATE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_NOT_A_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)')  # strings are matched to be passed over
_ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder()


def parse_as(decoder: "msgspec.json.Decoder[T]", data: bytes | msgspec.Raw) -> T:
    """Raises `msgspec.DecodeError`. Half an emoji, left where a string was cut, becomes U+FFFD, and NaN null."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return decoder.decode(_repaired(bytes(data)))
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not valid UTF-8") from None


def _repaired(data: bytes) -> bytes:
    if b"NaN" in data or b"Infinity" in data:
        data = _NOT_A_NUMBER.sub(lambda found: b"null" if found[1] else found[0], data)
    return _SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], data)


def parse(data: bytes | msgspec.Raw) -> Any:
    return parse_as(_ANY, data)
