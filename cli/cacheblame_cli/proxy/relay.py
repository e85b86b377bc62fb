"""Joins each client's connection to one of its own upstream.

The two live and end together. So keep-alive needs no translating, a response needs no reframing, and a client that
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

from cacheblame.hooks.settings import Options
from cacheblame_cli.proxy.admission import RefusedError
from cacheblame_cli.proxy.exchange import ProxiedExchange
from cacheblame_cli.proxy.upstream import Upstream


async def serve(listener: socket.socket, upstream: Upstream, settings: Options) -> None:
    """Runs until it is cancelled."""
    loop = asyncio.get_running_loop()
    with closing(await loop.create_server(lambda: _Relay(upstream, settings), sock=listener, backlog=1024)):
        await loop.create_future()


class _Relay(asyncio.Protocol):
    """The client's end."""

    client: asyncio.Transport

    def __init__(self, upstream: Upstream, settings: Options) -> None:
        self._upstream, self._settings = upstream, settings
        self._passage = ProxiedExchange(upstream, settings)
        self._connecting: asyncio.Task[None] | None = None
        self._onward: asyncio.Transport | None = None
        self._unsent = bytearray()
        self._ending = False

    def connection_made(self, transport: Any) -> None:
        self.client = transport

    def data_received(self, data: bytes) -> None:
        if self._ending:
            return
        try:
            onward = self._passage.request_data(data)
        except RefusedError as refusal:
            self._end(refusal.status, str(refusal))
            return
        if self._onward:
            self._onward.write(onward)
            self._move_on()
        elif onward:
            self._unsent += onward
            self._connecting = self._connecting or asyncio.create_task(self._connect())

    def pause_writing(self) -> None:
        if self._onward:
            self._onward.pause_reading()

    def resume_writing(self) -> None:
        if self._onward:
            self._onward.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave_upstream()

    def upstream_made(self, transport: asyncio.Transport) -> None:
        self._onward = transport
        transport.write(bytes(self._unsent))
        self._unsent.clear()

    def upstream_data(self, data: bytes) -> None:
        self.client.write(data)
        try:
            self._passage.response_data(data)
        except h11.RemoteProtocolError as error:
            self.upstream_lost(error)
        else:
            self._move_on()

    def upstream_lost(self, error: Exception | None) -> None:
        if self._ending:
            return
        if self._passage.method and not self._passage.answered:
            cause = (str(error) or type(error).__name__) if error else "it hung up"
            self._end(502, f"no answer from {self._upstream.base_url} ({cause})")
        else:
            self._leave_upstream()
            self.client.close()

    async def _connect(self) -> None:
        try:
            await self._upstream.connect(lambda: _Onward(self))
        except (OSError, UnicodeError, HTTPException) as error:
            self.upstream_lost(error)

    def _move_on(self) -> None:
        if self._passage.done:
            surplus, self._passage = self._passage.surplus, ProxiedExchange(self._upstream, self._settings)
            if surplus:
                self.data_received(surplus)

    def _end(self, status: int, reason: str) -> None:
        self._leave_upstream()
        if not self._passage.answered:
            self.client.write(_error_response(status, reason, self._passage.method))
        # Closing on unread bytes would reset the connection, and the client might never see the answer.
        self.client.write_eof()
        self.client.resume_reading()
        asyncio.get_running_loop().call_later(5, self.client.close)

    def _leave_upstream(self) -> None:
        self._ending = True
        self._passage.close()
        if self._onward:
            self._onward.abort()
        elif self._connecting:
            self._connecting.cancel()


class _Onward(asyncio.Protocol):
    """The upstream's end."""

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
