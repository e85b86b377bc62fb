"""Keeps the `incidents` command of version 0.1.0 working.

It fails on a cause or owner that it does not know, and it sends a list's parameters when it asks for one incident.
"""

from typing import Any

import msgspec
from fastapi import Request

_NEAREST = {
    "marker_ignored": {"cause": "marker_missing"},
    "provider_miss": {"cause": "unexplained", "owner": "unknown"},
}


def is_first_release(request: Request) -> bool:
    return request.headers.get("user-agent") == "cacheblame"  # later versions add their number


def as_known_to(request: Request, answer: object) -> object:
    """An incident or a page of them. Only the first release's command gets other names, and titles stay as they are."""
    if not is_first_release(request):
        return answer
    plain: dict[str, Any] = msgspec.to_builtins(answer)
    for each in filter(None, plain.get("items", (plain, plain.get("latest")))):
        each.update(_NEAREST.get(each["cause"], {}))
    return plain
