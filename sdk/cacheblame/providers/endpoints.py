"""What a URL says about a call. Nothing else of it is kept: its query and user name can hold keys."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.values import label

# Clouds pass each vendor's own format through these routes, so the body decides.
BY_BODY = "by-body"

_ROUTES = [
    (re.compile(pattern), api)
    for pattern, api in {
        r"/messages$": "anthropic",
        r"(?:/deployments/(?P<model>[^/]+))?/chat/completions$": "openai-chat",
        r"/responses$": "openai-responses",
        r"/model/(?P<model>.+)/converse(?:-stream)?$": "bedrock-converse",
        r"/model/(?P<model>.+)/invoke(?:-with-response-stream)?$": BY_BODY,
        r"/(?P<model>[^/]+):(?:r|streamR)awPredict$": BY_BODY,
        r"/(?P<model>[^/]+):(?:g|streamG)enerateContent$": "gemini",
        r"/v1\w*(?:/projects/[^/]+/locations/[^/]+)?/interactions$": "gemini-interactions",
    }.items()
]
_NOT_GENERATING = re.compile(r"/threads/|/completions/[^/]+/messages|/count-tokens:")
_REGION = re.compile(r"^bedrock[\w-]*\.([a-z]+(?:-[a-z]+)+-\d+)\.|/locations/([\w-]+)/")
_LONGEST_PATH = 2_048


class Endpoint(NamedTuple):
    api: str
    host: str
    model: str
    region: str


def is_model_call(url: str) -> bool:
    try:
        return endpoint_of(url) is not None
    except UnreadableError:
        return False


def endpoint_of(url: str) -> Endpoint | None:
    return _endpoint_of(url.partition("?")[0][:_LONGEST_PATH])


def host_of(name: str, port: int | None) -> str:
    name = f"[{name}]" if ":" in name else name
    return label(name if port in (None, 80, 443) else f"{name}:{port}").lower()


@lru_cache(maxsize=256)
def _endpoint_of(url: str) -> Endpoint | None:
    try:
        parts = urlsplit(url.strip())
        host = host_of(parts.hostname or "", parts.port)
    except ValueError:
        raise UnreadableError("url", "is not a valid URL") from None
    path = unquote(parts.path).rstrip("/")
    if _NOT_GENERATING.search(path):
        return None
    for route, api in _ROUTES:
        if found := route.search(path):
            region = _REGION.search(host + path)
            model = label(found.groupdict().get("model"))
            return Endpoint(api, host, model, label(region[1] or region[2]) if region else "")
    return None
