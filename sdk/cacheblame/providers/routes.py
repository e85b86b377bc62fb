"""Which URLs are those of model calls. The hook asks this of every request, without any third-party library."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

# Clouds pass each vendor's own format through these routes, so the body decides.
BY_BODY = "by-body"

_ROUTES = [
    (re.compile(pattern), api)
    for pattern, api in {
        r"/messages$": "anthropic",
        r"(?:/deployments/(?P<model>[^/]+))?/chat/completions$": "openai-chat",
        r"/responses(?:/compact)?$": "openai-responses",
        r"/model/(?P<model>.+)/converse(?:-stream)?$": "bedrock-converse",
        r"/model/(?P<model>.+)/invoke(?:-with-response-stream)?$": BY_BODY,
        r"/(?P<model>[^/]+):(?:r|streamR)awPredict$": BY_BODY,
        r"/(?P<model>[^/]+):(?:g|streamG)enerateContent$": "gemini",
        r"/v1\w*(?:/projects/[^/]+/locations/[^/]+)?/interactions$": "gemini-interactions",
    }.items()
]
_NOT_GENERATING = re.compile(r"/threads/|/completions/[^/]+/messages|/count-tokens:")
_LONGEST_PATH = 2_048


class Route(NamedTuple):
    api: str
    model: str  # if the path names it


def is_model_call(url: str) -> bool:
    try:
        return route_of(without_query(url)) is not None
    except ValueError:
        return False


def is_model_request(url: str, body: bytes, headers: Mapping[str, str]) -> bool:
    """For a model call's URL from any client: mail, chat and survey services have `/messages` and `/responses` too."""
    route = route_of(without_query(url))
    if not (route and body):
        return False
    if route.model or "anthropic-version" in headers or "OpenAI/" in str(headers.get("user-agent")):
        return True
    return b'"model"' in body and (b'"messages"' in body or b'"input"' in body)


def without_query(url: str) -> str:
    return url.partition("?")[0][:_LONGEST_PATH].strip()


@lru_cache(maxsize=256)
def route_of(url: str) -> Route | None:
    """Takes the result of `without_query`. Raises `ValueError` if that is not a valid URL."""
    path = unquote(urlsplit(url).path).rstrip("/")
    if not _NOT_GENERATING.search(path):
        for pattern, api in _ROUTES:
            if found := pattern.search(path):
                return Route(api, found.groupdict().get("model") or "")
    return None
