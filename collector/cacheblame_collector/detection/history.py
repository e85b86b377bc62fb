"""The past as the detector sees it, and which verdicts a change to the past can alter."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db.bulk import Bulk, Row
from cacheblame_collector.db.cache import IndexEntry
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.loader import Loader
from cacheblame_detector.baseline.history import DEPTH

Place = tuple[int, int]  # a position
Lookup = tuple[int, int, int]  # a key and a position

_END = (2**62, 0)


class StoredHistory:
    """Serves requests in order of position, and records how far each looked under which key.

    No request has been judged between `judged_until_us` and the last one that it serves.
    """

    def __init__(self, loader: Loader, judged_until_us: int) -> None:
        self._loader = loader
        self._judged_until_us = judged_until_us
        self._answers: dict[Lookup, list[IndexEntry]] = {}
        self._unsaved: dict[int, list[IndexEntry]] = {}  # latest first
        self._position: Place = _END
        self._depths: dict[int, int] = {}

    def prefetch(self, wishes: Iterable[tuple[Place, Iterable[int]]]) -> None:
        """Reads what is filed under the keys before each position, and the latest request under each."""
        questions = list({self._question(key, position) for position, keys in wishes for key in keys})
        answers = _filings(self._loader.bulk, questions, "stamp", "<", "DESC")
        self._answers.update(zip(questions, answers, strict=True))
        self._loader.filed(filings[0] for filings in answers if filings)

    def begin(self, position: Place) -> dict[int, int]:
        """Turns to a request. The answer fills up with the number of filings that it asks for under each key."""
        self._position, self._depths = position, {}
        return self._depths

    def file(self, filing: IndexEntry, keys: Iterable[int]) -> None:
        for key in keys:
            self._unsaved[key] = [filing, *self._unsaved.get(key, ())[: DEPTH - 1]]

    def earlier(self, key: int, before: Position) -> Iterator[Snapshot]:
        # As in `MemoryHistory`, nothing is seen beyond the latest DEPTH before the request that is being judged.
        question = self._question(key, self._position)
        if (filings := self._answers.get(question)) is None:
            filings = self._answers[question] = _filings(self._loader.bulk, [question], "stamp", "<", "DESC")[0]
        if unsaved := self._unsaved.get(key):
            filings = sorted(unsaved + filings, reverse=True)[:DEPTH] if filings else unsaved
        depths, known = self._depths, self._loader.shelf.snapshots
        for depth, filing in enumerate(filings, 1):
            if depths.get(key, 0) < depth:
                depths[key] = depth
            if filing[:2] < before:
                yield known.get(filing) or self._loader.filed([filing])[filing]
        depths[key] = min(len(filings) + 1, DEPTH)  # one more would have been read

    def text(self, fingerprint: int) -> str | None:
        return self._loader.text(fingerprint)

    def _question(self, key: int, position: Place) -> Lookup:
        """All requests that are later than `judged_until_us` get the same answer."""
        return (key, self._judged_until_us + 1, 0) if position[0] > self._judged_until_us else (key, *position)


def dependents(bulk: Bulk, changes: Collection[Lookup]) -> set[Place]:
    """The requests whose lookups would have met one of these filings, which must not be in the table."""
    changes = sorted(changes)
    found: set[Place] = set()
    ranges, between = [], []
    for index, later in enumerate(_filings(bulk, changes, "depth", ">", "ASC")):
        key, *position = changes[index]
        places = [filing[:2] for filing in later]
        found.update(places[passed] for passed, filing in enumerate(later) if filing[2] > passed)
        end = places[-1] if len(places) == DEPTH else _END
        # What is past the next change under this key is nearer to that one, which will find it.
        if index + 1 < len(changes) and changes[index + 1][0] == key:
            end = min(end, changes[index + 1][1:])
        ranges.append((~key, *position, *end))
        between.append(places)
    bounds = "(time_us, tiebreak) > (c1, c2) AND (time_us, tiebreak) <= (c3, c4)"
    for places, consulters in zip(between, _rows(bulk, ranges, "depth", bounds), strict=True):
        found.update(row[:2] for row in consulters if row[2] > bisect_left(places, row[:2]))
    return found


def _filings(bulk: Bulk, questions: list[Lookup], column: str, side: str, order: str) -> list[list[IndexEntry]]:
    """For each key, the DEPTH filings nearest to one side of the position, nearest first."""
    nearest = f"(time_us, tiebreak) {side} (c1, c2) ORDER BY time_us {order}, tiebreak {order} LIMIT {DEPTH}"
    return [sorted(rows, reverse=order == "DESC") for rows in _rows(bulk, questions, column, nearest)]


def _rows(bulk: Bulk, questions: Sequence[Row], column: str, bounds: str) -> list[list[IndexEntry]]:
    """For each question, the positions under its key within the bounds, each with one more column."""
    rows = f"SELECT time_us, tiebreak, {column} FROM lookups WHERE project = :project AND key = c0 AND {bounds}"
    return bulk.lists(rows, (*POSITION, column), questions)
