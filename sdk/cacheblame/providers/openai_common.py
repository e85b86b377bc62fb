"""What OpenAI's Chat Completions and Responses have in common."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part, breakpoints
from cacheblame.parsing.body import Body, RawList
from cacheblame.parsing.jsontext import parse_as
from cacheblame.parsing.settings import CLIENT_METADATA, unless_default
from cacheblame.parsing.values import Json, dig, label, mapping, without
from cacheblame.parsing.wire_format import Reply
from cacheblame.providers import anthropic
from cacheblame.providers.models import cache_rules, may_be_claude
from cacheblame.providers.usage import lifetime_unstated, openai_usage, reported_cost_usd

DEFINED = CLIENT_METADATA | {
    *("model", "tools", "tool_choice", "parallel_tool_calls", "reasoning", "thinking", "cache_control"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "service_tier", "safety_identifier"),
    *("stream", "stream_options", "store", "moderation", "temperature", "top_p", "top_k", "top_logprobs", "usage"),
}
MARKER_FIELDS = ("cache_control", "prompt_cache_breakpoint")
_TEXTS = ("text", "input_text", "output_text")
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("document", "document_url", "file", "input_file"), "document"),
    **dict.fromkeys(("audio_url", "input_audio"), "audio"),
    "video_url": "video",
}


class Opening(msgspec.Struct):
    role: str | None = None
    type: str | None = None


_OPENING = msgspec.json.Decoder(Opening)


def opening_items(items: RawList) -> list[Opening]:
    """The system and developer items before the conversation."""
    opening = []
    for element in items.elements:
        try:
            item = parse_as(_OPENING, element)
        except msgspec.DecodeError:
            break
        if item.role not in ("system", "developer"):
            break
        opening.append(item)
    return opening


def read_settings(body: Body, model: str, defined: Collection[str]) -> Json:
    options = mapping(body.value("prompt_cache_options"))
    choice = body.value("tool_choice")
    # OpenAI withholds or narrows tools without touching the prompt. Claude behind a gateway does not.
    harmless = not may_be_claude(model) and (choice == "none" or dig(choice, "type") == "allowed_tools")
    reasoning = without(mapping(body.value("reasoning")), "effort", "summary", "generate_summary", "exclude")
    return {
        "extra_body": body.others(defined) or None,
        "thinking": anthropic.thinking_setting(body.value("thinking")) or reasoning or None,
        "tool_choice": None if harmless else unless_default(choice, "auto"),
        "parallel_tool_calls": False if body.value("parallel_tool_calls") is False else None,
        "prompt_cache_retention": body.value("prompt_cache_retention"),
        "cache_ttl": unless_default(options.get("ttl"), "30m"),
        "cache_mode": unless_default(options.get("mode"), "implicit"),
    }


def read_scope(body: Body) -> Json:
    return {"prompt_cache_key": unless_default(body.value("prompt_cache_key"))}


def read_reply(answer: Json, usage: Json) -> Reply:
    """What the responses of both APIs state in the same way."""
    counts = openai_usage(usage)
    return Reply(
        id=label(answer.get("id")),
        model=label(answer.get("model")),
        usage=counts,
        failed=not usage and ("error" in answer or answer.get("type") == "error"),
        scope=without({"service_tier": label(answer.get("service_tier")), "upstream": label(answer.get("provider"))}),
        reported_cost_usd=reported_cost_usd(usage),
        lifetime_unstated=lifetime_unstated(usage, counts),
        retention=label(answer.get("prompt_cache_retention")),
    )


def default_ttl(body: Body, model: str) -> str:
    """The lifetime of a marker that states none."""
    default = "30m" if cache_rules(model).family == "gpt" else "5m"
    return label(dig(body.value("prompt_cache_options"), "ttl"))[:16] or default


def content_part(value: Any, path: str, role: str) -> Iterator[Part]:
    if not isinstance(value, dict):
        yield from blocks.bare(value, path, role)
        return
    kind = label(value.get("type"))
    if kind in _TEXTS and isinstance(value.get("text"), str):
        yield from blocks.text(value["text"], path, role)
    elif kind in _MEDIA:
        yield blocks.media(_MEDIA[kind], without(value, "type", *MARKER_FIELDS), path, role)
    else:
        yield blocks.other(kind, without(value, *MARKER_FIELDS), path, role)
    for name in MARKER_FIELDS:
        yield from breakpoints(value.get(name))
