"""The exchange record: one line of a capture file, or one element of `POST /api/v1/exchanges`."""

from typing import Annotated, Any, TypeVar

import msgspec

from cacheblame.model.exchange import Exchange
from cacheblame.model.prompt import Label
from cacheblame.model.vocabulary import CompactionLevel
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.jsontext import parse, parse_as
from cacheblame.parsing.settings import MAX_SETTINGS
from cacheblame.parsing.streams import response_events
from cacheblame.parsing.times import parse_time, rfc3339
from cacheblame.parsing.values import LONGEST_LABEL, MAX_TAGS, Json, count, label, mapping, parse_field

T = TypeVar("T")

NULL = msgspec.Raw(b"null")
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")  # in JSON these can only be white space


class ExchangeRecord(msgspec.Struct, kw_only=True):
    url: str
    request: msgspec.Raw
    response: msgspec.Raw = NULL
    time: str | int | float | None = None
    duration_ms: float | None = None
    status: int | None = None
    request_headers: Json | None = None
    response_headers: Json | None = None
    tags: Json | None = None
    dimensions: Annotated[dict[str, msgspec.Raw], msgspec.Meta(max_length=MAX_SETTINGS)] | None = None
    id: Label | int | None = None
    call_site: Json | None = None
    trace_id: Label | None = None
    unanswered: bool = False
    compacted: bool = False
    compaction_level: CompactionLevel | None = None


_DECODER = msgspec.json.Decoder(ExchangeRecord, strict=False)


def read_exchange(raw_json: bytes | msgspec.Raw, *, untimed_capture: int, default_time_us: int) -> Exchange:
    """The two keywords apply to a record without a time. Raises `UnreadableError`, which names the field."""
    record = decode_record(_DECODER, raw_json)
    time_us = read_time(record.time)
    request: bytes | msgspec.Raw = record.request
    if memoryview(record.request)[0] == ord('"'):  # some recorders keep the body as text
        request = parse_field(request, "request").encode()
    return Exchange(
        url=record.url,
        request=request,
        response=record.response,
        time_us=default_time_us if time_us is None else time_us,
        untimed_capture=untimed_capture if time_us is None else 0,
        duration_ms=count(record.duration_ms),
        status=200 if record.status is None else record.status,
        request_headers=_headers(record.request_headers),
        response_headers=_headers(record.response_headers),
        tags=read_tags(record.tags),
        dimensions={name: parse_field(value, "dimensions") for name, value in mapping(record.dimensions).items()},
        id="" if record.id is None else str(record.id),
        call_site=record.call_site,
        trace_id=record.trace_id or "",
        unanswered=record.unanswered,
        compacted=record.compacted,
        compaction_level=record.compaction_level,
    )


def encode_exchange(exchange: Exchange) -> bytes:
    """One line that `read_exchange` reads back. The request must be valid JSON."""
    fields = {name: getattr(exchange, name, None) or None for name in ExchangeRecord.__struct_fields__} | {
        "time": rfc3339(exchange.time_us),
        "duration_ms": exchange.duration_ms,
        "request": msgspec.Raw(bytes(exchange.request).translate(_ONE_LINE)),
        "response": _response_as_json(exchange.response),
    }
    return msgspec.json.encode({name: value for name, value in fields.items() if value is not None})


def _response_as_json(response: bytes | msgspec.Raw | list[Any] | None) -> Any:
    if not isinstance(response, bytes) or response.startswith(b"\0"):  # AWS's event stream is binary
        return response_events(response, b"")
    try:
        return parse(response)
    except msgspec.DecodeError:  # server-sent events, or a body that was cut short
        return response.decode(errors="replace")


def decode_record(decoder: "msgspec.json.Decoder[T]", raw_json: bytes | msgspec.Raw) -> T:
    try:
        return parse_as(decoder, raw_json)
    except msgspec.DecodeError as error:
        raise UnreadableError.of(error) from None


def read_time(value: object) -> int | None:
    try:
        return None if value in (None, "") else parse_time(value)
    except ValueError as error:
        raise UnreadableError("time", str(error)) from None


def read_tags(tags: Json | None) -> dict[str, str]:
    """A number or a flag is taken as its text, and null as no tag."""
    if len(tags := tags or {}) > MAX_TAGS:
        raise UnreadableError("tags", f"expected at most {MAX_TAGS} tags")
    texts = {}
    for name, value in tags.items():
        if isinstance(value, list | dict):
            raise UnreadableError(f"tags.{label(name)}", "expected a string")
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if max(len(name), len(text)) > LONGEST_LABEL:
            raise UnreadableError(f"tags.{label(name)}", f"expected at most {LONGEST_LABEL} characters")
        if text and value is not None:
            texts[label(name)] = label(text)
    return texts


def _headers(headers: Json | None) -> dict[str, str]:
    return {name.lower(): _header_value(value) for name, value in mapping(headers).items()}


def _header_value(value: Any) -> str:
    """Recorders keep a header as a string, or as a list of its repeats."""
    return ",".join(part for part in (value if isinstance(value, list) else [value]) if isinstance(part, str))
