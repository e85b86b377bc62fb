"""What comes of reading a file."""

from pathlib import Path

import msgspec

from cacheblame.model.snapshot import Snapshot

UNKNOWN_FORMAT = (
    "in no known format; those are captures, plain snapshots, cassettes, HAR, OTLP JSON "
    "and the logs of Claude Code, Codex and pi, in UTF-8, as they are or compressed with gzip or zstd"
)
CUT_OFF = "the last row is cut off, as when the file is still being written"


class Problem(msgspec.Struct, frozen=True):
    path: Path
    line: int | None  # None: it concerns the whole file
    reason: str

    @classmethod
    def of(cls, path: Path, error: OSError) -> "Problem":
        return cls(path, None, error.strerror or str(error))

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''}: {self.reason}"


class Reading(msgspec.Struct):
    path: Path
    recognised: bool = False  # it is in a known format
    snapshots: list[Snapshot] = []
    lines: dict[str, int] = {}  # by request id, where a request is one row
    problems: list[Problem] = []
    directories: dict[str, str] = {}  # where an agent ran, by conversation. It is shown locally and never sent
