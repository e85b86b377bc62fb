"""An exchange: one HTTP call to a provider, as a hook, the proxy or a capture file saw it."""

from typing import Any

import msgspec

from cacheblame.model.snapshot import CompactionLevel


class Exchange(msgspec.Struct, kw_only=True):
    url: str
    request: bytes | msgspec.Raw  # the JSON body
    # A JSON body, SSE text or AWS event stream as sent (possibly cut short), or Bedrock's decoded events.
    response: bytes | msgspec.Raw | list[Any] | None = None
    time_us: int
    duration_ms: int | None = None
    status: int = 200
    unanswered: bool = False  # see Snapshot
    request_headers: dict[str, str] = {}  # names in lower case
    response_headers: dict[str, str] = {}
    tags: dict[str, str] = {}
    dimensions: dict[str, Any] = {}  # the declared ones
    call_site: Any = None  # JSON data in the shape of a `CallSite`
    trace_id: str = ""
    id: str = ""
    compacted: bool = False  # the application said so
    compaction_level: CompactionLevel | None = None
    untimed_capture: int = 0  # see Snapshot
