"""Reads request bodies: a project's settings, or records that are then each read or rejected by themselves."""

import codecs
import re
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException

from cacheblame.parsing.jsontext import parse_as
from cacheblame_collector.ingest.limits import MAX_RECORDS

_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_VALUE = msgspec.json.Decoder(msgspec.Raw)
_LINE = re.compile(rb"\S[^\n]*")
_MANY_COMMAS = 1_000_000

T = TypeVar("T")


def parse_settings(body: bytes, kind: type[T], name: str) -> T:
    """`name` is what the refusal calls them, such as "limits". Raises `HTTPException`."""
    try:
        return parse_as(msgspec.json.Decoder(kind), body.removeprefix(codecs.BOM_UTF8))
    except msgspec.DecodeError as error:
        raise HTTPException(422, f"The {name} are not valid: {error}") from None


def split_records(body: bytes) -> list[bytes]:
    """From a JSON array, JSON Lines or one object. Raises `HTTPException`."""
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if body.startswith(b"["):
        records = _elements(body)
    elif body.startswith(b"{") or b"\n{" in body:
        records = _lines(body)
    else:
        raise HTTPException(400, "The body must be a JSON array of records, or JSON Lines.")
    if len(records) > MAX_RECORDS:
        raise HTTPException(413, f"A POST may hold at most {MAX_RECORDS:,} records.")
    return records


def _elements(body: bytes) -> list[bytes]:
    try:
        if body.count(b",") < _MANY_COMMAS:
            return list(map(bytes, parse_as(_ARRAY, body)))
        return [bytes(record) for record in msgspec.structs.astuple(parse_as(_first_elements(), body)) if record]
    except msgspec.DecodeError as error:
        raise HTTPException(400, f"The body is not a readable JSON array: {error}") from None


@cache
def _first_elements() -> "msgspec.json.Decoder[Any]":
    """Stops keeping elements past the limit, so that millions of tiny ones cannot fill the memory."""
    fields = [(f"_{index}", msgspec.Raw, msgspec.Raw()) for index in range(MAX_RECORDS + 1)]
    return msgspec.json.Decoder(msgspec.defstruct("Records", fields, array_like=True))


def _lines(body: bytes) -> list[bytes]:
    try:
        return [bytes(parse_as(_VALUE, body))]  # one object, perhaps indented
    except msgspec.DecodeError:
        return [line[0] for line in islice(_LINE.finditer(body), MAX_RECORDS + 1)]
