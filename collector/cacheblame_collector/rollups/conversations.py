"""Keeps the table of conversations current."""

from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec.structs import astuple
from sqlalchemy import select, update

from cacheblame_collector.db.bulk import Bulk, added, update_with
from cacheblame_collector.db.rows import LABELS, Labels
from cacheblame_collector.db.sums import ConversationSums, total
from cacheblame_collector.db.tables import conversations, requests

_SUMS = ConversationSums.__struct_fields__
_COLUMNS = ("id", "first_seen_us", "last_seen_us", *LABELS, *_SUMS)


def _taken_when(condition: str, *names: str) -> dict[str, str]:
    """A row that was made for a reported event gives way to the first request."""
    choice = f"excluded.requests > 0 AND (old.requests = 0 OR {condition})"
    return {name: f'CASE WHEN {choice} THEN excluded."{name}" ELSE old."{name}" END' for name in names}


_MERGE = update_with(
    conversations,
    **_taken_when("excluded.first_seen_us < old.first_seen_us", "first_seen_us", *LABELS),
    **_taken_when("excluded.last_seen_us > old.last_seen_us", "last_seen_us"),
    **added(*_SUMS),
)


class _Seen(NamedTuple):
    time_us: int
    labels: Labels


class ConversationChanges:
    """One transaction's changes to conversations."""

    def __init__(self) -> None:
        self._sums: dict[str, list[ConversationSums]] = defaultdict(list)
        self._added: dict[str, list[_Seen]] = defaultdict(list)  # requests
        self._removed: dict[str, list[_Seen]] = defaultdict(list)
        self._other: dict[str, _Seen] = {}  # its last change that added no request

    def add(self, conversation: str, time_us: int, labels: Labels, sums: ConversationSums) -> None:
        if not conversation:
            return
        self._sums[conversation].append(sums)
        seen = _Seen(time_us, labels)
        if sums.requests > 0:
            self._added[conversation].append(seen)
        else:
            self._other[conversation] = seen
            if sums.requests:
                self._removed[conversation].append(seen)

    def save(self, bulk: Bulk) -> None:
        """Call after the table `requests` is written."""
        rows = []
        for name, changes in self._sums.items():
            if any(sums := astuple(total(changes))):
                seen = self._added.get(name) or [self._other[name]]
                first, last = min(seen), max(seen)
                rows.append((name, first.time_us, last.time_us, *first.labels, *sums))
        bulk.insert_values(conversations, _COLUMNS, rows, _MERGE)
        bulk.delete(conversations, list(zip(self._other)), "requests = 0 AND budget_events = 0")
        earliest_removed = {
            name: min(gone).time_us
            for name, removed in self._removed.items()
            if (gone := Counter(removed) - Counter(self._added[name]))
        }
        for name, first_us in bulk.select(conversations, ("id", "first_seen_us"), ("id",), list(zip(earliest_removed))):
            _find_ends(bulk, name, first_too=earliest_removed[name] <= first_us)


def _find_ends(bulk: Bulk, name: str, *, first_too: bool) -> None:
    """Sets a conversation's first and last times from the requests that it has left.

    The first is kept unless that very request was removed, since it may be one that retention has deleted.
    """
    time_us = requests.c.time_us
    its = select(time_us, *requests.c[LABELS]).where(
        requests.c.project == bulk.project, requests.c.conversation == name
    )
    if last := bulk.connection.execute(its.order_by(time_us.desc()).limit(1)).first():
        values = {"last_seen_us": last.time_us}
        if first_too:
            first = bulk.connection.execute(its.order_by(time_us).limit(1)).one()
            values.update(zip(("first_seen_us", *LABELS), first, strict=True))
        row = update(conversations).where(conversations.c.project == bulk.project, conversations.c.id == name)
        bulk.connection.execute(row, values)
