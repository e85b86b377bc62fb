"""Follows one attempt at a model call, from its request to the end of its response."""

import sys
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace

from cacheblame.capture.compaction import Compactions
from cacheblame.capture.frameworks import current_trace_id
from cacheblame.capture.origin import Origin
from cacheblame.capture.records import Call
from cacheblame.capture.tags import declared

# A gateway gave up waiting for the provider, which may have gone on.
_GATEWAY_TIMEOUTS = (504, 524)
# The exceptions by which httpx, urllib3, botocore and aiohttp say that a request did not leave in full. They go by
# name, because those libraries may not be installed.
_NEVER_SENT = {
    *("ConnectError", "ConnectTimeout", "PoolTimeout", "WriteError", "WriteTimeout", "ProxyError"),
    *("UnsupportedProtocol", "LocalProtocolError", "NewConnectionError", "ConnectTimeoutError", "InvalidSchema"),
    *("ClientConnectorError", "ConnectionTimeoutError", "ConnectionRefusedError", "SSLCertVerificationError"),
}
_MAX_CAUSES = 8


class Recording:
    """Delivers the call when its response ends, is closed or is garbage-collected.

    Send the request inside `with recording:`, so that an attempt without an answer is delivered too: the provider
    may have billed it and written its cache. An attempt that was refused, or never left, is not delivered.
    """

    def __init__(
        self,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        *,
        tags: Mapping[str, str],
        origin: Origin | None,
        deliver: Callable[[Call], None],
        open_calls: set["Recording"],
        compactions: Compactions,
    ) -> None:
        self._started = time.monotonic()
        self._deliver, self._open_calls, self._compactions = deliver, open_calls, compactions
        context_tags, dimensions = declared.get()
        self._notice = notice = compactions.notice_for(context_tags)
        self._call = Call(
            url=url,
            request=body,
            request_headers=headers,
            time_us=time.time_ns() // 1000,
            tags={**(origin.default_tags() if origin else {}), **tags, **context_tags},
            origin=origin,
            trace_id=current_trace_id() if origin else "",
            dimensions=dimensions,
            compacted=notice is not None,
            compaction_level=notice.level if notice else None,
        )
        self.keep = self._call.chunks.append  # takes each piece of the response's body
        self.is_waiting = True  # for the response to begin
        self._is_open = False
        self._body: weakref.ref[object] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self.fail(error)

    def fail(self, error: BaseException | None = None) -> None:
        """Says that no response will come."""
        was_waiting, self.is_waiting = self.is_waiting, False
        if was_waiting and not _was_never_sent(error):
            self._call.unanswered = self._is_open = True
            self.finish()

    def start_response(self, status: int, headers: Mapping[str, str]) -> bool:
        """Returns whether the call succeeded. If it did, pass its body to `keep`, and then call `finish`."""
        if status in _GATEWAY_TIMEOUTS:
            self.fail()
        self.is_waiting, self._is_open = False, 200 <= status < 300
        if self._is_open:
            self._call.response_headers = headers
            if self._notice:
                self._compactions.use_up(self._notice)
        return self._is_open

    def follow(self, body: object) -> None:
        """Finishes when `body` is collected, at the latest: an application may drop a response without closing it."""
        self._body = weakref.ref(body, lambda _: self.finish())
        self._open_calls.add(self)

    def finish(self) -> None:
        if self._is_open and not sys.is_finalizing():  # by then a dead thread may hold any lock
            self.discard()
            self._call.duration_ms = int((time.monotonic() - self._started) * 1000)
            self._deliver(self._call)

    def deliver_so_far(self) -> None:
        """Delivers what has arrived of a stream that may have been abandoned.

        If the stream goes on, it is delivered again when it ends, and the fuller record replaces this one. They are
        matched by the id in the first event, so a stream that has none yet is left alone.
        """
        if self._call.chunks and "stream" in self._call.response_headers.get("content-type", ""):
            self._deliver(replace(self._call, chunks=self._call.chunks.copy()))

    def discard(self) -> None:
        """Stops following the call without delivering it."""
        self._is_open, self._body = False, None
        self._open_calls.discard(self)


def _was_never_sent(error: BaseException | None) -> bool:
    for _ in range(_MAX_CAUSES):
        if error is None:
            break
        if any(kind.__name__ in _NEVER_SENT for kind in type(error).__mro__):
            return True
        error = error.__cause__ or error.__context__
    return False
