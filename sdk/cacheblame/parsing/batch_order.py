"""Keeps what only the order of a file or POST shows: that equal rows are different calls, and which came first."""

from collections import Counter

from msgspec.structs import replace

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.call_ids import DERIVED_ID, derived_id, id_from
from cacheblame.parsing.times import LATEST_US


class BatchOrder:
    """Takes the rows of one file or POST in order. The same rows always get the same ids, so they can be sent again."""

    def __init__(self, seed: int = 0) -> None:
        self._untimed_rows = seed  # a fingerprint of those so far
        self._times: Counter[tuple[int, str | None]] = Counter()
        self._ids: Counter[str] = Counter()

    def place_untimed(self, snapshot: Snapshot) -> Snapshot:
        """A row with neither id nor time is named after the rows before it too."""
        before, self._untimed_rows = self._untimed_rows, fingerprint(snapshot.id, self._untimed_rows)
        return replace(snapshot, id=id_from(self._untimed_rows)) if before and _is_unnamed(snapshot) else snapshot

    def place_plain(self, snapshot: Snapshot) -> Snapshot:
        """Plain snapshots have no messages to order them by, and many senders give times in whole seconds.

        So each further one with the same time in its conversation starts a microsecond later.
        """
        moment = (snapshot.time_us, snapshot.tags.get("conversation"))
        earlier = self._times[moment]
        self._times[moment] += 1
        self._ids[snapshot.id] += 1
        if not earlier:
            return snapshot
        name, repeats = snapshot.id, self._ids[snapshot.id] - 1
        if repeats and _is_unnamed(snapshot):
            name = id_from(fingerprint(name, repeats))
        return replace(snapshot, id=name, time_us=min(snapshot.time_us + earlier, LATEST_US))


def _is_unnamed(snapshot: Snapshot) -> bool:
    return bool(DERIVED_ID.fullmatch(snapshot.id)) and snapshot.id == derived_id(snapshot)
