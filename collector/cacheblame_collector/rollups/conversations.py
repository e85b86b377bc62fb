"""Keeps the table of conversations current."""

from collections import Counter, defaultdict

from sqlalchemy import select, update

from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.bulk import Bulk, added, update_with
from cacheblame_collector.db.columns import LABELS, storable
from cacheblame_collector.db.rows import Labels
from cacheblame_collector.db.tables import conversations, requests
from cacheblame_collector.rollups.buckets import Amounts, total

_SUMS = conversations.c.keys()[conversations.c.keys().index("requests") :]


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


def conversation_of(snapshot: Snapshot) -> str:
    """Requests without the tag are grouped by their first message."""
    if named := snapshot.tags.get("conversation"):
        return storable(named)
    node = snapshot.all_messages
    if not node or not node.parent:
        return ""
    while node.parent and node.parent.parent:
        node = node.parent
    return f"~{node.prefix:016x}"


class ConversationChanges:
    def __init__(self) -> None:
        self._amounts: dict[str, list[Amounts]] = defaultdict(list)
        self._moments: dict[str, list[tuple[int, Labels]]] = defaultdict(list)  # of its new requests
        self._other_moments: dict[str, tuple[int, Labels]] = {}
        self._removed: dict[str, list[tuple[int, Labels]]] = defaultdict(list)

    def add(self, conversation: str, time_us: int, labels: Labels, amounts: Amounts) -> None:
        """`amounts` are the table's sums, of which the first counts requests."""
        if not conversation:
            return
        self._amounts[conversation].append(amounts)
        if amounts[0] > 0:
            self._moments[conversation].append((time_us, labels))
        else:
            self._other_moments[conversation] = (time_us, labels)
            if amounts[0]:
                self._removed[conversation].append((time_us, labels))

    def save(self, bulk: Bulk) -> None:
        """Call when `requests` is current."""
        rows = []
        for name, changes in self._amounts.items():
            if any(amounts := total(changes)):
                moments = self._moments.get(name) or [self._other_moments[name]]
                first_us, labels = min(moments)
                rows.append((name, first_us, max(moments)[0], *labels, *amounts))
        bulk.insert(conversations, rows, _MERGE)
        bulk.delete(conversations, list(zip(self._other_moments)), "requests = 0 AND budget_events = 0")
        moved = {
            name: min(gone)[0]
            for name, removed in self._removed.items()
            if (gone := Counter(removed) - Counter(self._moments[name]))
        }
        for name, first_us in bulk.select(conversations, ("id", "first_seen_us"), ("id",), list(zip(moved))):
            _find_ends(bulk, name, first_too=moved[name] <= first_us)


def _find_ends(bulk: Bulk, name: str, *, first_too: bool) -> None:
    """An earlier first request than any that was removed may be one that retention has deleted."""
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
