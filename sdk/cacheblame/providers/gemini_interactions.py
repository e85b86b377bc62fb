"""Gemini's Interactions API."""

from collections.abc import Iterator
from typing import Any

from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part
from cacheblame.parsing.body import Body
from cacheblame.parsing.settings import CLIENT_METADATA, unless_default
from cacheblame.parsing.values import Json, count, label, mapping, mappings, string, without
from cacheblame.parsing.wire_format import Reply, Request
from cacheblame.providers import anthropic
from cacheblame.providers.usage import interaction_usage, tier_scope

STREAM_EVENT_MARKER = b'"interaction"'

_DEFINED = CLIENT_METADATA | {
    *("model", "agent", "agent_config", "input", "system_instruction", "tools", "generation_config", "cached_content"),
    *("previous_interaction_id", "response_format", "response_mime_type", "response_modalities", "cache_control"),
    *("background", "continuation_token", "environment", "input_mode", "labels", "safety_settings", "service_tier"),
    *("store", "stream", "webhook_config"),
}
_SPEAKERS = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_MEDIA = ("image", "document", "audio", "video")


def read_request(body: Body, model: str) -> Request:
    generation = mapping(body.value("generation_config"))
    parent_id = label(body.value("previous_interaction_id"))
    return Request(
        tools=[body.raw_list("tools", anthropic.tool)],
        system=[body.raw_list("system_instruction", _step)],
        messages=[body.raw_list("input", _step)],
        settings={
            "effort": generation.get("thinking_level"),
            "extra_body": body.others(_DEFINED) or None,
            "tool_choice": unless_default(generation.get("tool_choice"), "auto"),
            "output_format": body.value("response_format"),
            "cached_content": body.value("cached_content"),
        },
        max_tokens=count(generation.get("max_output_tokens")),
        partial=bool(parent_id),
        parent_id=parent_id,
    )


def _step(value: Any, path: str, role: str = "user") -> Iterator[Part]:
    if not isinstance(value, dict):
        yield from blocks.bare(value, path, role)
        return
    kind = label(value.get("type"))
    if kind in _SPEAKERS or "role" in value:
        speaker = _SPEAKERS.get(kind) or blocks.role_of(value["role"])
        yield from blocks.content(value.get("content"), f"{path}.content", speaker, _step)
    elif kind == "text":
        yield from blocks.bare(value.get("text"), path, role)
    elif kind in _MEDIA:
        yield blocks.media(kind, without(value, "type"), path, role)
    elif kind == "function_call":
        yield blocks.tool_call(value.get("id"), value.get("name"), value.get("arguments"), path)
    elif kind == "function_result":
        result = value.get("result")
        output = (
            blocks.content(result, path, role, _step) if isinstance(result, list | str) else blocks.data(result, path)
        )
        yield from blocks.tool_result(value.get("call_id"), output, path, name=value.get("name"))
    elif kind == "thought":
        summary = "\n".join(string(part.get("text")) for part in mappings(value.get("summary")))
        yield blocks.thinking(summary, value.get("signature"), path)
    else:
        yield blocks.other(kind, without(value), path, "assistant")


def read_reply(events: list[Json]) -> Reply:
    answer: Json = {}
    for event in events:
        answer |= without(mapping(event.get("interaction", event)))
    usage = mapping(answer.get("usage"))
    first_prompt = count(usage.get("initial_input_tokens"))
    return Reply(
        id=label(answer.get("id")),
        model=label(answer.get("model")),
        usage=interaction_usage(usage),
        scope=tier_scope(answer.get("service_tier")),
        failed=not usage and ("error" in answer or answer.get("status") == "failed"),
        summed="agent" in answer or first_prompt not in (None, count(usage.get("total_input_tokens"))),
    )
