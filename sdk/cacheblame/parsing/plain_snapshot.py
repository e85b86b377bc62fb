"""The plain snapshot: dimensions and usage as JSON, which any language can send."""

import secrets
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec

from cacheblame.model.content import CONTENT_LEVELS, Content
from cacheblame.model.prompt import Count, Label, Node
from cacheblame.model.snapshot import CompactionLevel, Snapshot, Usage
from cacheblame.parsing import blocks
from cacheblame.parsing.body import Body, Fields
from cacheblame.parsing.call_ids import derived_id, id_from
from cacheblame.parsing.chains import Chains
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import NULL, decode_record, read_tags, read_time
from cacheblame.parsing.jsontext import parse_as
from cacheblame.parsing.settings import MAX_SETTINGS, PROMPT_DIMENSIONS, Settings
from cacheblame.parsing.values import Json, label
from cacheblame.providers import anthropic, openai_chat


class PlainSnapshot(msgspec.Struct, kw_only=True):
    usage: Usage | None = None
    id: Label | int | None = None
    time: str | int | float | None = None
    tags: dict[str, Any] | None = None
    dimensions: msgspec.Raw = NULL
    provider_request_id: Label | None = None
    duration_ms: Count | None = None
    max_tokens: Count | None = None
    compaction: bool | CompactionLevel | None = None


class _Dimensions(NamedTuple):
    model: str
    settings: Json
    digest_texts: dict[int, str]
    tools: Node | None
    system: Node | None


_LONGEST_REMEMBERED = 100_000  # bytes
_DIMENSIONS: "msgspec.json.Decoder[Json | None]" = msgspec.json.Decoder(
    Annotated[Fields, msgspec.Meta(max_length=MAX_SETTINGS)] | None
)
_DECODER = msgspec.json.Decoder(PlainSnapshot, strict=False)
_CHAINS = {content: Chains(content, max_bytes=8_000_000) for content in CONTENT_LEVELS}


def read_plain(
    raw_json: bytes | msgspec.Raw, content: Content, *, default_time_us: int, untimed_capture: int = 0
) -> Snapshot:
    """The two keywords apply to a record without a time. Raises `UnreadableError`, which names the field."""
    record = decode_record(_DECODER, raw_json)
    declared = bytes(record.dimensions)
    read = _remembered_dimensions if len(declared) <= _LONGEST_REMEMBERED else _dimensions
    dimensions = read(declared, content)
    time_us = read_time(record.time)
    snapshot = Snapshot(
        id=label(str(record.id or record.provider_request_id or "")),
        provider_request_id=label(record.provider_request_id),
        time_us=default_time_us if time_us is None else time_us,
        untimed_capture=untimed_capture if time_us is None else 0,
        duration_ms=record.duration_ms,
        tags=read_tags(record.tags),
        usage=_checked_usage(record.usage or Usage(), dimensions),
        model=dimensions.model,
        max_tokens=record.max_tokens,
        settings=dimensions.settings,
        digest_texts=dimensions.digest_texts,
        tools=dimensions.tools,
        system=dimensions.system,
        compacted=bool(record.compaction),
        compaction_level=record.compaction if isinstance(record.compaction, str) else None,
    )
    if snapshot.id:
        return snapshot
    # A record that is sent as its call ends, with neither id nor time, is a new call however much it is like another.
    is_live = time_us is None and not untimed_capture
    return msgspec.structs.replace(snapshot, id=id_from(secrets.randbits(63)) if is_live else derived_id(snapshot))


def _dimensions(declared: bytes, content: Content) -> _Dimensions:
    try:
        fields = parse_as(_DIMENSIONS, declared)
    except msgspec.DecodeError as error:
        raise UnreadableError.of(error, "dimensions") from None
    body = Body(fields or {}, "dimensions")
    model = body.value("model")
    settings = Settings(content)
    settings.declare({name: body.value(name) for name in body.fields if name not in PROMPT_DIMENSIONS})
    chains, tools, system = _CHAINS[content], None, None
    if "tool_schemas" in body.fields:
        tools = chains.build("tools", [body.raw_list("tool_schemas", _tool, path="tools")]).node
    if "system_prompt" in body.fields:
        system = chains.build("system", [body.raw_list("system_prompt", anthropic.system, path="system")]).node
    name = model if model is None or isinstance(model, str) else msgspec.json.encode(model).decode()
    return _Dimensions(label(name), settings.values, settings.texts, tools, system)


# A sender repeats its dimensions byte for byte.
_remembered_dimensions = lru_cache(maxsize=128)(_dimensions)


def _checked_usage(usage: Usage, dimensions: _Dimensions) -> Usage:
    if usage == Usage() and not any(dimensions):
        raise UnreadableError("usage", "expected a count such as `input_tokens`, or else `dimensions`")
    if usage.cache_write_1h_tokens + usage.cache_write_12h_tokens > (usage.cache_write_tokens or 0):
        raise UnreadableError("usage.cache_write_tokens", "expected the whole write, with its 1h and 12h parts")
    return usage


def _tool(definition: Any, path: str) -> Iterator[blocks.Part]:
    """A tool in Anthropic's or OpenAI's form, or any JSON."""
    return openai_chat.tool(definition if isinstance(definition, dict) else {"definition": definition}, path)
