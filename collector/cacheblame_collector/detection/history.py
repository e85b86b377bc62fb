"""The detector's `History`, read from the database.

The table `lookups` is an index: a judged request is listed there under each of its index keys. The detector asks
one question of it: which are the last DEPTH requests under this key before this position? This module answers,
and notes how many entries each verdict read under each key, so that `invalidation` can tell later which verdicts
a late or deleted request affects.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.rows import IndexEntry
from cacheblame_detector.baseline.history import DEPTH

_LATEST_BEFORE = f"""FROM lookups WHERE project = :project AND key = c0 AND (time_us, tiebreak) < (c1, c2)
ORDER BY time_us DESC, tiebreak DESC LIMIT {DEPTH}"""


class Lookup(NamedTuple):
    """A point in the index: a key and a position."""

    key: int
    time_us: int
    tiebreak: int

    @property
    def position(self) -> Position:
        return Position(self.time_us, self.tiebreak)


class StoredHistory:
    """The history for one run of requests, which must be judged in order of position.

    The index must hold no entry that is later than `judged_until_us` and earlier than the last of those requests.
    All requests after that time then see the same stored entries, so one query for each key serves them all.
    """

    def __init__(self, loader: Loader, judged_until_us: int) -> None:
        self._loader = loader
        self._judged_until_us = judged_until_us
        self._stored: dict[Lookup, list[IndexEntry]] = {}  # latest first
        self._unsaved: dict[int, list[IndexEntry]] = {}  # those that this run has added, latest first
        self._position = Position(0, 0)
        self._depths: dict[int, int] = {}
        self._offered: dict[int, list[IndexEntry]] = {}  # to the request that is being judged
        self._probed_keys: Iterator[int] = iter(())
        self._read_ahead = 0  # how many of them the next query takes along. It grows as a search goes on

    def prefetch(self, expected: Iterable[tuple[Position, Iterable[int]]]) -> None:
        """Reads in one query the lookups that each request is expected to make, and the latest request of each."""
        lookups = list(
            {self._lookup(key, position) for position, keys in expected for key in keys} - self._stored.keys()
        )
        self._read(lookups)
        self._loader.load(entries[0] for lookup in lookups if (entries := self._stored[lookup]))

    def start_request(self, position: Position, probed_keys: Iterator[int]) -> dict[int, int]:
        """Call before each request is judged, with the keys that a long search would ask for, in their order.

        Returns a dictionary that is filled in while the detector runs: how many entries it read under each key.
        """
        self._position, self._depths, self._offered = position, {}, {}
        self._probed_keys, self._read_ahead = probed_keys, 0
        return self._depths

    def checksum_of_read(self) -> int:
        """Of the entries that the detector has read since `start_request`. Compare it with `checksums_now`."""
        return sum(_checksum(key, self._offered[key], depth) for key, depth in self._depths.items())

    def add(self, entry: IndexEntry, keys: Iterable[int]) -> None:
        """Shows a request that was just judged to the later ones of this run."""
        for key in keys:
            self._unsaved[key] = [entry, *self._unsaved.get(key, ())[: DEPTH - 1]]

    def earlier(self, key: int, before: Snapshot) -> Iterator[Snapshot]:
        # As in `MemoryHistory`, only the last DEPTH entries before the request that is being judged can be seen.
        lookup = self._lookup(key, self._position)
        if lookup not in self._stored:
            ahead = {self._lookup(each, self._position) for each in islice(self._probed_keys, self._read_ahead)}
            self._read([each for each in {lookup, *ahead} if each not in self._stored])
            self._read_ahead = 2 * self._read_ahead + 4
        entries = self._stored[lookup]
        if unsaved := self._unsaved.get(key):
            entries = sorted(unsaved + entries, reverse=True)[:DEPTH] if entries else unsaved
        self._offered[key] = entries
        depths = self._depths
        for depth, entry in enumerate(entries, 1):
            if depths.get(key, 0) < depth:
                depths[key] = depth
            if entry.position.time_us < before.time_us or entry.position < before.position:
                yield self._loader.load_one(entry)
        depths[key] = min(len(entries) + 1, DEPTH)  # the detector wanted more, so it would have read one more

    def text(self, fingerprint: int) -> str | None:
        return self._loader.text(fingerprint)

    def _lookup(self, key: int, position: Position) -> Lookup:
        if position.time_us > self._judged_until_us:
            return Lookup(key, self._judged_until_us + 1, 0)
        return Lookup(key, *position)

    def _read(self, lookups: list[Lookup]) -> None:
        for lookup, entries in zip(
            lookups, self._loader.bulk.entries(IndexEntry, _LATEST_BEFORE, lookups), strict=True
        ):
            self._stored[lookup] = sorted(entries, reverse=True)


def checksums_now(bulk: Bulk, depths: Mapping[Position, dict[int, int]]) -> dict[Position, int]:
    """What `checksum_of_read` would be now for each verdict, given its rows in `lookups`."""
    read = {Lookup(max(key, ~key), *at): depth for at, keys in depths.items() for key, depth in keys.items() if depth}
    checksums = dict.fromkeys(depths, 0)
    for (lookup, depth), entries in zip(
        read.items(), bulk.entries(IndexEntry, _LATEST_BEFORE, list(read)), strict=True
    ):
        checksums[lookup.position] += _checksum(lookup.key, sorted(entries, reverse=True), depth)
    return checksums


def _checksum(key: int, entries: list[IndexEntry], depth: int) -> int:
    return hash((key, *entries[:depth]))  # of integers alone, so it is the same in every process
