"""Pairs each connection from a client with its own connection to an upstream.

The two open and close together. So keep-alive needs no translating, a response needs no reframing, and a client that
hangs up stops the generating, and the billing, upstream. These are plain asyncio protocols, since an HTTP client
library takes several times as long over each event of a stream.
"""

import asyncio
import socket
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

import h11
import msgspec

from cacheblame.options import Options
from cacheblame_cli.proxy.admission import RefusedError
from cacheblame_cli.proxy.exchange import ProxiedExchange
from cacheblame_cli.proxy.upstream import Upstream, Upstreams


def listen(port: int) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each event of a stream leaves at once
    return listener


async def serve(listener: socket.socket, upstreams: Upstreams, options: Options) -> None:
    """Runs until it is cancelled."""
    loop = asyncio.get_running_loop()
    with closing(await loop.create_server(lambda: _Relay(upstreams, options), sock=listener, backlog=1024)):
        await loop.create_future()


class _Relay(asyncio.Protocol):
    """The connection from a client."""

    client: asyncio.Transport

    def __init__(self, upstreams: Upstreams, options: Options) -> None:
        self._upstreams, self._options = upstreams, options
        self._exchange = ProxiedExchange(upstreams, options)
        self._upstream: Upstream | None = None  # the one that is connected, or being connected to
        self._connecting: asyncio.Task[None] | None = None
        self._upstream_transport: asyncio.Transport | None = None
        self._unsent = bytearray()
        self._ending = False

    def connection_made(self, transport: Any) -> None:
        self.client = transport

    def data_received(self, data: bytes) -> None:
        if self._ending:
            return
        try:
            outgoing = self._exchange.request_data(data)
        except RefusedError as refusal:
            self._refuse(refusal.status, str(refusal))
            return
        if (upstream := self._exchange.upstream) and upstream is not self._upstream:
            self._disconnect()  # a client may keep one connection for all the upstreams
            self._upstream, self._connecting = upstream, asyncio.create_task(self._connect(upstream))
        if self._upstream_transport:
            self._upstream_transport.write(outgoing)
            self._start_next_exchange()
        else:
            self._unsent += outgoing

    def pause_writing(self) -> None:
        if self._upstream_transport:
            self._upstream_transport.pause_reading()

    def resume_writing(self) -> None:
        if self._upstream_transport:
            self._upstream_transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._close_upstream()

    def upstream_made(self, transport: asyncio.Transport) -> None:
        self._upstream_transport = transport
        transport.write(bytes(self._unsent))
        self._unsent.clear()

    def upstream_data(self, data: bytes) -> None:
        self.client.write(data)
        try:
            self._exchange.response_data(data)
        except h11.RemoteProtocolError as error:
            self.upstream_lost(error)
        else:
            self._start_next_exchange()

    def upstream_lost(self, error: Exception | None) -> None:
        if self._ending:
            return
        if self._exchange.upstream and not self._exchange.answered:
            cause = (str(error) or type(error).__name__) if error else "it hung up"
            self._refuse(502, f"no answer from {self._exchange.upstream.base_url} ({cause})")
        else:
            self._close_upstream()
            self.client.close()

    async def _connect(self, upstream: Upstream) -> None:
        try:
            await upstream.connect(lambda: _UpstreamProtocol(self))
        except (OSError, UnicodeError, HTTPException) as error:
            self.upstream_lost(error)

    def _start_next_exchange(self) -> None:
        if self._exchange.done:
            pipelined, self._exchange = self._exchange.pipelined, ProxiedExchange(self._upstreams, self._options)
            if pipelined:
                self.data_received(pipelined)

    def _refuse(self, status: int, reason: str) -> None:
        self._close_upstream()
        if not self._exchange.answered:
            self.client.write(_error_response(status, reason, self._exchange.method))
        # Closing on unread bytes would reset the connection, and the client might never see the answer.
        self.client.write_eof()
        self.client.resume_reading()
        asyncio.get_running_loop().call_later(5, self.client.close)

    def _close_upstream(self) -> None:
        self._ending = True
        self._exchange.close(connected=self._upstream_transport is not None)
        self._disconnect()

    def _disconnect(self) -> None:
        if transport := self._upstream_transport:
            self._upstream_transport = None
            transport.set_protocol(asyncio.Protocol())  # so that its closing does not end the client's connection
            transport.abort()
        elif self._connecting:
            self._connecting.cancel()


class _UpstreamProtocol(asyncio.Protocol):
    """The connection to the upstream."""

    def __init__(self, relay: _Relay) -> None:
        self._relay = relay

    def connection_made(self, transport: Any) -> None:
        self._relay.upstream_made(transport)

    def data_received(self, data: bytes) -> None:
        self._relay.upstream_data(data)

    def pause_writing(self) -> None:
        self._relay.client.pause_reading()

    def resume_writing(self) -> None:
        self._relay.client.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._relay.upstream_lost(exc)


def _error_response(status: int, reason: str, method: bytes) -> bytes:
    """In a shape that the providers' SDKs show to their users."""
    error = {"type": "proxy_error", "message": f"cacheblame proxy: {reason}"}
    body = msgspec.json.encode({"type": "error", "error": error})
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + (b"" if method == b"HEAD" else body)
