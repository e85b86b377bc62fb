"""Anthropic Messages, also as Bedrock, Vertex and gateways pass it through."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from cacheblame.model.snapshot import CompactionLevel
from cacheblame.parsing import blocks
from cacheblame.parsing.blocks import Part, breakpoints
from cacheblame.parsing.body import Body
from cacheblame.parsing.credentials import without_credentials
from cacheblame.parsing.settings import CLIENT_METADATA, beta_names, unless_default
from cacheblame.parsing.values import Json, count, dig, label, mapping, mappings, string, without
from cacheblame.parsing.wire_format import Reply, Request
from cacheblame.providers.models import may_be_claude
from cacheblame.providers.usage import (
    advisor_steps,
    anthropic_steps,
    anthropic_usage,
    lifetime_unstated,
    reported_cost_usd,
)

STREAM_EVENT_MARKER = b'_start"'

_DEFINED = CLIENT_METADATA | {
    *("model", "messages", "system", "tools", "cache_control", "thread", "inference_geo", "workspace_id"),
    *("speed", "thinking", "tool_choice", "output_config", "output_format", "context_management", "mcp_servers"),
    *("anthropic_beta", "anthropic_version", "betas", "max_tokens", "stream", "stop_sequences", "service_tier"),
    *("temperature", "top_k", "top_p", "diagnostics", "container", "compaction", "billing_policy", "fallbacks"),
    *("fallback_credit_token", "resumption", "server_timeout_minutes", "user_profile_id"),
}
_BILLING = re.compile(r"x-anthropic-billing-header:[^\n]*\s*")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def read_request(body: Body, model: str) -> Request:
    body.require("messages")
    thread = mapping(body.value("thread"))
    continues = thread.get("type") == "continue"
    # Only Anthropic's own servers take the billing block out. To another model, or on a cloud, it is prompt text.
    on_cloud = "anthropic_version" in body.fields
    read_system = system if (may_be_claude(model) or not model) and not on_cloud else _system_as_sent
    return Request(
        tools=None if continues and "tools" not in body.fields else [body.raw_list("tools", tool)],
        system=None if continues and "system" not in body.fields else [body.raw_list("system", read_system)],
        messages=[body.raw_list("messages", message)],
        settings=read_settings(body),
        scope={"region": unless_default(label(body.value("inference_geo")), "global")},
        max_tokens=count(body.value("max_tokens")),
        automatic=next(breakpoints(body.value("cache_control")), None),
        partial=continues,
        parent_id=label(thread.get("previous_message_id")) if continues else "",
    )


def read_settings(body: Body) -> Json:
    output = mapping(body.value("output_config"))
    return {
        "fast_mode": body.value("speed") == "fast" or None,
        "betas": beta_names(body.value("anthropic_beta"), body.value("betas")),
        "cached_mc": unless_default(body.value("context_management")),
        "effort": output.get("effort"),
        "extra_body": body.others(_DEFINED) or None,
        "thinking": thinking_setting(body.value("thinking")),
        "tool_choice": unless_default(without(mapping(body.value("tool_choice"))), {"type": "auto"}),
        "output_format": output.get("format") or body.value("output_format"),
        "task_budget": output.get("task_budget"),
        "skills": dig(body.value("container"), "skills"),
        "mcp_servers": unless_default(without_credentials(body.value("mcp_servers"))),
    }


def thinking_setting(thinking: object) -> Json | None:
    """The mode and budget. How thinking is displayed does not enter the prompt."""
    setting = without(mapping(thinking), "display", "block_binding")
    return setting if setting and setting.get("type") != "disabled" else None


def tool(value: Any, path: str) -> Iterator[Part]:
    definition = mapping(value)
    if not definition.get("defer_loading"):
        yield blocks.tool(without(definition, "cache_control"), path)
    yield from breakpoints(definition.get("cache_control"))


def system(value: Any, path: str) -> Iterator[Part]:
    if path.endswith("[0]") and _BILLING.fullmatch(string(dig(value, "text"))):
        return breakpoints(value.get("cache_control"))
    return _system_as_sent(value, path)


def _system_as_sent(value: Any, path: str) -> Iterator[Part]:
    return _block(value, path, "system")


def message(value: Any, path: str) -> Iterator[Part]:
    fields = mapping(value)
    role = blocks.role_of(fields.get("role"))
    yield from blocks.content(fields.get("content"), f"{path}.content", role, _block)
    if role == "system" and (directives := without(fields, "role", "content", "cache_control")):
        yield blocks.other("directive", directives, path, role)
    yield from breakpoints(fields.get("cache_control"))


def _block(value: Any, path: str, role: str) -> Iterator[Part]:
    if not isinstance(value, dict):
        yield from blocks.bare(value, path, role)
        return
    kind = value.get("type")
    if kind in ("text", None) and isinstance(value.get("text"), str):
        yield from blocks.text(value["text"], path, role, without(value, "type", "text", "cache_control"))
    elif kind == "tool_result":
        content = blocks.content(value.get("content"), path, role, _block)
        yield from blocks.tool_result(value.get("tool_use_id"), content, path, failed=bool(value.get("is_error")))
    elif kind == "tool_use" or kind in _SERVER_CALLS:
        yield blocks.tool_call(value.get("id"), value.get("name"), value.get("input"), path, kind)
    elif kind in ("thinking", "redacted_thinking"):
        yield blocks.thinking(string(value.get("thinking")), value.get("signature") or value.get("data"), path)
    elif kind == "compaction" and string(value.get("content")):
        yield from blocks.text(value["content"], path, role, kind=kind)
    elif kind == "document" and dig(value, "source", "type") == "text":
        rest = without(value, "type", "source", "cache_control")
        yield from blocks.text(string(value["source"].get("data")), path, role, rest, kind)
    elif kind in ("image", "document") and dig(value, "source", "type") != "content":
        yield blocks.media(kind, without(value, "type", "cache_control"), path, role)
    else:
        yield blocks.other(kind, without(value, "cache_control"), path, role)
    yield from breakpoints(value.get("cache_control"))


def read_reply(events: list[Json]) -> Reply:
    answer: Json = {}
    usage: Json = {}
    content: list[Json] = []
    for event in events:
        kind = event.get("type")
        if kind == "content_block_start":
            content.append(mapping(event.get("content_block")))
        elif kind in ("message", "message_start", "message_delta", None):
            update = mapping(event.get("message")) if kind == "message_start" else event
            answer |= without(update)
            content += mappings(update.get("content"))
            usage |= without(mapping(update.get("usage")))  # later counts are totals so far
            if kind == "message_start":
                usage.pop("output_tokens", None)  # a placeholder
    kinds = {string(block.get("type")) for block in content}
    counts, steps = anthropic_usage(usage), anthropic_steps(usage)
    edits = [label(edit.get("type")) for edit in mappings(dig(answer, "context_management", "applied_edits"))]
    changes = [label(change.get("type")) for change in mappings(answer.get("input_transformations"))]
    return Reply(
        id=label(answer.get("id")),
        model=label(answer.get("model")),
        usage=counts,
        settings={"fast_mode": None} if usage.get("speed") == "standard" else {},
        scope=billed_scope(usage),
        failed=not usage and any(event.get("error") for event in events),
        summed=bool(steps) or _used_server_tools(kinds, usage),
        steps=steps,
        advisor_steps=advisor_steps(usage),
        reported_cost_usd=reported_cost_usd(usage),
        lifetime_unstated=lifetime_unstated(usage, counts),
        diagnosis=label(dig(answer, "diagnostics", "cache_miss_reason", "type")),
        hints=tuple(dict.fromkeys(filter(None, edits + changes))),
        compaction_level=_compaction_level(kinds, edits),
        calls=blocks.called((call.get("id"), call.get("name")) for call in content if call.get("type") == "tool_use"),
    )


def billed_scope(usage: Json) -> Json:
    """A workspace can keep inference in the US, at a surcharge, without the request asking for it."""
    return {"region": "us"} if usage.get("inference_geo") == "us" else {}


def _used_server_tools(kinds: Iterable[str], usage: Json) -> bool:
    """The usage counts only some server tools, so the response's kinds of block are checked too."""
    counted = any(map(count, mapping(usage.get("server_tool_use")).values()))
    return counted or any(kind in _SERVER_CALLS or kind.endswith("_tool_result") for kind in kinds)


def _compaction_level(kinds: set[str], edits: list[str]) -> CompactionLevel | None:
    if "compaction" in kinds:
        return "autocompact"
    return "api_microcompact" if any(edit.startswith("clear_") for edit in edits) else None
