"""What the detector may ask about the past. A verdict depends on nothing else."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot

# How many of the latest requests under one key the detector looks at. A few let it see past a side request or a
# retry. Each one more is another request to load and compare, and to judge again when one arrives late.
DEPTH = 4


def prompt_key(snapshot: Snapshot, *parts: object) -> int:
    """A key made from fingerprints. Only requests with comparable fingerprints and times share one."""
    return fingerprint((snapshot.fingerprint_version, parts), snapshot.untimed_capture)


class History(Protocol):
    """The requests of one project, each indexed under the keys that `IndexKeys.listed` gives."""

    def earlier(self, key: int, before: Snapshot) -> Iterator[Snapshot]:
        """Up to DEPTH requests indexed under a key before a request, latest first."""

    def text(self, fingerprint: int) -> str | None:
        """The text of a block or digest, if it was kept."""


class MemoryHistory:
    """A history for requests that are judged in order of position."""

    def __init__(self) -> None:
        self._indexed: dict[int, tuple[Snapshot, ...]] = {}
        self._unread: list[Snapshot] = []  # their texts are gathered when one is asked for, which is seldom
        self._texts: dict[int, str] = {}
        self._nodes: set[int] = set()

    def keep_texts(self, snapshot: Snapshot) -> None:
        self._unread.append(snapshot)

    def add(self, snapshot: Snapshot, keys: Iterable[int]) -> None:
        indexed, alone = self._indexed, (snapshot,)
        for key in keys:
            indexed[key] = alone + indexed[key][: DEPTH - 1] if key in indexed else alone

    def earlier(self, key: int, before: Snapshot) -> Iterator[Snapshot]:
        indexed = self._indexed.get(key, ())
        if indexed and indexed[0].time_us >= before.time_us:  # a position takes longer to work out than a time
            return (snapshot for snapshot in indexed if snapshot.position < before.position)
        return iter(indexed)

    def text(self, fingerprint: int) -> str | None:
        for snapshot in self._unread:
            self._texts.update(snapshot.digest_texts)
            for section in (snapshot.tools, snapshot.system, snapshot.messages):
                node = section
                while node and node.id not in self._nodes:
                    self._nodes.add(node.id)
                    self._texts.update(node.texts)
                    node = node.parent
        self._unread.clear()
        return self._texts.get(fingerprint)
