"""The HTTP client to a collector."""

import gzip
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

import httpcore2
import msgspec

from cacheblame.transport.addresses import base_url, pool_options
from cacheblame.zstd import zstd

USER_AGENT = "cacheblame/0.2"  # by the number, a collector knows that it may use names that 0.1.0 lacks
DEFAULT_URL = "http://127.0.0.1:8471"
_TRANSIENT = (None, 408, 429, 500, 502, 503, 504, 507)
_LONGEST_WAIT_SECONDS = 300
_NETWORK_ERRORS = (
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
    httpcore2.UnsupportedProtocol,
    OSError,
    UnicodeError,  # a host name that DNS does not allow
)


class CollectorError(Exception):
    """The message is for users. `status` is None when no answer came."""

    def __init__(self, message: str, status: int | None = None, body: Any = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.body = body
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.status in _TRANSIENT

    def backoff_seconds(self, failures: int) -> float:
        """How long to wait after this many failures in a row. The jitter keeps a fleet from returning all at once."""
        backoff = min(0.25 * 2.0 ** min(failures - 1, 10), 10)
        return max(self.retry_after, backoff * random.SystemRandom().uniform(0.5, 1))


class Collector:
    """Keeps no connection open, so there is nothing to close and nothing that a fork could share.

    It sits on httpcore2, below the layer that tracing and mocking libraries patch.
    """

    def __init__(self, url: str, key: str | None = None, *, timeout: float = 60) -> None:
        """Raises `CollectorError` if `url` or `key` is malformed."""
        try:
            self.url = base_url(url)
        except ValueError as error:
            raise CollectorError(f"The collector's address is not valid: {error}") from None
        try:
            self._pool_options = pool_options(self.url)
        except (OSError, TypeError, ValueError) as error:
            raise CollectorError(f"A proxy or certificate variable is not valid: {error}") from None
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise CollectorError("The collector's key is not valid: it has characters that no key has")
        self._headers = [("User-Agent", USER_AGENT), *([("Authorization", f"Bearer {key}")] if key else [])]
        self._timeouts = {"connect": min(timeout, 5), "read": timeout, "write": timeout}
        self.has_answered = False
        self._takes_zstd = False

    def get(self, path: str, **params: Any) -> Any:
        """The answer: parsed if it is JSON, else text. `path` starts with /api/v1; None parameters are left out."""
        return self.request("GET", path, None, **params)

    def post(self, path: str, body: Any, **params: Any) -> Any:
        return self.request("POST", path, body, **params)

    def request(self, method: str, path: str, body: Any = None, /, **params: Any) -> Any:
        """One attempt. Raises `CollectorError` unless it succeeds."""
        with self._response(method, path, body, params) as response:
            response.read()
        self.has_answered = True
        if body is not None:
            # Unlike gzip, zstd sees across records, so a long prompt that changes a little is sent once in a POST.
            offered = any(name.lower() == b"accept-encoding" and b"zstd" in value for name, value in response.headers)
            sent_zstd, self._takes_zstd = self._takes_zstd, offered and response.status != 415
            if sent_zstd and response.status == 415:  # an older collector has taken its place
                return self.request(method, path, body, **params)
        return self._answer(response)

    def download(self, path: str, **params: Any) -> Iterator[bytes]:
        """An answer of any size, piece by piece. Raises `CollectorError` if it is refused or cut off."""
        with self._response("GET", path, None, params) as response:
            if response.status != 200:
                response.read()
                self._answer(response)
            yield from response.iter_stream()

    @contextmanager
    def _response(self, method: str, path: str, body: Any, params: dict[str, Any]) -> Iterator[httpcore2.Response]:
        query = urlencode({name: value for name, value in params.items() if value is not None}, doseq=True)
        url = self.url + quote(path, safe="/%:") + (f"?{query}" if query else "")
        headers, content = self._headers, None
        if body is not None:
            encoding, json = "zstd" if self._takes_zstd else "gzip", msgspec.json.encode(body)
            headers = [*headers, ("Content-Type", "application/json"), ("Content-Encoding", encoding)]
            content = zstd.compress(json) if encoding == "zstd" else gzip.compress(json, compresslevel=1)
        try:
            with (
                httpcore2.ConnectionPool(**self._pool_options) as pool,
                pool.stream(
                    method, url, headers=headers, content=content, extensions={"timeout": self._timeouts}
                ) as response,
            ):
                yield response
        except _NETWORK_ERRORS as error:
            cause = str(error) or type(error).__name__
            raise CollectorError(
                f"No answer from the collector at {self.url} ({cause}). Is `cacheblame serve` running there?"
            ) from None

    def _answer(self, response: httpcore2.Response) -> Any:
        headers = {name.lower(): value for name, value in response.headers}
        body: Any = response.content.decode(errors="replace")
        if b"json" in headers.get(b"content-type", b""):
            with suppress(msgspec.DecodeError):
                body = msgspec.json.decode(body)
        if 200 <= response.status < 300:
            return body
        detail = body.get("detail", body) if isinstance(body, dict) else body
        reason = "".join(char if char.isprintable() else " " for char in str(detail)[:300]).strip()
        advice = " (set the key with CACHEBLAME_KEY)" if response.status == 401 else ""
        wait = headers.get(b"retry-after", b"")
        raise CollectorError(
            f"The collector at {self.url} answered {response.status}: {reason}{advice}",
            response.status,
            body,
            min(float(wait), _LONGEST_WAIT_SECONDS) if wait.isdigit() else 0,
        )
