"""A response as a list of JSON objects, whether it is one body, server-sent events or an AWS event stream."""

import base64
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from cacheblame.parsing.jsontext import parse
from cacheblame.parsing.values import Json, mapping, mappings

_LAST_EVENTS = 6
_DATA = b"\ndata:"
# An AWS frame that holds a piece of the answer: by its header in Converse, by its base64 opening in InvokeModel.
_DELTA_FRAME = re.compile(
    b"\x11contentBlockDelta|"
    + b"|".join(b'"' + base64.b64encode(start) for start in (b'{"type":"content_block_delt', b'{"contentBlockDelt'))
)
_PRELUDE = struct.Struct(">II4x")  # an AWS frame's whole length and that of its headers


def response_events(response: bytes | msgspec.Raw | list[Any] | None, marker: bytes) -> list[Json]:
    """The events of a response. Whatever cannot be parsed is left out, since a stream may be cut anywhere.

    From a text stream, only the last few events and those that contain `marker` are parsed. The rest are pieces of
    the answer's text, which no snapshot needs.
    """
    if isinstance(response, list):
        return [_unwrapped(event) for event in mappings(response)]
    data = bytes(response or b"").removeprefix(b"\xef\xbb\xbf")
    if data[:1] == b"\0":
        return response_events([_parsed(payload) for payload in _frame_payloads(data)], marker)
    data = data.lstrip()
    if data[:1] not in (b"{", b"[", b'"'):
        return mappings([_parsed(event.partition(b"\n")[0]) for event in _chosen_events(b"\n" + data, marker)])
    body = _parsed(data)
    if body is None and data[:1] == b"[":  # without `alt=sse`, Gemini streams one array
        body = _parsed(data.rpartition(b"\n,")[0] + b"]")
    if isinstance(body, str):
        return response_events(body.encode(), marker)
    return response_events(body if isinstance(body, list) else [body], marker)


def _chosen_events(stream: bytes, marker: bytes) -> Iterator[bytes]:
    """It searches rather than splits, since a long answer has thousands of events."""
    earlier, *last = stream.rsplit(_DATA, _LAST_EVENTS)
    end = 0
    while (found := earlier.find(marker, end)) >= 0:
        start = earlier.rfind(_DATA, 0, found)
        end = following if (following := earlier.find(_DATA, found)) >= 0 else len(earlier)
        if start >= 0:
            yield earlier[start + len(_DATA) : end]
    yield from last


def _parsed(data: bytes) -> Any:
    with suppress(msgspec.DecodeError):
        return parse(data)
    return None


def _frame_payloads(data: bytes) -> Iterator[bytes]:
    start = 0
    while start + _PRELUDE.size <= len(data):
        length, headers_length = _PRELUDE.unpack_from(data, start)
        if length < _PRELUDE.size:
            return
        payload_start = start + _PRELUDE.size + headers_length
        if not _DELTA_FRAME.search(data, start, min(payload_start + 64, start + length)):
            yield data[payload_start : start + length - 4]  # a checksum follows
        start += length


def _unwrapped(event: Json) -> Json:
    """Bedrock's InvokeModel wraps the vendor's own events: in base64 on the wire, as text or bytes once decoded."""
    payload = mapping(event.get("chunk", event)).get("bytes")
    if isinstance(payload, str):
        with suppress(ValueError):
            payload = payload.encode() if payload.startswith("{") else base64.b64decode(payload)
    return mapping(_parsed(payload)) if isinstance(payload, bytes) else event
