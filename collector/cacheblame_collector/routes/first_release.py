"""Keeps the `incidents` command of version 0.1.0 working, which fails on a cause or owner that it does not know."""

from typing import Any

import msgspec
from fastapi import Request

_USER_AGENT = "cacheblame"  # later versions add their number
_NEAREST = {
    "marker_ignored": {"cause": "marker_missing"},
    "provider_miss": {"cause": "unexplained", "owner": "unknown"},
}


def as_known_to(request: Request, answer: object) -> object:
    """An incident or a page of them. Only the first release's command gets other names, and titles stay as they are."""
    if request.headers.get("user-agent") != _USER_AGENT:
        return answer
    plain: dict[str, Any] = msgspec.to_builtins(answer)
    for each in filter(None, plain.get("items", (plain, plain.get("latest")))):
        each.update(_NEAREST.get(each["cause"], {}))
    return plain
