"""Finds the verdicts that must be made again when a request is added to the past, or removed from it."""

from bisect import bisect_left
from collections.abc import Collection
from typing import NamedTuple

from cacheblame.model.snapshot import Position
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.tables import END_OF_TIME_US
from cacheblame_collector.detection.history import Lookup
from cacheblame_detector.baseline.history import DEPTH

_END_OF_TIME = Position(END_OF_TIME_US, 0)
_UNDER_KEY = "FROM lookups WHERE project = :project AND key = c0 AND (time_us, tiebreak) > (c1, c2)"
_NEXT = f"{_UNDER_KEY} ORDER BY time_us, tiebreak LIMIT {DEPTH}"
_BETWEEN = f"{_UNDER_KEY} AND (time_us, tiebreak) <= (c3, c4)"


class _Reader(NamedTuple):
    """A judged request, and how many entries its verdict read under one key."""

    position: Position
    depth: int


def dependents(bulk: Bulk, changes: Collection[Lookup]) -> set[Position]:
    """The requests whose verdicts would have read one of these index entries. The entries must not be in the table.

    A verdict reads a key's entries backwards from its own position, and its row in `lookups` says how many it read.
    So it would have reached a changed entry if that depth is greater than the number of entries in between.

    For example, an entry is added under key K at time 10, and `lookups` holds these rows:

        time  row under  depth  entries of K in between  would have read it
         20       K        1    none                     yes
         25      ~K        1    20                       no: it stopped at 20
         30       K        2    20                       yes
         35      ~K        3    20, 30                   yes
         40       K        2    20, 30                   no
         50       K        4    20, 30, 40               yes
         60      ~K        4    20, 30, 40, 50           no

    Rows under ~K are of requests that read K without being listed under it. No depth exceeds DEPTH (4), so nothing
    past the fourth entry after the change can be affected, and the search ends there.
    """
    changes = sorted(changes)
    found: set[Position] = set()
    ranges, entries_after = [], []
    for index, listed in enumerate(bulk.entries(_Reader, _NEXT, changes)):
        change, listed = changes[index], sorted(listed)
        found.update(reader.position for between, reader in enumerate(listed) if reader.depth > between)
        end = listed[-1].position if len(listed) == DEPTH else _END_OF_TIME
        # A request that is past the next change under this key is nearer to that change, and will be found from it.
        if index + 1 < len(changes) and changes[index + 1].key == change.key:
            end = min(end, changes[index + 1].position)
        ranges.append((~change.key, *change.position, *end))
        entries_after.append([reader.position for reader in listed])
    for entries, unlisted in zip(entries_after, bulk.entries(_Reader, _BETWEEN, ranges), strict=True):
        found.update(reader.position for reader in unlisted if reader.depth > bisect_left(entries, reader.position))
    return found
