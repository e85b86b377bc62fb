"""What the application's threads hand over, to be read and sent by another thread or process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from cacheblame.capture.origin import Origin
from cacheblame.capture.release import with_release
from cacheblame.model.vocabulary import CompactionLevel

if TYPE_CHECKING:
    from cacheblame.model.events import BudgetEvent
    from cacheblame.model.exchange import Exchange

RECORD_BYTES = 3_000  # the memory of one record, without its text
MAX_UNREAD_BYTES = 64 * 2**20  # of all the records that wait to be read, and so of any one


@dataclass(slots=True, kw_only=True)
class Call:
    """A model call as it was on the wire. It only refers to bytes that the HTTP library had made anyway."""

    url: str
    request: bytes
    request_headers: Mapping[str, str]
    time_us: int
    tags: dict[str, str]
    origin: Origin | None = None  # None if another program made the call, as behind the proxy
    trace_id: str = ""
    dimensions: dict[str, Any]
    compacted: bool
    compaction_level: CompactionLevel | None
    chunks: list[bytes] = field(default_factory=list)  # of the response
    response_headers: Mapping[str, str] = field(default_factory=dict)
    duration_ms: int | None = None  # None while the response goes on
    unanswered: bool = False

    @property
    def size(self) -> int:
        """Roughly how many bytes of memory this holds."""
        return len(self.request) + sum(map(len, self.chunks)) + 48 * len(self.chunks) + RECORD_BYTES

    def exchange(self) -> "Exchange":
        # These need third-party libraries, which only the process that reads the call must have.
        from cacheblame.model.exchange import Exchange
        from cacheblame.parsing.encodings import decoded

        request_headers, response_headers = plain_headers(self.request_headers), plain_headers(self.response_headers)
        response = b"".join(self.chunks)
        return Exchange(
            url=self.url,
            request=decoded(self.request, request_headers.get("content-encoding", "")),
            # Some HTTP libraries have decompressed the body by the time that the hook sees it.
            response=decoded(response, response_headers.get("content-encoding", "")) or response,
            time_us=self.time_us,
            duration_ms=self.duration_ms,
            unanswered=self.unanswered,
            request_headers=request_headers,
            response_headers=response_headers,
            tags=with_release(self.tags) if self.origin else self.tags,
            call_site=self.origin and self.origin.call_site(),
            trace_id=self.trace_id,
            dimensions=self.dimensions,
            compacted=self.compacted,
            compaction_level=self.compaction_level,
        )


class ReportedEvent(NamedTuple):
    """A budget event that the application reports itself."""

    event: "BudgetEvent"
    time_us: int
    tags: dict[str, str]
    size: int = RECORD_BYTES


class Problem(NamedTuple):
    """Something that went wrong in the hook. This process has counted it, and the collector should too."""

    reason: str
    tags: dict[str, str]
    size: int = RECORD_BYTES


Record = Call | ReportedEvent | Problem


def plain_headers(headers: Mapping[str, str | bytes]) -> dict[str, str]:
    """Any HTTP library's headers as text, by lower-case name."""
    return {
        name.lower(): value.decode("latin-1") if isinstance(value, bytes) else str(value)
        for name, value in headers.items()
    }
