"""Reads the prompt from a span, where the library that emitted it was set to record content."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from cacheblame.model.content import Content
from cacheblame.model.exchange import Exchange
from cacheblame.model.fingerprints import FINGERPRINT_VERSION, fingerprint
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.otlp.signals import Signal
from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part
from cacheblame.parsing.body import Body
from cacheblame.parsing.chains import Chains
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.values import Json, dig, label, mapping, parse_field, string, without
from cacheblame.providers import openai_chat
from cacheblame.providers.openai_common import opening_items

# How a provider's response names its own format.
_PATHS = {
    "message": "/messages",
    "chat.completion": "/chat/completions",
    "chat.completion.chunk": "/chat/completions",
    "response": "/responses",
}
_CLIENT_OPTIONS = ("extra_headers", "extra_query", "extra_body", "timeout")
_INDEXED = re.compile(r"llm\.(input_messages|tools)\.([0-9]{1,6})\.(?:message|tool)\.(.+)")


class SpanPromptReader:
    def __init__(self, content: Content) -> None:
        self._reader = Reader(content)
        self._chains = Chains(content)

    def response_id(self, signal: Signal) -> str:
        response = mapping(signal.json("output.value"))
        return label(response.get("id")) if "usage" in response or _path_of(response) else ""

    def complete(self, call: Snapshot, signal: Signal) -> Snapshot:
        """The call with its prompt, unless that is absent, cut short or unreadable."""
        if signal.attributes.get("anthropic.content.truncated"):
            return call
        with suppress(UnreadableError):
            if recorded := self._from_bodies(call, signal) or self._from_parts(call, signal):
                # Each emitter words a prompt its own way, so its fingerprints compare only with its own.
                return replace(recorded, fingerprint_version=fingerprint((FINGERPRINT_VERSION, signal.emitter)) >> 32)
        return call

    def _from_bodies(self, call: Snapshot, signal: Signal) -> Snapshot | None:
        """OpenInference records an SDK's arguments and result, which are all but the request and response."""
        path = _path_of(mapping(signal.json("output.value")))
        arguments = mapping(signal.json("input.value")) if path else {}
        if "model" not in arguments:
            return None
        request = msgspec.json.encode({name: value for name, value in arguments.items() if name not in _CLIENT_OPTIONS})
        response = string(signal.attributes["output.value"]).encode()
        read = self._reader.read(Exchange(url=path, request=request, response=response, time_us=call.time_us))
        return read and replace(
            read,
            id=call.id,
            duration_ms=call.duration_ms,
            seller=call.seller,
            tags=read.tags | without(call.tags),
            host=call.host,
            usage=call.usage if read.usage == Usage() else read.usage,
            settings={name: value for name, value in read.settings.items() if name != "extra_body"},
        )

    def _from_parts(self, call: Snapshot, signal: Signal) -> Snapshot | None:
        indexed = _indexed(signal)
        recorded = {
            "tools": signal.json("gen_ai.tool.definitions") or indexed["tools"] or _vercel_tools(signal),
            "system": signal.json("gen_ai.system_instructions"),
            "messages": signal.json("gen_ai.input.messages")
            or indexed["input_messages"]
            or signal.json("ai.prompt.messages"),
        }
        if not any(recorded.values()):
            return None
        body = Body.parse(msgspec.json.encode(recorded))
        messages = body.raw_list("messages", _message)
        opening = len(opening_items(messages))
        lists = {
            "tools": [body.raw_list("tools", openai_chat.tool)],
            "system": [body.raw_list("system", _instruction), messages.part(0, opening)],
            "messages": [messages.part(opening)],
        }
        return replace(
            call,
            tools=self._chains.build("tools", lists["tools"]).node if recorded["tools"] else None,
            system=self._chains.build("system", lists["system"]).node if recorded["system"] or opening else None,
            messages=self._chains.build("messages", lists["messages"]).node if messages.elements[opening:] else None,
        )


def _vercel_tools(signal: Signal) -> list[Json]:
    """Vercel's AI SDK records a list of JSON texts, in which cache markers are among the `providerOptions`."""
    texts = signal.attributes.get("ai.prompt.tools")
    tools = [parse_field(string(text).encode(), "ai.prompt.tools") for text in texts] if isinstance(texts, list) else []
    return [without(mapping(tool), "providerOptions") for tool in tools]


def _path_of(response: Json) -> str:
    return _PATHS.get(string(response.get("object") or response.get("type")), "")


def _indexed(signal: Signal) -> dict[str, list[Any]]:
    """OpenInference spreads messages and tools over attributes such as `llm.input_messages.2.message.role`."""
    found: dict[str, dict[int, Json]] = {"input_messages": {}, "tools": {}}
    for name, value in signal.attributes.items() if signal.complete else ():
        if (match := _INDEXED.fullmatch(name)) and value != "__REDACTED__":
            member = signal.json(name) if match[3] == "json_schema" else value
            found[match[1]].setdefault(int(match[2]), {})[match[3]] = member
    messages, tools = ([entries[index] for index in sorted(entries)] for entries in found.values())
    return {
        "input_messages": [_as_parts(message) for message in messages if message.keys() - {"role"}],
        "tools": [tool["json_schema"] for tool in tools if tool.get("json_schema")],
    }


def _as_parts(message: Json) -> Json:
    texts = [value for name, value in message.items() if name == "content" or name.endswith("message_content.text")]
    parts: list[Json] = [{"type": "text", "content": text} for text in texts]
    if message.get("tool_call_id"):
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": parts}]
    for name, value in message.items():
        if name.endswith("image.url"):
            parts.append({"type": "uri", "uri": value})
        elif name.endswith("tool_call.function.name"):
            stem = name.removesuffix("function.name")
            call = {"id": message.get(f"{stem}id"), "arguments": message.get(f"{stem}function.arguments")}
            parts.append({"type": "tool_call", "name": value} | call)
    return {"role": message.get("role"), "parts": parts}


def _instruction(value: Any, path: str) -> Iterator[Part]:
    return _part(value, path, "system")


def _message(value: Any, path: str) -> Iterator[Part]:
    content = dig(value, "parts") or dig(value, "content")
    return blocks.content(content, f"{path}.parts", blocks.role_of(dig(value, "role")), _part)


def _part(value: Any, path: str, role: str) -> Iterator[Part]:
    match dig(value, "type"):
        case None:
            yield from blocks.bare(value, path, role)
        case "text":
            yield from blocks.bare(value.get("content", value.get("text")), path, role)
        case "reasoning" | "thinking":
            yield blocks.thinking(string(value.get("content", value.get("text"))), None, path)
        case "tool-call":  # this and the next are Vercel's
            yield blocks.tool_call(value.get("toolCallId"), value.get("toolName"), value.get("input"), path)
        case "tool-result":
            result = blocks.bare(dig(value, "output", "value"), path, role)
            yield from blocks.tool_result(value.get("toolCallId"), result, path, name=value.get("toolName"))
        case "tool_call":
            yield blocks.tool_call(value.get("id"), value.get("name"), value.get("arguments"), path)
        case "tool_call_response":
            output = blocks.content(value.get("response", value.get("result")), path, role, _part)
            yield from blocks.tool_result(value.get("id"), output, path, name=value.get("name"))
        case "blob" | "uri" | "file" | "image":
            yield blocks.media(label(value.get("modality")) or "image", value, path, role)
        case kind:
            yield blocks.other(kind, value, path, role)
