"""A model call in progress. On the caller's thread it only keeps references to the bytes that pass by."""

import sys
import time
import weakref
from collections.abc import Callable, Mapping

from cacheblame.capture.compaction import Compactions
from cacheblame.capture.origin import calling_source
from cacheblame.capture.tags import declared
from cacheblame.model.exchange import Exchange
from cacheblame.parsing.encodings import decoded


class Recording:
    """One attempt at a call. It is delivered when a successful response ends, is closed or is garbage-collected."""

    def __init__(
        self,
        url: str,
        body: bytes,
        headers: Mapping[str, str],
        *,
        tags: Mapping[str, str],
        deliver: Callable[["Recording"], None],
        open_calls: set["Recording"],
        compactions: Compactions,
    ) -> None:
        self._time_us = time.time_ns() // 1000
        self._started = time.monotonic()
        self._deliver, self._open_calls, self._compactions = deliver, open_calls, compactions
        self._url, self._body, self._request_headers = url, body, headers
        context_tags, self._dimensions = declared.get()
        self.tags = {**tags, **context_tags}
        if "source" not in self.tags and (source := calling_source()):
            self.tags["source"] = source
        self._notice = compactions.notice_for(context_tags)
        self._succeeded = self._finished = self._streamed = False
        self._duration_ms: int | None = None
        self._finalizer: weakref.finalize[[], object] | None = None
        self.chunks: list[bytes] = []

    def start_response(self, status: int, headers: Mapping[str, str], *, encoding: str = "") -> bool:
        """Returns whether the call succeeded. If it did, append its body to `chunks`, still in `encoding`."""
        self._succeeded = 200 <= status < 300
        self._response_headers, self._encoding = headers, encoding
        if self._succeeded and self._notice:
            self._compactions.use_up(self._notice)
        return self._succeeded

    def follow(self, body: object, *, streamed: bool) -> None:
        """Finishes when `body` is collected, at the latest: an application may drop a response without closing it."""
        self._finalizer = weakref.finalize(body, self.finish)
        self._finalizer.atexit = False
        self._streamed = streamed
        self._open_calls.add(self)

    def finish(self) -> None:
        if self._finished or not self._succeeded or sys.is_finalizing():  # by then a dead thread may hold any lock
            return
        self.discard()
        self._duration_ms = int((time.monotonic() - self._started) * 1000)
        self._deliver(self)

    def deliver_so_far(self) -> None:
        """Delivers what has arrived of a stream that may have been abandoned.

        If the stream goes on, it is delivered again when it ends, and the fuller record replaces this one. They are
        matched by the id in the first event, so a stream that has none yet is left alone.
        """
        if self._streamed and self.chunks:
            self._deliver(self)

    def discard(self) -> None:
        """Stops following the call without delivering it."""
        self._finished = True
        self._open_calls.discard(self)
        if self._finalizer:
            self._finalizer.detach()

    @property
    def size(self) -> int:
        """Roughly how many bytes of memory this holds."""
        return len(self._body) + sum(map(len, self.chunks)) + 48 * len(self.chunks) + 4_000

    def exchange(self) -> Exchange:
        request_headers = _lower(self._request_headers)
        return Exchange(
            url=self._url,
            request=decoded(self._body, request_headers.get("content-encoding", "")),
            response=decoded(b"".join(self.chunks), self._encoding),
            time_us=self._time_us,
            duration_ms=self._duration_ms,
            request_headers=request_headers,
            response_headers=_lower(self._response_headers),
            tags=self.tags,
            dimensions=self._dimensions,
            compacted=self._notice is not None,
            compaction_level=self._notice.level if self._notice else None,
        )


def _lower(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
