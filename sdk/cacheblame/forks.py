"""Side requests that read their parent's cache."""

from collections.abc import Iterable, Mapping
from typing import Any

from cacheblame.parsing.sdk_objects import as_sent
from cacheblame.parsing.values import Json
from cacheblame.providers.models import MAX_MARKERS, cache_rules


def fork(parent_request: Mapping[str, Any], messages: Iterable[Any], *, cache_tail: bool = True) -> dict[str, Any]:
    """The parent's request with `messages` added, and every setting kept so that it reads the parent's cache.

    `parent_request` is the keyword arguments of an Anthropic Messages, OpenAI Chat or Responses call. With
    `cache_tail=False` the added messages are not written to the cache, which suits a request that nothing continues.
    """
    request: Json = as_sent(dict(parent_request))
    field = "input" if "input" in request else "messages"
    history = request.get(field)
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    if not isinstance(history, list):
        raise ValueError("The parent request needs a list of `messages`, or an `input`")
    if request.get("conversation"):
        raise ValueError("A fork would be added to the parent's `conversation`: use `previous_response_id` instead")
    if isinstance(messages, str | Mapping):
        raise TypeError("`messages` is the list of messages to add")
    tail = as_sent(list(messages))
    request[field] = history + tail
    rules = cache_rules(str(request.get("model")))
    if request.get("prompt_cache_options") or (rules.family == "gpt" and rules.marker_lifetimes):
        _place_breakpoints(request, history, tail, cache_tail)
    else:
        _place_cache_control(request, history, tail, cache_tail)
    return request


def _place_cache_control(request: Json, history: list[Json], tail: list[Json], cache_tail: bool) -> None:
    _unmark(tail, "cache_control")
    if automatic := request.get("cache_control"):
        # The automatic marker would move to the tail's end, from where the parent's entry may be out of reach.
        del request["cache_control"]
        _mark_end(history, "cache_control", automatic)
    in_history = _marked(history, "cache_control")
    if cache_tail and in_history and _mark_end(tail, "cache_control", in_history[-1]["cache_control"]):
        inherited = _marked([request.get("tools"), request.get("system")], "cache_control") + in_history
        if len(inherited) >= MAX_MARKERS:
            del inherited[-2]["cache_control"]


def _place_breakpoints(request: Json, history: list[Json], tail: list[Json], cache_tail: bool) -> None:
    name, marker = "prompt_cache_breakpoint", {"mode": "explicit"}
    text_type = "input_text" if "input" in request else "text"
    options = request.get("prompt_cache_options") or {}
    _unmark(tail, name)
    if options.get("mode") == "explicit":
        if cache_tail and (inherited := _marked(history, name)):
            _mark_end(_inputs(tail), name, inherited[-1][name], text_type)
    elif not cache_tail and _mark_end(_inputs(history), name, marker, text_type):
        request["prompt_cache_options"] = options | marker


def _inputs(items: list[Json]) -> list[Json]:
    """What OpenAI's implicit breakpoint can end on."""
    return [item for item in items if item.get("role") in ("user", "tool") or "output" in item]


def _mark_end(messages: list[Json], name: str, marker: Json, text_type: str = "text") -> bool:
    """Marks the last block that can carry a marker, if there is one."""
    for message in reversed(messages):
        field = "output" if "output" in message else "content"
        blocks = message.get(field) or []
        if isinstance(blocks, str):
            blocks = [{"type": text_type, "text": blocks}]
        for block in reversed(blocks if isinstance(blocks, list) else []):
            if block.get("type") not in ("thinking", "redacted_thinking") and block.get("text") != "":
                block[name] = block.get(name) or dict(marker)
                message[field] = blocks
                return True
    return False


def _marked(value: Any, name: str) -> list[Json]:
    """The blocks that carry a marker, in cache order."""
    if isinstance(value, list):
        return [block for part in value for block in _marked(part, name)]
    if isinstance(value, dict):
        return _marked([value.get("content"), value.get("output")], name) + ([value] if value.get(name) else [])
    return []


def _unmark(messages: list[Json], name: str) -> None:
    for block in _marked(messages, name):
        del block[name]
