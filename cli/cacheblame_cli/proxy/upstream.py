"""The one place that the proxy forwards to."""

import asyncio
import http.client
import socket
from collections.abc import Callable
from urllib.parse import urlsplit

import httpcore2

from cacheblame.transport.addresses import pool_options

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
