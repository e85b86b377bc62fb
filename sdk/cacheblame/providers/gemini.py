"""Gemini's generateContent, on the Gemini API and on Vertex."""

import re
from collections.abc import Iterator
from typing import Any

from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part
from cacheblame.parsing.body import Body
from cacheblame.parsing.settings import CLIENT_METADATA, unless_default
from cacheblame.parsing.values import Json, count, dig, label, mapping, mappings, string, without
from cacheblame.parsing.wire_format import Reply, Request
from cacheblame.providers.usage import gemini_usage, tier_scope

STREAM_EVENT_MARKER = b'"error"'

_DEFINED = CLIENT_METADATA | {
    *("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "cachedContent"),
    *("safetySettings", "labels", "serviceTier", "modelArmorConfig", "store"),
}
_SNAKE = re.compile(r"_([a-z])")


def read_request(body: Body, model: str) -> Request:
    instruction = "system_instruction" if "system_instruction" in body.fields else "systemInstruction"
    system = body.raw_list(instruction, content)
    body = Body(_fields(body.fields))
    generation = _fields(body.value("generationConfig"))
    thinking = _fields(generation.get("thinkingConfig"))
    choice = without(_fields(_fields(body.value("toolConfig")).get("functionCallingConfig")))
    return Request(
        tools=[body.raw_list("tools", tool)],
        system=[system],
        messages=[body.raw_list("contents", content)],
        settings={
            "effort": string(thinking.get("thinkingLevel")).lower() or None,
            "extra_body": body.others(_DEFINED) or None,
            "thinking": unless_default(without(thinking, "thinkingLevel", "includeThoughts")),
            "tool_choice": unless_default(choice, {"mode": "AUTO"}),
            "output_format": generation.get("responseJsonSchema") or generation.get("responseSchema"),
            "cached_content": body.value("cachedContent"),
        },
        max_tokens=count(generation.get("maxOutputTokens")),
    )


def tool(value: Any, path: str) -> Iterator[Part]:
    for kind, member in sorted(_fields(value).items()):
        if kind == "functionDeclarations":
            for index, declaration in enumerate(mappings(member)):
                yield blocks.tool(_fields(declaration), f"{path}.functionDeclarations[{index}]")
        elif member is not None:
            yield blocks.tool({"type": kind, "configuration": member}, path)


def content(value: Any, path: str) -> Iterator[Part]:
    if not isinstance(value, dict):
        return blocks.bare(value, path, "user")
    return blocks.content(value.get("parts"), f"{path}.parts", blocks.role_of(value.get("role")), _part)


def _part(value: Any, path: str, role: str) -> Iterator[Part]:
    part = _fields(value)
    if call := mapping(part.get("functionCall")):
        yield blocks.tool_call(call.get("id"), call.get("name"), call.get("args"), path)
    elif result := mapping(part.get("functionResponse")):
        output = [*blocks.data(result.get("response"), path), *blocks.content(result.get("parts"), path, role, _part)]
        yield from blocks.tool_result(result.get("id"), output, path, name=result.get("name"))
    elif source := _fields(part.get("inlineData") or part.get("fileData")):
        kind = string(source.get("mimeType")).partition("/")[0]
        yield blocks.media(kind if kind in ("image", "audio", "video") else "document", source, path, role)
    elif part.get("thought"):
        yield blocks.thinking(string(part.get("text")), part.get("thoughtSignature"), path)
    elif "text" in part or not part:
        yield from blocks.bare(part.get("text", value), path, role)
    else:
        yield blocks.other(min(without(part), default=""), without(part), path, role)


def _fields(value: object) -> Json:
    """The API takes each name in either spelling."""
    return {_SNAKE.sub(lambda found: found[1].upper(), name): member for name, member in mapping(value).items()}


def read_reply(events: list[Json]) -> Reply:
    answer: Json = {}
    for event in events:
        answer |= without(event)
    usage = mapping(answer.get("usageMetadata"))
    finished = len(events) == 1 and not answer.get("candidates")
    finished |= any(choice.get("finishReason") for event in events for choice in mappings(event.get("candidates")))
    return Reply(
        id=label(answer.get("responseId")),
        model=label(answer.get("modelVersion")),
        usage=gemini_usage(usage, finished=finished),
        scope=tier_scope(usage.get("serviceTier") or usage.get("trafficType")),
        failed=not usage and bool(dig(answer, "error")),
    )
