"""Caps tool descriptions."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from cacheblame.client import client
from cacheblame.model.events import BudgetEvent, Limits
from cacheblame.model.fingerprints import fingerprint
from cacheblame.parsing.sdk_objects import as_sent
from cacheblame.parsing.values import label

_ELLIPSIS = "\u2026"


def cap_descriptions(tools: Iterable[Any], limit: int = Limits().tool_description) -> list[Any]:
    """Anthropic or OpenAI tools, with no description over `limit` characters.

    The collector cannot override this limit, because a change in mid-conversation would lose the whole cache.
    """
    if limit < 1:
        raise ValueError(f"`limit` must be at least 1, not {limit}")
    return [_capped(tool, limit) for tool in as_sent(list(tools))]


def _capped(tool: Any, limit: int) -> Any:
    if not isinstance(tool, dict):
        return tool
    for name in tool.keys() & {"function", "custom"}:
        tool[name] = _capped(tool[name], limit)
    if isinstance(tool.get("tools"), list):
        tool["tools"] = [_capped(member, limit) for member in tool["tools"]]
    description = tool.get("description")
    if isinstance(description, str) and len(description) > limit:
        tool["description"] = description[: limit - 1] + _ELLIPSIS
        _report_once(str(tool.get("name")), description, limit)
    return tool


@lru_cache(maxsize=1_024)
def _report_once(tool: str, description: str, limit: int) -> None:
    identity = fingerprint(("tool_description_oversized", ascii((tool, description))))
    size = len(description)
    client.report_event(
        BudgetEvent(kind="tool_description_oversized", tool=label(tool), size=size, limit=limit, identity=identity)
    )
