"""Bedrock Converse, and the same shapes as Amazon's own models take them through InvokeModel."""

from collections.abc import Iterator
from typing import Any

from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part, breakpoints
from cacheblame.parsing.body import Body
from cacheblame.parsing.settings import unless_default
from cacheblame.parsing.values import Json, count, dig, label, mapping, mappings, string, without
from cacheblame.parsing.wire_format import Reply, Request
from cacheblame.providers import anthropic
from cacheblame.providers.usage import converse_usage, tier_scope

STREAM_EVENT_MARKER = b'"usage"'

_MEDIA = ("image", "document", "video", "audio")


def read_request(body: Body, model: str) -> Request:
    tool_config = body.inner("toolConfig")
    output = mapping(body.value("outputConfig"))
    settings = anthropic.read_settings(body.inner("additionalModelRequestFields"))
    settings |= without(
        {
            "fast_mode": dig(body.value("performanceConfig"), "latency") == "optimized",
            "effort": output.get("effort"),
            "output_format": output.get("textFormat"),
            "tool_choice": unless_default(tool_config.value("toolChoice"), {"auto": {}}),
        }
    )
    return Request(
        tools=[tool_config.raw_list("tools", tool)],
        system=[body.raw_list("system", system)],
        messages=[body.raw_list("messages", message)],
        settings=settings | {"prompt": body.value("promptVariables")},
        max_tokens=count(dig(body.value("inferenceConfig"), "maxTokens")),
    )


def tool(value: Any, path: str) -> Iterator[Part]:
    fields = mapping(value)
    if definition := mapping(fields.get("toolSpec") or fields.get("systemTool")):
        yield blocks.tool(definition, path)
    yield from breakpoints(fields.get("cachePoint"))


def system(value: Any, path: str) -> Iterator[Part]:
    return _block(value, path, "system")


def message(value: Any, path: str) -> Iterator[Part]:
    fields = mapping(value)
    return blocks.content(fields.get("content"), f"{path}.content", blocks.role_of(fields.get("role")), _block)


def _block(value: Any, path: str, role: str) -> Iterator[Part]:
    if not isinstance(value, dict):
        yield from blocks.bare(value, path, role)
        return
    for kind, member in value.items():
        fields = mapping(member)
        if kind == "text":
            yield from blocks.bare(member, path, role)
        elif kind == "toolUse":
            yield blocks.tool_call(fields.get("toolUseId"), fields.get("name"), fields.get("input"), path)
        elif kind == "toolResult":
            content = blocks.content(fields.get("content"), path, role, _block)
            yield from blocks.tool_result(
                fields.get("toolUseId"), content, path, failed=fields.get("status") == "error"
            )
        elif kind == "json":
            yield from blocks.data(member, path)
        elif kind == "reasoningContent":
            reasoning = mapping(fields.get("reasoningText"))
            sealed = reasoning.get("signature") or fields.get("redactedContent")
            yield blocks.thinking(string(reasoning.get("text")), sealed, path)
        elif kind in _MEDIA:
            yield blocks.media(kind, member, path, role)
        elif kind != "cachePoint" and member is not None:
            yield blocks.other(kind, member, path, role)
    yield from breakpoints(value.get("cachePoint"))


def read_reply(events: list[Json]) -> Reply:
    metadata: Json = {}
    content: list[Json] = []
    for event in events:
        # On the wire an event's name is in a header; decoded, it is the one key around the event.
        metadata |= without(mapping(event.get("metadata", event)))
        content += mappings(dig(event, "output", "message", "content"))
        content.append(mapping(dig(event.get("contentBlockStart", event), "start")))
    usage = mapping(metadata.get("usage"))
    counts = converse_usage(usage)
    return Reply(
        model=label(dig(metadata, "trace", "promptRouter", "invokedModelId")),
        scope=tier_scope(dig(metadata, "serviceTier", "type")),
        usage=counts,
        lifetime_unstated=bool(counts.cache_write_tokens) and not usage.get("cacheDetails"),
        failed=not usage and any(label(name).endswith("Exception") for event in events for name in event),
        summed=any(dig(block, "toolUse", "type") == "server_tool_use" for block in content),
    )
