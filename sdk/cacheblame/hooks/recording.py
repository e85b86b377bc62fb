"""A model call in progress. On the caller's thread it only keeps references to what passes by."""

import sys
import time
import weakref
from collections.abc import Callable, Mapping

from cacheblame.hooks.compaction import notice_for
from cacheblame.hooks.tagging import calling_source, declared
from cacheblame.model.exchange import Exchange
from cacheblame.parsing.encodings import decoded
from cacheblame.transport.outcomes import capture_internal_errors

# Those whose response has begun and not ended. A set's add, discard and copy need no lock.
_open: set["Recording"] = set()


class Recording:
    """Goes to `deliver` when its response ends, is closed or is collected. A failed call goes nowhere."""

    def __init__(
        self,
        deliver: Callable[["Recording"], None],
        tags: Mapping[str, str],
        url: str,
        body: bytes,
        headers: Mapping[str, str],
    ) -> None:
        self._time_us = time.time_ns() // 1000
        self._started = time.monotonic()
        self._deliver = deliver
        self._url, self._body, self._request_headers = url, body, headers
        context_tags, self._dimensions = declared.get()
        self.tags = {**tags, **context_tags}
        if "source" not in self.tags and (source := calling_source()):
            self.tags["source"] = source
        self._notice = notice_for(context_tags)
        self._answered = self._finished = False
        self._duration_ms: int | None = None
        self._finalizer: weakref.finalize[[], object] | None = None
        self.chunks: list[bytes] = []

    def answer(self, status: int, headers: Mapping[str, str], *, encoding: str = "") -> bool:
        """Whether the call succeeded. If so, its response is to be appended to `chunks`, still in `encoding`."""
        self._answered = 200 <= status < 300
        self._response_headers, self._encoding = headers, encoding
        if self._answered and self._notice:
            self._notice.spend()
        return self._answered

    def follow(self, body: object, *, streamed: bool) -> None:
        """Finishes when `body` is collected, at the latest: an application may drop a response without closing it."""
        self._finalizer = weakref.finalize(body, self.finish)
        self._finalizer.atexit = False
        self._streamed = streamed
        _open.add(self)

    def finish(self) -> None:
        if self._finished or not self._answered or sys.is_finalizing():  # by then a dead thread may hold any lock
            return
        self._finished = True
        with capture_internal_errors:
            self._duration_ms = int((time.monotonic() - self._started) * 1000)
            _open.discard(self)
            if self._finalizer:
                self._finalizer.detach()
            self._deliver(self)

    @property
    def size(self) -> int:
        """About the bytes that this holds on to."""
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


def deliver_open_streams() -> None:
    """Delivers what has arrived of streams that may have been abandoned.

    One that goes on is delivered again when it ends, and the fuller record replaces this one. That takes an id,
    which comes with the first event, so a stream without one is left alone.
    """
    for recording in _open.copy():
        if recording._streamed and recording.chunks:
            with capture_internal_errors:
                recording._deliver(recording)


def finish_open_calls() -> None:
    for recording in _open.copy():
        recording.finish()


def disown_open_calls() -> None:
    while _open:
        _open.pop()._finished = True


def _lower(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}
