"""What a URL says about a call. Nothing else of it is kept: its query and user name can hold keys."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.values import label
from cacheblame.providers.routes import route_of, without_query

_REGION = re.compile(r"^bedrock[\w-]*\.([a-z]+(?:-[a-z]+)+-\d+)\.|/locations/([\w-]+)/")


class Endpoint(NamedTuple):
    api: str
    host: str
    model: str
    region: str


def endpoint_of(url: str) -> Endpoint | None:
    return _endpoint_of(without_query(url))


def host_of(name: str, port: int | None) -> str:
    name = f"[{name}]" if ":" in name else name
    return label(name if port in (None, 80, 443) else f"{name}:{port}").lower()


@lru_cache(maxsize=256)
def _endpoint_of(url: str) -> Endpoint | None:
    try:
        parts = urlsplit(url)
        host = host_of(parts.hostname or "", parts.port)
    except ValueError:
        raise UnreadableError("url", "is not a valid URL") from None
    if not (route := route_of(url)):
        return None
    region = _REGION.search(host + unquote(parts.path))
    return Endpoint(route.api, host, label(route.model), label(region[1] or region[2]) if region else "")
