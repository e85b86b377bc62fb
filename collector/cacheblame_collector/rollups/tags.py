"""Custom tags: each request's are listed in `request_tags`, and its usage and loss are summed under each."""

from collections import defaultdict

from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk, Values
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.rows import LABELS, TagRow, tag_id
from cacheblame_collector.db.sums import BilledSums, LossSums, UsageSums, signed
from cacheblame_collector.db.tables import TAG_SPANS_US
from cacheblame_collector.rollups.buckets import Rollup

BUILT_IN_TAGS = frozenset(("project", "conversation", *LABELS))  # these are columns of their own

_TAG = ("tag_name", "tag_value", "tag")


def tag_rows(snapshot: Snapshot) -> list[TagRow]:
    custom = {storable(name): storable(value) for name, value in snapshot.tags.items() if name not in BUILT_IN_TAGS}
    return [TagRow(*snapshot.position, name, value, tag_id(name, value)) for name, value in custom.items() if value]


def stored_tags(bulk: Bulk, positions: set[Position]) -> dict[Position, list[TagRow]]:
    found = defaultdict(list)
    for row in bulk.rows(tables.request_tags, TagRow, POSITION, positions):
        found[row.position].append(row)
    return found


def delete_tags(bulk: Bulk, rows: list[TagRow]) -> None:
    bulk.delete(tables.request_tags, [(*row.position, row.tag_name) for row in rows])


class TagChanges:
    """One transaction's changes. A `series` is the request's labels as rollups have them."""

    def __init__(self) -> None:
        self._added: list[tuple[list[TagRow], Values, BilledSums]] = []
        self._removed: list[tuple[Position, Values, BilledSums]] = []
        self._losses: list[tuple[Position, Values, Values, LossSums]] = []

    def request(self, snapshot: Snapshot, series: Values, usage: UsageSums, sign: int) -> None:
        if snapshot.tags.keys() <= BUILT_IN_TAGS or not (rows := tag_rows(snapshot)):
            return
        if sign > 0:
            self._added.append((rows, series, BilledSums.of_usage(usage)))
        else:
            self._removed.append((snapshot.position, series, signed(sign, BilledSums.of_usage(usage))))

    def finding(self, position: Position, series: Values, incident: Values, loss: LossSums) -> None:
        """It counts under the tags that its request had when the transaction began."""
        self._losses.append((position, series, incident, loss))

    def save(self, bulk: Bulk) -> None:
        usage = Rollup(tables.tag_usage_rollups, BilledSums, TAG_SPANS_US, by=_TAG)
        losses = Rollup(tables.tag_loss_rollups, LossSums, TAG_SPANS_US, by=(*_TAG, "incident_id", "cause"))
        stored = stored_tags(bulk, {each[0] for each in self._removed} | {each[0] for each in self._losses})
        for position, series, incident, loss in self._losses:
            for row in stored[position]:
                losses.add(row.time_us, (*series, row.tag_name, row.tag_value, row.tag, *incident), loss)
        removed = [(stored[position], series, sums) for position, series, sums in self._removed]
        # A request of the first release is not listed until the upgrade reaches it, not even if it is replaced.
        unlisted = {position for position, _, _ in self._removed if not stored[position]}
        added = [change for change in self._added if change[0][0].position not in unlisted]
        for rows, series, sums in (*removed, *added):
            for row in rows:
                usage.add(row.time_us, (*series, row.tag_name, row.tag_value, row.tag), sums)
        delete_tags(bulk, [row for rows, _, _ in removed for row in rows])
        bulk.insert(tables.request_tags, [row for rows, _, _ in added for row in rows])
        usage.save(bulk)
        losses.save(bulk)
