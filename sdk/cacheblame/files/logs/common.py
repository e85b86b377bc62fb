"""What the readers of the logs of coding agents have in common."""

from functools import lru_cache
from sys import intern
from typing import Any, Protocol

import msgspec

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import CompactionLevel, Snapshot
from cacheblame.parsing.blocks import is_saved
from cacheblame.parsing.values import label

Timestamp = str | float | None
NOTHING: dict[Any, Any] = {}  # for the snapshots of a log to share, since each is kept and none is changed


class LogReader(Protocol):
    def read(self, text: bytes) -> bool:
        """Takes the next row, unless it does not look like one of this log's. Raises `ValueError`."""

    def drain(self) -> list[Snapshot]:
        """The requests that are new, or fuller, since the last call."""


class ResultPart(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None


_MEDIA = frozenset(("image", "document", "input_image", "input_file"))


class Interval(msgspec.Struct, gc=False):
    """What a log shows between one request and the next."""

    stated: dict[str, object] = {}  # shared with the intervals that follow, so never changed in place
    prompted_us: int = 0  # when the latest input for the next request was written
    results: tuple[Block, ...] = ()
    hints: tuple[str, ...] = ()
    compaction: CompactionLevel | None = None

    def prompt(self, time_us: int) -> None:
        if time_us > self.prompted_us:
            self.prompted_us = time_us

    def hint(self, name: str) -> None:
        if name not in self.hints:
            self.hints += (name,)

    def state(self, hint: str, value: object) -> None:
        """Gives the hint if the log stated another value before. None states nothing."""
        if value is not None and self.stated.get(hint) != value:
            if hint in self.stated:
                self.hint(hint)
            self.stated = self.stated | {hint: value}

    def add_result(self, call_id: str | None, tool: str | None, content: str | list[ResultPart] | None) -> None:
        text, media = content or "", 0
        if not isinstance(text, str):
            media = sum(part.type in _MEDIA for part in text)
            if any(part.type == "tool_reference" for part in text):
                self.hint("tool_search")
            # A part with no text, such as a tool reference, still makes the result a full one.
            text = "".join(part.type if part.text is None else part.text for part in text if part.type not in _MEDIA)
        call, size = fingerprint(call_id) if call_id else 0, len(text)
        result = Block(
            fingerprint(size, call),
            "tool_result",
            label(call_id),  # the log does not show where in the request it stands
            size,
            "user",
            intern(label(tool)),
            call,
            0 if text.isspace() else size,
            media,
            is_saved(text),
        )
        self.results += (result,)

    def start_us(self, answered_us: int, parent: Snapshot | None) -> int:
        """When the next request started, or 0 if the log has no times. Clocks run backwards now and then."""
        start_us = self.prompted_us if 0 < self.prompted_us < answered_us else answered_us or self.prompted_us
        return max(start_us, parent.time_us + 1) if parent else start_us

    def following(self) -> "Interval":
        return Interval(self.stated)

    def messages(self) -> Node:
        return Node(EMPTY, self.results) if self.results else EMPTY


@lru_cache(maxsize=1024)  # the requests of one thread share one dictionary
def log_tags(source: str, conversation: str | None, agent: str | None, release: str | None) -> dict[str, str]:
    tags = {"source": f"{source}/subagent" if agent else source, "conversation": conversation}
    return {name: label(value) for name, value in (tags | {"agent": agent, "release": release}).items() if value}


def duration_ms(start_us: int, end_us: int) -> int | None:
    elapsed = (end_us - start_us) // 1000
    return elapsed if 0 < elapsed < 2**31 else None
