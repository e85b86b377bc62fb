"""OpenAI Chat Completions, as Azure, OpenRouter, DeepSeek, LiteLLM, vLLM and llama.cpp speak it too."""

from collections.abc import Iterator
from typing import Any

from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part, breakpoints
from cacheblame.parsing.body import Body
from cacheblame.parsing.settings import unless_default
from cacheblame.parsing.values import Json, count, dig, first_count, mapping, mappings, string, without
from cacheblame.parsing.wire_format import Reply, Request
from cacheblame.providers import anthropic, openai_common

STREAM_EVENT_MARKER = b'"error"'

_DEFINED = openai_common.DEFINED | {
    *("messages", "functions", "function_call", "reasoning_effort", "response_format", "verbosity"),
    *("web_search_options", "max_tokens", "max_completion_tokens", "audio", "modalities", "prediction", "n", "seed"),
    *("stop", "logit_bias", "logprobs", "frequency_penalty", "presence_penalty"),
}


def read_request(body: Body, model: str) -> Request:
    body.require("messages")
    messages = body.raw_list("messages", message)
    opening = len(openai_common.opening_items(messages))
    return Request(
        tools=[body.raw_list("tools", tool), body.raw_list("functions", tool)],
        system=[messages.part(0, opening)],
        messages=[messages.part(opening)],
        settings=openai_common.read_settings(body, model, _DEFINED)
        | {
            "effort": body.value("reasoning_effort") or dig(body.value("reasoning"), "effort"),
            "output_format": unless_default(body.value("response_format"), {"type": "text"}),
            "verbosity": unless_default(body.value("verbosity"), "medium"),
            "web_search_options": body.value("web_search_options"),
        },
        scope=openai_common.read_scope(body),
        max_tokens=first_count(body.value("max_completion_tokens"), body.value("max_tokens")),
        automatic=next(breakpoints(body.value("cache_control")), None),
        default_ttl=openai_common.default_ttl(body, model),
    )


def tool(value: Any, path: str) -> Iterator[Part]:
    fields = mapping(value)
    definition = mapping(fields.get("function") or fields.get("custom"))
    return anthropic.tool(without(fields, "function", "custom") | definition, path)


def message(value: Any, path: str) -> Iterator[Part]:
    fields = mapping(value)
    role = blocks.role_of(fields.get("role"))
    content = blocks.content(fields.get("content"), f"{path}.content", role, openai_common.content_part)
    if fields.get("role") in ("tool", "function"):
        yield from blocks.tool_result(fields.get("tool_call_id"), content, path, name=fields.get("name"))
    else:
        if speaker := string(fields.get("name")):
            yield from blocks.text(speaker, f"{path}.name", role, kind="name")
        reasoning = string(fields.get("reasoning_content") or fields.get("reasoning"))
        sealed = fields.get("reasoning_details") or fields.get("thinking_blocks")
        if reasoning or sealed:
            yield blocks.thinking(reasoning, sealed, path)
        yield from content
        yield from _calls(fields, path)
    yield from breakpoints(fields.get("cache_control"))


def _calls(fields: Json, path: str) -> Iterator[Part]:
    for index, call in enumerate(mappings(fields.get("tool_calls"))):
        called = mapping(call.get("function") or call.get("custom"))
        arguments = called.get("arguments", called.get("input"))
        yield blocks.tool_call(call.get("id"), called.get("name"), arguments, f"{path}.tool_calls[{index}]")
        yield from breakpoints(call.get("cache_control"))
    if called := mapping(fields.get("function_call")):
        yield blocks.tool_call(None, called.get("name"), called.get("arguments"), f"{path}.function_call")


def read_reply(events: list[Json]) -> Reply:
    answer: Json = {}
    for event in events:
        answer |= without(event)
    in_choices = (choice.get("usage") for event in events[::-1] for choice in mappings(event.get("choices")))  # Kimi
    usage = mapping(answer.get("usage") or dig(answer, "x_groq", "usage") or next(filter(None, in_choices), None))
    if timings := mapping(answer.get("timings")):  # llama.cpp reports its cache here, asked or not
        read, rest = count(timings.get("cache_n")), count(timings.get("prompt_n"))
        if read is not None and rest is not None:
            counted = {"prompt_tokens": read + rest, "completion_tokens": timings.get("predicted_n")}
            usage = counted | {"cached_tokens": read} | usage
    return openai_common.read_reply(answer, usage)
