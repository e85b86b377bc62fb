"""Which requests the proxy forwards, and which of their headers."""

from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from cacheblame.capture.tags import TAG_HEADER
from cacheblame.transport.addresses import names_loopback

# Addressed to the proxy, or an offer to leave HTTP/1.1.
_NOT_FORWARDED = (b"host", b"proxy-authorization", b"proxy-connection", b"upgrade", b"http2-settings")


class RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def admit(version: bytes, target: str, headers: Mapping[str, str]) -> None:
    if not target.startswith("/") or ".." in unquote(target.partition("?")[0]).replace("\\", "/").split("/"):
        raise RefusedError(400, "it forwards only to its upstreams; use it as a base URL, not as HTTP_PROXY")
    host = headers.get("host", "")
    if not names_loopback(host):
        raise RefusedError(403, "the Host header does not name this machine")
    foreign_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if foreign_site or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise RefusedError(403, "it takes no requests from web pages")
    if "transfer-encoding" in headers and "content-length" in headers:
        raise RefusedError(400, "the request has both Transfer-Encoding and Content-Length")
    if headers.get("upgrade", "").lower() == "websocket":
        raise RefusedError(426, "it does not carry WebSockets; use HTTP")
    if version != b"1.1":
        raise RefusedError(505, "it speaks only HTTP/1.1")


def forwarded(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if not _is_for_the_proxy(name.lower())]


def _is_for_the_proxy(name: bytes) -> bool:
    return name in _NOT_FORWARDED or name.startswith(TAG_HEADER.encode())


def as_text(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    """By lower-case name, with repeated headers joined."""
    joined: dict[str, str] = {}
    for raw_name, raw_value in headers:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode(errors="replace")
        joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined
