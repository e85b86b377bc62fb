"""What each format's module finds in a call, from which the reader makes the snapshot."""

from typing import Protocol

import msgspec

from cacheblame.model.snapshot import AdvisorStep, CompactionLevel, Usage
from cacheblame.parsing.blocks import Breakpoint
from cacheblame.parsing.body import Body, RawList
from cacheblame.parsing.values import Json


class Request(msgspec.Struct, kw_only=True):
    # None is a section that the server remembers and the request does not repeat.
    tools: list[RawList] | None
    system: list[RawList] | None
    messages: list[RawList]
    settings: Json
    scope: Json = {}
    max_tokens: int | None = None
    automatic: Breakpoint | None = None
    default_ttl: str = "5m"
    partial: bool = False
    parent_id: str = ""
    conversation: str = ""  # kept by the server


class Reply(msgspec.Struct, kw_only=True):
    id: str = ""
    model: str = ""
    usage: Usage = Usage()
    failed: bool = False  # an error, sent with a status of success
    settings: Json = {}  # those with which it ran, where they can differ from the request's
    scope: Json = {}
    summed: bool = False
    steps: tuple[Usage, ...] = ()
    advisor_steps: tuple[AdvisorStep, ...] = ()
    reported_cost_usd: float | None = None
    lifetime_unstated: bool = False
    retention: str = ""
    diagnosis: str = ""
    hints: tuple[str, ...] = ()
    compaction_level: CompactionLevel | None = None
    calls: dict[int, str] = {}  # the tools that it calls, by `Block.call`


class Format(Protocol):
    """A module that reads one wire format."""

    STREAM_EVENT_MARKER: bytes  # marks the events that matter before the end of a stream

    def read_request(self, body: Body, model: str) -> Request:
        """`model` is the one that answered, if that is known."""

    def read_reply(self, events: list[Json]) -> Reply: ...
