"""Tells apart files without times that begin alike.

Such a file is known by its first row, which stays the same when it is moved, copied or grows. Two runs of one program
can have the same first row, though. They are different files if neither is the start of the other.
"""

from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from cacheblame.files.reading import Reading
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.call_ids import DERIVED_ID, id_from


class _File(NamedTuple):
    ids: list[str]
    capture: int  # the `untimed_capture` of its rows
    shared_rows: int  # how many it has in common with an earlier, different file


class UntimedFiles:
    def __init__(self) -> None:
        self._by_first_row: dict[int, list[_File]] = {}

    def separate(self, reading: Reading) -> Reading:
        """Gives the file's rows a capture and ids of their own, if an earlier file began alike and went another way."""
        capture = next((each.untimed_capture for each in reading.snapshots if each.untimed_capture), 0)
        if not capture:
            return reading
        rows = [index for index, each in enumerate(reading.snapshots) if each.untimed_capture == capture]
        file = self._identify(capture, [reading.snapshots[index].id for index in rows])
        if file.capture != capture:
            for number, index in enumerate(rows):
                old = reading.snapshots[index]
                new = reading.snapshots[index] = _moved(old, file.capture, is_shared=number < file.shared_rows)
                if old.id in reading.lines:
                    reading.lines[new.id] = reading.lines.pop(old.id)
        return reading

    def _identify(self, capture: int, ids: list[str]) -> _File:
        earlier, shared = self._by_first_row.setdefault(capture, []), 0
        for file in earlier:
            common = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(file.ids, ids, strict=False))))
            if common == min(len(file.ids), len(ids)):
                file.ids.extend(ids[common:])
                return file
            shared = max(shared, common)
        earlier.append(_File(ids, fingerprint(ids[shared], capture) if earlier else capture, shared))
        return earlier[-1]


def _moved(snapshot: Snapshot, capture: int, *, is_shared: bool) -> Snapshot:
    """Derived ids follow from the rows before them, so only those of the shared rows are the other file's too."""
    name = (
        id_from(fingerprint(snapshot.id, capture)) if is_shared and DERIVED_ID.fullmatch(snapshot.id) else snapshot.id
    )
    return replace(snapshot, id=name, untimed_capture=capture)
