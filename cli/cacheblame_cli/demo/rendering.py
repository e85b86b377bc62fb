"""How a simulated provider turns a request into the prompt that it caches.

This follows the providers' documents and shares no code with the readers, so that each can test the other.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]

BYTES_PER_TOKEN = 4
OPENAI_LIFETIME_SECONDS = 1_800
_MEDIA_TOKENS = 1_500
_OPENAI_SETTINGS = (
    "prompt_cache_key",
    "service_tier",
    "parallel_tool_calls",
    "reasoning_effort",
    "response_format",
    "verbosity",
    "text",
)
_LIFETIMES = {"5m": 300, "1h": 3_600}
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_THINKING = ("thinking", "redacted_thinking")
_WEB_TOOLS = ("web_search_", "web_fetch_")
_FORGETS_THINKING = re.compile(r"claude-3|(opus|sonnet)-4(-[01]\b|-20|@|$)|(sonnet|haiku)-4-5")
_MEDIUM_BY_DEFAULT = re.compile(r"(opus|haiku)-5-5")

_encode = msgspec.json.Encoder().encode


class InvalidRequestError(ValueError):
    """What the provider answers with status 400."""


class PromptPiece(NamedTuple):
    """A block of the prompt, or the settings that enter the cache key at that point, which cost no tokens."""

    data: bytes
    tokens: int = 0
    kind: str = "settings"
    lifetime_seconds: int = 0  # of its breakpoint, if it is one


def anthropic_prompt(request: Json, betas: Sequence[str] = ()) -> list[PromptPiece]:
    tools = [tool for tool in request.get("tools") or () if not tool.get("defer_loading")]
    web_tools = [tool for tool in tools if (tool.get("type") or "").startswith(_WEB_TOOLS)]
    system = _blocks(request.get("system"))
    if system and system[0].get("text", "").startswith("x-anthropic-billing-header:"):
        system = system[1:]
    turns = list(_visible_blocks(request))
    inner = [part for _, block in turns for part in (block, *_nested(block))]
    output = request.get("output_config") or {}
    system_settings = [
        request.get("speed") == "fast",
        any(part.get("type") == "document" and (part.get("citations") or {}).get("enabled") for part in inner),
        output.get("format"),
        output.get("task_budget"),
        sorted(set(betas)),
    ]
    message_settings = [
        request.get("tool_choice") or {"type": "auto"},
        request.get("thinking"),
        output.get("effort") or ("medium" if _MEDIUM_BY_DEFAULT.search(request["model"]) else "high"),
        request.get("context_management"),
        any(part.get("type") == "image" for part in inner),
    ]
    pieces = [
        *(_piece("tools", tool) for tool in tools if tool not in web_tools),
        PromptPiece(_encode(system_settings)),
        *(_piece("system", block) for block in web_tools + system),
        PromptPiece(_encode(message_settings)),
        *(_piece(role, block) for role, block in turns),
    ]
    if automatic := request.get("cache_control"):
        _mark_last(pieces, _lifetime(automatic))
    lifetimes = [piece.lifetime_seconds for piece in pieces if piece.lifetime_seconds]
    if len(lifetimes) > 4:
        raise InvalidRequestError(f"at most 4 blocks may carry cache_control, and {len(lifetimes)} do")
    if lifetimes != sorted(lifetimes, reverse=True):
        raise InvalidRequestError("a 1h cache_control block must not follow a 5m one")
    return pieces


def openai_prompt(request: Json) -> list[PromptPiece]:
    """Reads a Chat Completions or Responses request. A piece of kind "ending" can take the implicit breakpoint."""
    settings = [*map(request.get, _OPENAI_SETTINGS), (request.get("reasoning") or {}).get("effort")]
    items = request.get("messages") or request.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if request.get("instructions"):
        items = [{"role": "developer", "content": request["instructions"]}, *items]
    tools = [tool for tool in request.get("tools") or () if not tool.get("defer_loading")]
    pieces = [PromptPiece(_encode(settings)), *(_piece("tools", tool) for tool in tools)]
    for item in items:
        body = "output" if isinstance(item.get("output"), str | list) else "content"
        pieces.append(_piece("item", {name: item[name] for name in item if name not in (body, "type")}))
        for part in _blocks(item.get(body)):
            data = _encode(part.get("text") or _unmarked(part))
            lifetime = OPENAI_LIFETIME_SECONDS if part.get("prompt_cache_breakpoint") else 0
            tokens = _MEDIA_TOKENS if "image_url" in part else len(data) // BYTES_PER_TOKEN
            pieces.append(PromptPiece(data, tokens, "part", lifetime))
        if body == "output" or item.get("role") in ("user", "tool", "developer", "system"):
            pieces[-1] = pieces[-1]._replace(kind="ending")
    return pieces


def _visible_blocks(request: Json) -> Iterator[tuple[str, Json]]:
    messages = [(message["role"], _blocks(message.get("content"))) for message in request["messages"]]
    forgotten = 0
    if _FORGETS_THINKING.search(request["model"]):
        for number, (role, blocks) in enumerate(messages):
            if role == "user" and any(block.get("type") != "tool_result" for block in blocks):
                forgotten = number
    for number, (role, blocks) in enumerate(messages):
        yield from ((role, block) for block in blocks if number >= forgotten or block.get("type") not in _THINKING)


def _piece(role: str, block: Json) -> PromptPiece:
    kind = block.get("type") or "tool"
    if kind in _THINKING or block.get("text") == "":
        kind = "unmarkable"
    nested = _nested(block)
    marker = next((part["cache_control"] for part in (block, *nested) if part.get("cache_control")), None)
    if marker and kind == "unmarkable":
        raise InvalidRequestError("thinking and empty text blocks cannot carry cache_control")
    envelope = _unmarked(block)
    if nested:
        envelope["content"] = [_unmarked(part) for part in nested]
    data = _encode((role, envelope))
    media = [len(_encode(part["source"])) for part in (block, *nested) if part.get("type") in ("image", "document")]
    tokens = (len(data) - sum(media)) // BYTES_PER_TOKEN + len(media) * _MEDIA_TOKENS
    return PromptPiece(data, tokens, kind, _lifetime(marker) if marker else 0)


def _mark_last(pieces: list[PromptPiece], lifetime_seconds: int) -> None:
    for index in reversed(range(len(pieces))):
        if pieces[index].kind not in ("settings", "unmarkable"):
            if pieces[index].lifetime_seconds not in (0, lifetime_seconds):
                raise InvalidRequestError("the last block's cache_control has another ttl than the request's")
            pieces[index] = pieces[index]._replace(lifetime_seconds=lifetime_seconds)
            return


def _lifetime(marker: Json) -> int:
    if (ttl := marker.get("ttl") or "5m") not in _LIFETIMES:
        raise InvalidRequestError(f"cache_control.ttl must be 5m or 1h, not {ttl}")
    return _LIFETIMES[ttl]


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def _nested(block: Json) -> list[Json]:
    return _blocks(block.get("content")) if block.get("type") == "tool_result" else []


def _unmarked(block: Json) -> Json:
    """The block without its marker. Only its own keys are sorted: order counts inside schemas and tool inputs."""
    return {name: block[name] for name in sorted(block) if name not in _MARKERS and block[name] is not None}
