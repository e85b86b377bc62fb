"""One request and its response on their way through the proxy, without the I/O."""

import h11

from cacheblame.capture.recording import Recording
from cacheblame.capture.records import MAX_UNREAD_BYTES
from cacheblame.capture.tags import header_tags
from cacheblame.client import client
from cacheblame.hooks import context
from cacheblame.options import Options
from cacheblame.providers.routes import is_model_call
from cacheblame_cli.proxy.admission import RefusedError, admit, as_text, forwarded
from cacheblame_cli.proxy.upstream import Upstream, Upstreams


class ProxiedExchange:
    """The request is checked and readdressed. The response passes as it is, and is only read alongside."""

    def __init__(self, upstreams: Upstreams, options: Options) -> None:
        self._upstreams, self._options = upstreams, options
        self.upstream: Upstream | None = None  # known once a request has begun
        self._from_client, self._to_upstream = h11.Connection(h11.SERVER), h11.Connection(h11.CLIENT)
        self._url = ""
        self._headers: dict[str, str] = {}
        self._body: bytearray | None = None  # of a model call
        self._recording: Recording | None = None
        self.method = b""  # empty until a request has begun
        self.answered = self._sent = self._received = False

    @property
    def done(self) -> bool:
        return self._sent and self._received

    @property
    def pipelined(self) -> bytes:
        """What the client has sent beyond this request."""
        return self._from_client.trailing_data[0]

    def request_data(self, data: bytes) -> bytes:
        """Takes bytes from the client, and returns those to send upstream. Raises `RefusedError`."""
        self._from_client.receive_data(data)
        outgoing = []
        try:
            while isinstance(event := self._from_client.next_event(), h11.Event):
                if isinstance(event, h11.Request):
                    event = self._readdress(event)
                elif isinstance(event, h11.EndOfMessage):
                    self._record()
                elif isinstance(event, h11.Data) and self._body is not None and len(self._body) <= MAX_UNREAD_BYTES:
                    self._body += event.data  # past that size, the sender only counts it as too large
                outgoing.append(self._to_upstream.send(event) or b"")
        except h11.ProtocolError as error:
            raise RefusedError(error.error_status_hint, f"the request is not valid HTTP: {error}") from None
        return b"".join(outgoing)

    def response_data(self, data: bytes) -> None:
        """Raises `h11.RemoteProtocolError`."""
        self.answered = True
        self._to_upstream.receive_data(data)
        while isinstance(event := self._to_upstream.next_event(), h11.Event):
            if isinstance(event, h11.EndOfMessage):
                self._received = True
                self.close()
            elif not self._recording:
                continue
            elif isinstance(event, h11.Data):
                self._recording.keep(bytes(event.data))
            elif isinstance(event, h11.Response):
                succeeded = self._recording.start_response(event.status_code, as_text(event.headers))
                self._recording = self._recording if succeeded else None

    def close(self, *, connected: bool = True) -> None:
        """Reports the call with as much of its response as has passed, unless it never reached its upstream."""
        if self._recording and connected:
            self._recording.fail()
            self._recording.finish()

    def _readdress(self, request: h11.Request) -> h11.Request:
        self.method, self._headers, target = request.method, as_text(request.headers), request.target.decode("latin-1")
        admit(request.http_version, target, self._headers)
        upstream, target = self._upstreams.route(target)
        self.upstream, self._url = upstream, upstream.base_url + target
        if request.method == b"POST" and is_model_call(self._url):
            self._body = bytearray()
        headers = [(b"Host", upstream.host_header), *forwarded(request.headers.raw_items())]
        return h11.Request(method=request.method, target=upstream.path + target.encode("latin-1"), headers=headers)

    def _record(self) -> None:
        self._sent = True
        body, self._body = self._body, None
        if body:
            with context(**header_tags(self._headers)):
                self._recording = client.start_recording(
                    self._options, self._url, lambda: bytes(body), self._headers, relayed=True
                )
