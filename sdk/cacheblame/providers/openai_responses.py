"""OpenAI Responses."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part, breakpoints
from cacheblame.parsing.body import Body
from cacheblame.parsing.credentials import without_credentials
from cacheblame.parsing.settings import unless_default
from cacheblame.parsing.values import Json, count, dig, label, mapping, mappings, string, without
from cacheblame.parsing.wire_format import Reply, Request
from cacheblame.providers import anthropic, openai_common

STREAM_EVENT_MARKER = b'"response.created"'

_DEFINED = openai_common.DEFINED | {
    *("input", "instructions", "prompt", "previous_response_id", "conversation", "context_management", "text"),
    *("truncation", "max_output_tokens", "max_tool_calls", "include", "background", "background_options", "image"),
    *("access_programs", "storage_routing"),
}
_CLIENT_TOOLS = ("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch")
_CALLS = {f"{tool}_call" for tool in _CLIENT_TOOLS}
_RESULTS = {f"{tool}_call_output" for tool in _CLIENT_TOOLS}
_BOOKKEEPING = ("type", "id", "status", "prompt_cache_breakpoint")


def read_request(body: Body, model: str) -> Request:
    conversation = body.value("conversation")
    conversation = label(dig(conversation, "id") or conversation)
    parent_id = label(body.value("previous_response_id"))
    partial = bool(parent_id or conversation)
    items = body.raw_list("input", item)
    opening = [] if partial else openai_common.opening_items(items)
    tools, system = [body.raw_list("tools", tool)], [body.raw_list("instructions", _instruction)]
    for index, opener in enumerate(opening):
        if opener.type == "additional_tools":
            tools.append(items.part(index, index + 1)._replace(parser=_listed_tools))
        else:
            system.append(items.part(index, index + 1))
    text = mapping(body.value("text"))
    return Request(
        tools=tools,  # unlike the items of `input`, tools and instructions are never inherited
        system=system,
        messages=[items.part(len(opening))],
        settings=openai_common.read_settings(body, model, _DEFINED)
        | {
            "cached_mc": unless_default(body.value("context_management")),
            "effort": dig(body.value("reasoning"), "effort"),
            "output_format": unless_default(text.get("format"), {"type": "text"}),
            "verbosity": unless_default(text.get("verbosity"), "medium"),
            "prompt": body.value("prompt"),
        },
        scope=openai_common.read_scope(body),
        max_tokens=count(body.value("max_output_tokens")),
        automatic=next(breakpoints(body.value("cache_control")), None),
        default_ttl=openai_common.default_ttl(body, model),
        partial=partial,
        parent_id=parent_id,
        conversation=conversation,
    )


def tool(value: Any, path: str) -> Iterator[Part]:
    definition = mapping(value)
    if definition.get("type") == "namespace":
        loaded = [member for member in mappings(definition.get("tools")) if not member.get("defer_loading")]
        definition = definition | {"tools": loaded}
    return anthropic.tool(definition, path)


def _listed_tools(value: Any, path: str) -> Iterator[Part]:
    for index, definition in enumerate(mappings(dig(value, "tools"))):
        yield from tool(definition, f"{path}.tools[{index}]")


def _instruction(value: Any, path: str) -> Iterator[Part]:
    return item(value, path) if isinstance(value, dict) else blocks.bare(value, path, "system")


def item(value: Any, path: str) -> Iterator[Part]:
    if not isinstance(value, dict):
        yield from blocks.bare(value, path, "user")
        return
    kind = label(value.get("type")) or ("message" if "role" in value else "item_reference")
    if kind in ("message", "agent_message"):
        role = blocks.role_of(value.get("role"))
        yield from blocks.content(value.get("content"), f"{path}.content", role, openai_common.content_part)
    elif kind in _CALLS:
        arguments = value.get("arguments", value.get("input", without(value, "call_id", *_BOOKKEEPING)))
        yield blocks.tool_call(value.get("call_id"), _tool_name(value), arguments, path)
    elif kind in _RESULTS:
        content = blocks.content(value.get("output"), path, "user", openai_common.content_part)
        yield from blocks.tool_result(value.get("call_id"), content, path)
    elif kind == "reasoning":
        shown = mappings(value.get("content")) or mappings(value.get("summary"))
        sealed = value.get("encrypted_content") or value.get("id")
        yield blocks.thinking("\n".join(string(part.get("text")) for part in shown), sealed, path)
    elif kind == "item_reference":
        yield blocks.other(kind, {"id": value.get("id")}, path, "assistant")
    else:
        fields = without(value, "id", "status", "prompt_cache_breakpoint")
        if "tools" in fields:
            fields = without_credentials(fields)
        yield blocks.other(kind, fields, path, blocks.role_of(value.get("role", "assistant")))
    yield from breakpoints(value.get("prompt_cache_breakpoint"))


def _tool_name(call: Json) -> object:
    return call.get("name") or string(call.get("type")).removesuffix("_call")


def read_reply(events: list[Json]) -> Reply:
    answer: Json = {}
    for event in events:
        if event.get("type") in (None, "error") or "response" in event:
            answer |= without(mapping(event.get("response", event)))
    output = mappings(answer.get("output"))
    calls = [entry for entry in output if string(entry.get("type")).endswith("_call")]
    diagnostics = mapping(answer.get("prompt_cache_diagnostics"))
    return replace(
        openai_common.read_reply(answer, mapping(answer.get("usage"))),
        summed=any(call["type"] not in _CALLS and call.get("execution") != "client" for call in calls),
        diagnosis=label(diagnostics.get("reason") or unless_default(diagnostics.get("type"), "cache_hit")),
        hints=tuple({label(change.get("type")): 0 for change in mappings(answer.get("input_transformations"))}),
        compaction_level="autocompact" if any(entry.get("type") == "compaction" for entry in output) else None,
        calls=blocks.called((call.get("call_id"), _tool_name(call)) for call in calls),
    )
