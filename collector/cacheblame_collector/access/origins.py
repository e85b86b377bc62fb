"""Where a request comes from, as far as its headers tell."""

from starlette.requests import HTTPConnection

from cacheblame.transport.addresses import is_loopback, names_loopback

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "cf-connecting-ip", "true-client-ip", "x-envoy-")


def why_not_local(request: HTTPConnection) -> str | None:
    """Why a request does not count as local. None if a program on this machine sent it straight to this service."""
    # With a bare proxy_pass, nginx adds no header and rewrites Host. Only its HTTP/1.0 gives it away.
    if request.scope["http_version"] == "1.0" or any(name.startswith(_PROXY_HEADERS) for name in request.headers):
        return "it was forwarded by a proxy"
    if not names_loopback(request.headers.get("host", "")):
        return "its Host header does not name this machine"
    return None


def is_local(request: HTTPConnection) -> bool:
    """Whether it came from this machine, by its connection as well as its headers."""
    return request.client is not None and is_loopback(request.client.host) and not why_not_local(request)


def from_another_site(request: HTTPConnection, public_url: str | None) -> bool:
    """Whether a page of another origin made a browser send this. Following a link here does not count."""
    headers = request.headers
    if (origin := headers.get("origin")) is not None:
        host = headers.get("host")
        return origin not in (public_url, f"http://{host}", f"https://{host}")
    follows_link = request.scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link
