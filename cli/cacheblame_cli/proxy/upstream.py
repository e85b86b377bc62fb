"""The places that the proxy forwards to, and no others."""

import asyncio
import http.client
import re
import socket
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import urlsplit

import httpcore2

from cacheblame.transport.addresses import base_url, is_loopback, pool_options
from cacheblame_cli.proxy.admission import RefusedError

_NAMED = re.compile(r"(?:([\w-]+)=)?(.*)", re.ASCII | re.DOTALL)
_FIRST_SEGMENT = re.compile(r"/([^/?]*)/?(.*)", re.DOTALL)
_CONNECT_SECONDS = 30  # the only timeout: a model may think for many minutes, and its client can hang up


class Upstream:
    def __init__(self, base_url: str) -> None:
        self.base_url = base_url
        parts, options = urlsplit(base_url), pool_options(base_url)
        self.host, self.port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        self.host_header, self.path = parts.netloc.encode(), parts.path.encode()
        self._ssl_context, self._proxy = options["ssl_context"], options.get("proxy")
        if self._proxy and self._proxy.url.scheme != b"http":
            raise ValueError("the environment names a proxy for it, and only an http:// one can be used")

    async def connect(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        """Raises `OSError`, `UnicodeError` or `HTTPException`."""
        loop = asyncio.get_running_loop()
        ssl, name = self._ssl_context, self.host if self._ssl_context else None
        async with asyncio.timeout(_CONNECT_SECONDS):
            if self._proxy:
                tunnel = await asyncio.to_thread(self._tunnel, self._proxy)
                await loop.create_connection(protocol, sock=tunnel, ssl=ssl, server_hostname=name)
            else:
                await loop.create_connection(protocol, self.host, self.port, ssl=ssl, happy_eyeballs_delay=0.25)

    def _tunnel(self, via: httpcore2.Proxy) -> socket.socket:
        proxy = http.client.HTTPConnection(via.url.host.decode(), via.url.port or 80, timeout=_CONNECT_SECONDS)
        proxy.set_tunnel(self.host, self.port, {name.decode(): value.decode() for name, value in via.headers})
        proxy.connect()
        tunnel: socket.socket = proxy.sock
        return tunnel


class Upstreams:
    """Each is served below its name, and the one without a name gets all other paths."""

    def __init__(self, by_name: Mapping[str, Upstream]) -> None:
        self.by_name = by_name

    @classmethod
    def parse(cls, given: Iterable[str], own_port: int) -> "Upstreams":
        """From `[NAME=]URL`. Raises `OSError` or `ValueError`."""
        by_name: dict[str, Upstream] = {}
        for text in given:
            name, url = _NAMED.findall(text)[0]
            if name in by_name:
                raise ValueError("give each one a name of its own, as in openai=https://api.openai.com")
            by_name[name] = upstream = Upstream(base_url(url))
            if upstream.port == own_port and is_loopback(upstream.host):
                raise ValueError("that is the proxy's own address")
        return cls(by_name)

    def route(self, target: str) -> tuple[Upstream, str]:
        """The upstream for a request's target, and the target below that. Raises `RefusedError`."""
        name, rest = _FIRST_SEGMENT.findall(target)[0]
        if name and name in self.by_name:
            upstream, target = self.by_name[name], f"/{rest}"
        elif "" in self.by_name:
            upstream = self.by_name[""]
        else:
            raise RefusedError(404, f"the path must begin with an upstream's name: {', '.join(self.by_name)}")
        # Vercel's AI SDK adds the version to this base URL, as it does to no other.
        if upstream.base_url == "https://api.anthropic.com" and target.startswith("/messages"):
            target = f"/v1{target}"
        return upstream, target
